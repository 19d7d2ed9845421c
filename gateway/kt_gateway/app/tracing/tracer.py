"""Exports each turn once it has finished, and each of its outputs once delivery has ended."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from kt_engine.errors import SessionNotFoundError, StoreError
from kt_engine.runtime.engine import Engine
from kt_engine.session.events import LogEntry, TurnFinished, TurnStarted
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Signal
from kt_engine.store.outbox import OutboxRow
from kt_engine.util.background import in_background
from kt_engine.util.threads import in_thread
from kt_gateway.app.tracing.exporter import Exporter
from kt_gateway.app.tracing.settings import TracingSettings
from kt_gateway.app.tracing.spans import TurnSpans, TurnStart, delivery_span, spawning_span_id
from kt_gateway.db.addresses import run_in

log = logging.getLogger(__name__)

_MOST_WAITING = 10_000
_CLOSING_SECONDS = 1.5  # This is given to reading the last turns, and again to sending them.


@asynccontextmanager
async def tracing(engine: Engine, settings: TracingSettings) -> AsyncIterator[None]:
    exporter = Exporter(settings)
    tracer = Tracer(engine, exporter, captures_content=settings.captures_content)
    engine.store.wakeups.delivery_ended = tracer.delivery_ended
    try:
        with engine.subscribed(tracer.follow):
            async with in_background(tracer.run()):
                yield
                with suppress(TimeoutError):
                    await asyncio.wait_for(tracer.waiting.join(), _CLOSING_SECONDS)
    finally:
        await in_thread(partial(exporter.close, _CLOSING_SECONDS))


class Tracer:
    """Notes what has ended, and reads its log in a task of its own, so that no turn waits."""

    def __init__(self, engine: Engine, exporter: Exporter, *, captures_content: bool) -> None:
        self.waiting: asyncio.Queue[Callable[[], Awaitable[None]]] = asyncio.Queue(_MOST_WAITING)
        self._engine = engine
        self._store = engine.store
        self._exporter = exporter
        self._captures_content = captures_content

    def follow(self, signal: Signal) -> None:
        """The engine's subscriber. Another node's turn has no messages, and is left to it."""
        if isinstance(signal.event, TurnFinished) and signal.turn.heard:
            self._note(partial(self._trace_turn, signal.session, signal.turn.position, signal.head))

    def delivery_ended(self, row: OutboxRow, outcome: str) -> None:
        self._note(partial(self._trace_delivery, row, outcome, self._store.clock.now()))

    async def run(self) -> None:
        while True:
            work = await self.waiting.get()
            try:
                with suppress(SessionNotFoundError):  # It has been erased since.
                    await work()
            except Exception as error:
                is_a_bug = not isinstance(error, StoreError)
                log.error("A trace is incomplete: %s", error, exc_info=is_a_bug)
            self.waiting.task_done()

    def _note(self, work: Callable[[], Awaitable[None]]) -> None:
        if not self.waiting.full():
            self.waiting.put_nowait(work)
            if self.waiting.full():
                log.warning("Tracing has fallen behind, and leaves out turns until it catches up")

    async def _trace_turn(self, id: SessionId, first: int, last: int) -> None:
        entries = [e for e in await self._store.log.browse(id, first, last) if type(e) is LogEntry]
        if not entries or not isinstance(began := entries[0].event, TurnStarted):
            return
        start = TurnStart(id, first, entries[0].at, began)
        trace_id, parent = await self._place_of(start)
        if self._exporter.is_sampled(trace_id):
            session, models = await self._store.sessions.get(id), self._engine.models.settings
            spans = TurnSpans(session, start, entries, models, self._captures_content)
            self._exporter.export(trace_id, spans.under(parent))

    async def _trace_delivery(self, row: OutboxRow, outcome: str, at: float) -> None:
        if row.session and (turn := await self._turn(row.session, row.output.ref, row.queued_at)):
            trace_id, _ = await self._place_of(turn)
            if self._exporter.is_sampled(trace_id):
                self._exporter.export(trace_id, [delivery_span(turn, row, outcome, at)])

    async def _place_of(self, turn: TurnStart) -> tuple[int, int | None]:
        """Returns a turn's trace and parent span. A child's turn is in its parent's trace."""
        began, parent = turn.event, (await self._store.sessions.get(turn.session)).parent
        sent_at = began.received_at or turn.at
        if not (above := parent and await self._turn(parent, began.ref, sent_at)):
            return turn.trace_id, None
        trace_id, _ = await self._place_of(above)
        is_called = began.handoff and began.handoff.kind in ("call", "job")
        return trace_id, spawning_span_id(turn.session) if is_called else above.span_id()

    async def _turn(self, session: SessionId, ref: str, at: float) -> TurnStart | None:
        """Finds the latest turn that had begun by a time, for the same message or run as a ref."""
        for entry in await self._store.log.turns_begun_by(session, at):
            match entry:
                case LogEntry(event=TurnStarted() as began) if _cause(began.ref) == _cause(ref):
                    return TurnStart(session, entry.position, entry.at, began)
        return None


def _cause(ref: str) -> str:
    """A run has another ref for each place that it posts to."""
    return run.id if (run := run_in(ref)) else ref
