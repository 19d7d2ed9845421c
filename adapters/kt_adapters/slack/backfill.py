"""Reads the messages that came while the bot was not connected.

Timestamps rise through a whole chat, threads included, so one cursor serves each chat. One more
records the first start, and stands in for the chats that have none yet.
"""

import logging
import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Self

from kt_adapters.contract import Sink
from kt_adapters.errors import NeedsOperator, Refused
from kt_adapters.messages import ChatId, Cursor, Place, UserId
from kt_adapters.slack.api import Api, Json, read_with_retries

log = logging.getLogger(__name__)

_THREADS = 50  # a call each, and Slack allows about this many in a minute


class Backfill:
    """Tracks which chats are behind during one connection, and reads what they missed."""

    def __init__(
        self, api: Api, bot: UserId, cursors: Mapping[str, str], places: Sequence[Place]
    ) -> None:
        self._api = api
        self._bot = bot
        self._cursors = dict(cursors)
        self._places = places
        self._threads = [place for place in places if place.thread][:_THREADS]
        self._caught_up: set[ChatId] = set()
        self._finished = bot not in cursors
        self._unlisted = False

    @classmethod
    async def begin(cls, api: Api, bot: UserId, sink: Sink) -> Self:
        cursors = await sink.cursors()
        if bot not in cursors:
            await sink.advance(Cursor(bot, f"{time.time():.6f}"))
        return cls(api, bot, cursors, await sink.places())

    def is_behind(self, chat: ChatId) -> bool:
        return not (self._finished or chat in self._caught_up)

    def caught_up(self, chat: ChatId) -> None:
        self._caught_up.add(chat)

    def finish(self) -> None:
        """Every chat in `chats` is done. Any other is new, unless Slack would not list them."""
        self._finished = not self._unlisted

    def cursor(self, chat: ChatId, ts: str) -> Cursor:
        """The chat's cursor once this message is stored. A late retry does not move it back."""
        name = self._name(chat)
        self._cursors[name] = max(ts, self._cursors.get(name, ts), key=Decimal)
        return Cursor(name, self._cursors[name])

    async def chats(self) -> list[ChatId]:
        """The chats that may have missed messages, the likeliest first."""
        if self._finished:
            return []
        chats = [place.chat for place in self._places]
        try:
            chats += [chat["id"] for chat in await self._api.chats(read_with_retries)]
        except (Refused, NeedsOperator) as error:
            log.warning("Catching up only on known chats: %s", error)
            self._unlisted = True
            names = (name.partition(":") for name in self._cursors)
            chats += [ChatId(chat) for bot, _, chat in names if bot == self._bot and chat]
        return list(dict.fromkeys(chats))

    async def missed(self, chat: ChatId) -> list[Json]:
        """The chat's messages since its cursor, oldest first."""
        after = self._cursors.get(self._name(chat)) or self._cursors[self._bot]
        messages = await self._read(Place(chat), after)
        # Messages from before the bot was invited were not meant for it.
        after = max([after, *(m["ts"] for m in messages if self._is_our_join(m))], key=Decimal)
        begun = [Place(chat, m["ts"]) for m in messages if m.get("reply_count")][:_THREADS]
        tracked = [thread for thread in self._threads if thread.chat == chat]
        for thread in dict.fromkeys(tracked + begun):
            messages += await self._read(thread, after)
        by_time = {Decimal(m["ts"]): m for m in messages}  # a broadcast reply is in both places
        return [by_time[ts] for ts in sorted(by_time) if ts > Decimal(after)]

    async def _read(self, place: Place, after: str) -> list[Json]:
        try:
            return await self._api.messages(read_with_retries, place, after)
        except (Refused, NeedsOperator) as error:
            log.warning("Cannot catch up on %s: %s", place, error)
            return []

    def _is_our_join(self, message: Json) -> bool:
        joined = message.get("subtype") in ("channel_join", "group_join")
        return joined and message.get("user") == self._bot

    def _name(self, chat: ChatId) -> str:
        # The name has the bot's id, because a new token may lead to another workspace.
        return f"{self._bot}:{chat}"
