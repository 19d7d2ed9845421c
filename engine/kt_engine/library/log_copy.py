"""One session's log, kept up to date in memory, so that it can be read without waiting."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from kt_engine.models.messages import ModelMessage
from kt_engine.runtime.engine import Engine
from kt_engine.session.events import Entry, Event
from kt_engine.session.history import History
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Signal


class LogCopy:
    def __init__(self) -> None:
        self._entries: list[Entry] = []

    def messages(self) -> list[ModelMessage]:
        return History(self._entries).messages

    @asynccontextmanager
    async def following(self, engine: Engine, session: SessionId) -> AsyncIterator[None]:
        """Enter it while the session is at rest."""

        def notice(signal: Signal) -> None:
            if signal.session == session and isinstance(signal.event, Event):
                self._entries.append(Entry(signal.head, engine.store.clock.now(), signal.event))

        self._entries = await engine.store.log.read(session)
        with engine.subscribed(notice):
            yield
