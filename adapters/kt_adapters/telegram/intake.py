"""Hands updates to the gateway, whether they were polled or pushed."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from telegram import Bot

from kt_adapters.contract import Sink
from kt_adapters.errors import AdapterError
from kt_adapters.messages import Incoming
from kt_adapters.telegram.incoming import Event, Moved, Press, Reacted, Removed, Translator
from kt_adapters.unreadable import stand_in
from kt_adapters.util import skipping_failed_room_event

_SPINNER_TIMEOUT = 3.0


class Intake:
    """Translates a batch of updates, and passes them to the sink in order."""

    def __init__(self, bot: Bot, translator: Translator, sink: Sink) -> None:
        self._bot = bot
        self._translator = translator
        self.sink = sink
        self.update_kinds = translator.update_kinds

    async def store(self, updates: Iterable[dict[str, Any]]) -> None:
        """Return once all the updates may be acknowledged."""
        messages: list[Incoming | Press] = []
        for event in filter(None, map(self._read, updates)):
            if isinstance(event, Incoming | Press):
                messages.append(event)
                continue
            # The messages that came before a change to a chat must be stored before it.
            await self._receive_all(messages)
            messages.clear()
            match event:
                case Moved(old, new):
                    await self.sink.moved(old, new)
                case Removed(chat, reason):
                    await self.sink.removed(chat, reason)
                case Reacted(changes):
                    for reaction in changes:
                        await self.sink.reacted(reaction)
                case list(events):
                    with skipping_failed_room_event():
                        for room_event in events:
                            await self.sink.perceive(room_event)
        await self._receive_all(messages)

    def _read(self, update: dict[str, Any]) -> Event | None:
        try:
            return self._translator.read(update)
        except Exception as error:  # It would fail again each time, and hold up all behind it.
            return stand_in(error, lambda: self._translator.envelope(update))

    async def _receive_all(self, messages: list[Incoming | Press]) -> None:
        """Begin the calls in order and let them overlap, so that they share a commit."""
        for outcome in await asyncio.gather(*map(self._receive, messages), return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _receive(self, event: Incoming | Press) -> None:
        if isinstance(event, Incoming):
            await self.sink.receive(event)
            return
        if event.message:
            await self.sink.receive(event.message)
        with suppress(AdapterError):  # An old press can no longer be answered.
            await self._bot.answer_callback_query(event.query, read_timeout=_SPINNER_TIMEOUT)
