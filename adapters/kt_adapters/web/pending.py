"""What people have said in any chat, until the gateway has it."""

import asyncio
from dataclasses import dataclass, field

from kt_adapters.messages import ChatId, MessageId
from kt_adapters.web.frames import Say

_MOST_WAITING = 100


@dataclass(slots=True)
class PendingMessage:
    chat: ChatId
    say: Say
    refusal: str | None = None
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class PendingMessages:
    def __init__(self) -> None:
        self._waiting: dict[tuple[ChatId, MessageId], PendingMessage] = {}
        self._spoken = asyncio.Event()

    def add(self, chat: ChatId, say: Say) -> PendingMessage | None:
        """None if too much of that chat's is waiting."""
        ahead = sum(said.chat == chat for said in self._waiting.values())
        if ahead < _MOST_WAITING:
            self._waiting.setdefault((chat, say.id), PendingMessage(chat, say))
            self._spoken.set()
        return self._waiting.get((chat, say.id))

    async def oldest(self) -> PendingMessage:
        while not self._waiting:
            self._spoken.clear()
            await self._spoken.wait()
        return next(iter(self._waiting.values()))

    def settle(self, chat: ChatId, id: MessageId, refusal: str | None = None) -> None:
        if said := self._waiting.pop((chat, id), None):
            said.refusal = refusal
            said.settled.set()
