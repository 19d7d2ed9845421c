"""What goes wrong at the platforms, at random."""

import asyncio
from functools import partial

from tests.emulators.platform import Hold
from tests.emulators.telegram.rules import Refusal

_FAULT_RATE = 0.03
_HISTORY = ("history", "conversations.history", "conversations.replies")


class Weather:
    def __init__(self, records, chance):
        self._records, self._chance = records, chance
        self.faulty = False
        self.ambush = None
        """A `Hold` for the next send, so that a kill can come between it and its answer."""
        self.jammed = None
        """The platform whose room takes no post, so that posts pile up."""
        for chat in records.chats:
            chat.weather = partial(self._fault, chat)

    async def disturb(self):
        """Now and then drop a connection, or take a whole service away for a moment."""
        chat, luck = self._chance.choice(self._records.chats), self._chance.random()
        if luck < 0.02 and chat.connected:
            self._records.faults[chat.type, "dropped connection"] += 1
            await chat.drop_link()
        elif luck > 0.995:
            service = self._chance.choice([chat, *self._records.models.values()])
            self._records.faults[getattr(service, "type", "model"), "outage"] += 1
            await service.go_down()
            await asyncio.sleep(0.05)
            await service.come_back()

    def lay_ambush(self):
        self.ambush = Hold()
        return self.ambush

    def _fault(self, chat, kind, place):
        if chat is self.jammed and (kind, place) == ("send", chat.room):
            return 1
        if self.ambush and kind == "send":
            hold, self.ambush = self.ambush, None
            return hold
        if not self.faulty or self._chance.random() > _FAULT_RATE:
            return None
        bad_gateway = Refusal(502, "Bad Gateway") if chat.type == "telegram" else "502"
        faults = {"429": 1, "5xx": bad_gateway, "dropped socket": "cut"}
        self._records.faults[chat.type, fault := self._chance.choice(list(faults))] += 1
        if kind in _HISTORY:
            self._records.unreadable.add((chat.type, place))
        self._records.threadless += kind == "thread"
        return faults[fault]
