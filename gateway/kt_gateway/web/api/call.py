"""What a handler is given beside its arguments, with the feeds by which it follows a session.

Nothing is queued for a feed's reader. It is woken, and reads on from where it is. So a slow one
costs no memory, and misses no event.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from aiohttp import web

from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import LogEntry
from kt_engine.session.parties import SessionId
from kt_engine.session.streamed import StreamedText
from kt_engine.store.journal import Posted, Signal
from kt_engine.store.store import Store
from kt_gateway.core.services import Services
from kt_gateway.web.server.caller import CALLER, OUTCOME, Caller

POLL_SECONDS = 1.0
_AT_A_TIME = 100
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Writing:
    """All that can be shown so far of the answer being written. After a restart it shrinks."""

    text: str


@dataclass(frozen=True, slots=True)
class CaughtUp:
    """The log has no more for now. This comes at least once a second."""


@dataclass(slots=True, eq=False)
class _Reader:
    wakeup: asyncio.Event = field(default_factory=asyncio.Event)
    read_at: float = 0.0
    """When the log is next to be read."""


class Feeds:
    """Lets requests follow a session's log, and the answer that is being written."""

    def __init__(self, store: Store) -> None:
        self.closing = asyncio.Event()
        self._store = store
        self._drafts: dict[SessionId, tuple[int, StreamedText]] = {}
        """Each session's streamed text and the position it follows, for a reader who joins late."""
        self._readers: dict[SessionId, set[_Reader]] = {}

    def hear(self, signal: Signal) -> None:
        """The engine's subscriber."""
        event, session = signal.event, signal.session
        if isinstance(event, TextChunk):
            self._drafts.setdefault(session, (signal.head, StreamedText()))[1].follow(event)
        elif not isinstance(event, Posted):
            self._drafts.pop(session, None)
        for reader in self._readers.get(session, ()):
            if not isinstance(event, TextChunk | Restart):
                reader.read_at = 0
            reader.wakeup.set()

    def close(self) -> None:
        self.closing.set()
        for readers in self._readers.values():
            for reader in readers:
                reader.wakeup.set()

    async def follow(
        self, session: SessionId, position: int
    ) -> AsyncGenerator[LogEntry | Writing | CaughtUp, None]:
        """Yields what follows the position, until the gateway stops.

        Text that another process writes is not streamed.
        """
        log, clock, shown = self._store.log, self._store.clock, ""
        with self._reading(session) as reader:
            while True:
                reader.wakeup.clear()
                closing = self.closing.is_set()
                if reader.read_at <= clock.now():
                    reader.read_at = clock.now() + POLL_SECONDS
                    entries = await log.read(session, position + 1, position + _AT_A_TIME)
                    for entry in entries:
                        position, shown = entry.position, ""
                        yield entry
                    if len(entries) == _AT_A_TIME:
                        reader.read_at = 0
                    else:
                        yield CaughtUp()
                if closing:
                    return
                if reader.read_at and (text := self._written(session, position)) != shown:
                    yield Writing(shown := text)
                await clock.wait(reader.wakeup, max(reader.read_at - clock.now(), 0))

    def _written(self, session: SessionId, position: int) -> str:
        head, draft = self._drafts.get(session, (0, None))
        return draft.showable if draft and head == position else ""

    @contextmanager
    def _reading(self, session: SessionId) -> Iterator[_Reader]:
        readers = self._readers.setdefault(session, set())
        readers.add(reader := _Reader())
        try:
            yield reader
        finally:
            readers.remove(reader)
            if not readers:
                del self._readers[session]


@dataclass(frozen=True, slots=True)
class ApiCall:
    services: Services
    feeds: Feeds
    caller: Caller
    has_hung_up: Callable[[], bool] = lambda: False
    audit: Callable[[str], None] = lambda outcome: None
    """Tells the audit log what a change did, where its path does not say."""

    @classmethod
    def of(cls, request: web.Request, services: Services, feeds: Feeds) -> "ApiCall":
        def audit(outcome: str) -> None:
            request[OUTCOME] = outcome

        return cls(services, feeds, request[CALLER], lambda: request.transport is None, audit)

    async def while_it_lasts(self, work: Coroutine[None, None, T]) -> T | None:
        """The work is cancelled, and gives None, if the caller hangs up or the gateway stops."""
        task = asyncio.create_task(work)
        closing = asyncio.create_task(self.feeds.closing.wait())
        try:
            while not (task.done() or closing.done() or self.has_hung_up()):
                await asyncio.wait(
                    [task, closing], timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
        finally:
            closing.cancel()
            task.cancel()
            await asyncio.wait([task])
        return None if task.cancelled() else task.result()
