"""Hands what arrives to the gateway: chats side by side, and each chat in order."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from weakref import WeakValueDictionary

from kt_adapters.contract import Sink
from kt_adapters.errors import NeedsOperator, Unreachable
from kt_adapters.messages import ChatId
from kt_adapters.slack import notices
from kt_adapters.slack.api import Json, is_dm
from kt_adapters.slack.backfill import Backfill
from kt_adapters.slack.translate import Translator

log = logging.getLogger(__name__)

_REMOVALS = {
    "channel_left": "the bot was removed from the channel",
    "group_left": "the bot was removed from the channel",
    "channel_archive": "the channel was archived",
    "group_archive": "the channel was archived",
    "channel_deleted": "the channel was deleted",
    "group_deleted": "the channel was deleted",
}
# Slack shows an error for a command or press that is unanswered after three seconds, and never
# repeats it. So these go ahead of a chat that is held up for longer than this.
COMMAND_PATIENCE = 1.0


class Intake:
    """Lasts for one connection."""

    def __init__(
        self, sink: Sink, translate: Translator, backfill: Backfill, *, perceives: bool
    ) -> None:
        self._sink = sink
        self._translate = translate
        self._backfill = backfill
        self._perceives = perceives
        self._locks: WeakValueDictionary[ChatId, asyncio.Lock] = WeakValueDictionary()
        self._failed = False

    async def event(self, body: Json) -> None:
        event = body["event"]
        if event["type"] == "app_uninstalled":
            raise NeedsOperator("the Slack app was uninstalled: install it, and set its new token")
        if reason := _REMOVALS.get(event["type"]):
            async with self._turn(event["channel"]):
                await self._sink.removed(event["channel"], reason)
        elif self._is_message(event):
            async with self._turn(event["channel"]):
                await self._catch_up(event["channel"])
                await self._pass_on(event["channel"], event)
        elif self._perceives and (notice := notices.read(event)):
            await self._perceive(notice)

    async def command(self, body: Json) -> None:
        async with self._turn(body["channel_id"], COMMAND_PATIENCE):
            await self._sink.receive(await self._translate.command(body))

    async def press(self, body: Json) -> None:
        async with self._turn(body["channel"]["id"], COMMAND_PATIENCE):
            await self._sink.receive(await self._translate.press(body))

    async def sweep(self) -> None:
        """Catch up on each chat in turn. One where somebody writes does not wait for this."""
        for chat in await self._backfill.chats():
            async with self._turn(chat):
                await self._catch_up(chat)
        self._backfill.finish()

    def _is_message(self, event: Json) -> bool:
        # Editing a mention into a message sends `app_mention`, with no subtype.
        fresh = event["type"] in ("message", "app_mention") and "edited" not in event
        return fresh and self._translate.is_news(event)

    async def _perceive(self, notice: notices.Notice) -> None:
        if is_dm(notice.chat) or notice.user == self._translate.me.user:
            return
        # Slack repeats an event that waits too long, and a repeat would be perceived again.
        async with self._turn(notice.chat, COMMAND_PATIENCE):
            try:
                await self._sink.perceive(await self._translate.room_event(notice))
            except Exception as error:  # it would end the connection, and messages matter more
                log.warning("Skipped a room event: %r", error)

    async def _catch_up(self, chat: ChatId) -> None:
        if self._backfill.is_behind(chat):
            for message in filter(self._translate.is_news, await self._backfill.missed(chat)):
                await self._pass_on(chat, message)
            self._backfill.caught_up(chat)

    async def _pass_on(self, chat: ChatId, message: Json) -> None:
        incoming = await self._translate.message(chat, message)
        await self._sink.receive(replace(incoming, cursor=self._backfill.cursor(chat, incoming.id)))

    @asynccontextmanager
    async def _turn(self, chat: ChatId, patience: float | None = None) -> AsyncIterator[None]:
        async with AsyncExitStack() as held:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await held.enter_async_context(self._locks.setdefault(chat, asyncio.Lock()))
            # The next in line wakes before `listen` ends, and must not move the cursor past a gap.
            if self._failed:
                raise Unreachable("an earlier message was not stored")
            try:
                yield
            except BaseException:
                self._failed = True
                raise
