"""A claimed session: the one way in which a turn changes anything."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kt_engine.models.messages import Usage
from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import Event, LogEntry, TurnFinished, TurnSuspended
from kt_engine.session.history import History
from kt_engine.session.inputs import Input
from kt_engine.session.outputs import Output, output_of
from kt_engine.session.parties import Address, SessionId
from kt_engine.session.streamed import StreamedText
from kt_engine.session.turn import Turn
from kt_engine.store.database import Statement
from kt_engine.store.inbox import Pending
from kt_engine.store.log import Claim
from kt_engine.store.sessions import LogState
from kt_engine.store.store import Store
from kt_engine.util.threads import in_thread


@dataclass(frozen=True, slots=True)
class Posted:
    """An output is in the outbox."""

    address: Address
    replaces_preview: bool


@dataclass(frozen=True, slots=True)
class Signal:
    """For subscribers: something that has been committed, or a piece of an answer being written."""

    session: SessionId
    turn: Turn
    head: int
    """The position of the event, or else of the last one before."""
    event: Event | Posted | TextChunk | Restart
    step: int = 0
    """How often the model has answered. A turn on another node comes without its steps."""


Recorder = Callable[["Journal", LogEntry], None]
"""Sees each event before it is committed. What it writes, says or sends shares that commit."""


@dataclass(slots=True)
class _Batch:
    entries: list[LogEntry] = field(default_factory=list)
    taken: list[Pending] = field(default_factory=list)
    rows: list[Statement] = field(default_factory=list)
    slow_rows: list[Callable[[], list[Statement]]] = field(default_factory=list)
    posted: list[Posted] = field(default_factory=list)


class Journal:
    """Changes take effect in memory at once, and `commit` makes them durable, all together.

    After a commit that failed or was cancelled, the session must be claimed anew.
    """

    def __init__(
        self,
        store: Store,
        claim: Claim,
        history: History,
        publish: Callable[[Signal], None],
        recorders: Sequence[Recorder] = (),
    ) -> None:
        self.store = store
        self.session = claim.session
        self.history = history
        self._inbox = {pending.id: pending for pending in claim.inbox}
        self.partial = StreamedText()
        self.unreported = Usage()
        """What calls that broke off have cost, since the last that did not."""
        self.listeners: list[asyncio.Event] = []
        """The worker sets each of these when the session has new input."""
        self._publish = publish
        self._recorders = recorders
        self.stored = claim.session.log_state
        """As of the last commit."""
        self._head = claim.session.head
        self._lock = asyncio.Lock()
        self._batch = _Batch()
        self._last_commit: asyncio.Task[list[Pending]] | None = None

    @property
    def inbox(self) -> list[Pending]:
        """As of the last commit, less what has been taken since."""
        return list(self._inbox.values())

    @property
    def turn(self) -> Turn:
        assert self.history.last_turn, "no turn has begun"
        return self.history.last_turn

    @property
    def has_changes(self) -> bool:
        return bool(self._batch.entries or self._batch.rows or self._batch.taken)

    def take(self, pending: Pending) -> None:
        self._batch.taken.append(pending)
        self._inbox.pop(pending.id, None)

    def write(self, *rows: Statement) -> None:
        self._batch.rows += rows

    def write_slow(self, make: Callable[[], list[Statement]]) -> None:
        """Rows that are made in a thread, just before the commit."""
        self._batch.slow_rows.append(make)

    def add(self, event: Event) -> None:
        self._head += 1
        self._batch.entries.append(entry := LogEntry(self._head, self.store.clock.now(), event))
        self.history.apply(self._head, event)
        self._queue_output(event)
        for record in self._recorders:
            record(self, entry)

    def _queue_output(self, event: Event) -> None:
        if not (turn := self.history.last_turn) or not turn.address:
            return
        if output := output_of(event, turn.ref, is_child=bool(turn.handoff), muted=turn.muted):
            self.say(turn.address, output)
        elif isinstance(event, TurnFinished) or (
            isinstance(event, TurnSuspended) and not event.working
        ):
            self.write(self.store.outbox.close_draft(self.session.id, Output()))

    def say(self, address: Address, output: Output) -> None:
        output = replace(output, position=self._head)
        if address != self.turn.address or self.turn.handoff:
            self.post(address, output)
        else:
            self.write(*self.store.outbox.reply(self.session.id, address, output))
            self._batch.posted.append(Posted(address, replaces_preview=True))

    def post(self, address: Address, output: Output) -> None:
        """Apart from the turn's reply, and from its preview."""
        self.write(self.store.outbox.post(address, output, self.session.id))
        self._batch.posted.append(Posted(address, replaces_preview=False))

    def send(self, session: SessionId, item: Input) -> None:
        """An input for another session: a child's task, or its outcome."""
        self.write(self.store.inbox.put(session, item))

    async def commit(self, *events: Event) -> None:
        for event in events:
            self.add(event)
        async with self._lock:  # tools commit side by side
            batch, self._batch = self._batch, _Batch()
            before = self._head - len(batch.entries)
            # Even with nothing left to write, this fails if the commit that took it along did.
            append = partial(
                self.store.log.append,
                self.session,
                batch.entries,
                after=before,
                turn=self.history.turn,
                is_first=self.stored.epoch == self.session.epoch,
                floor=self.history.transcript.floor,
                taken=batch.taken,
            )
            # A stop may cancel the wait, but what is committed must still be made known.
            done = self._last_commit = asyncio.create_task(self._announce(append, batch, before))
            done.add_done_callback(lambda task: task.cancelled() or task.exception())
            self._inbox = {pending.id: pending for pending in await asyncio.shield(done)}

    async def await_commit(self, seconds: float) -> None:
        """Give so long to a commit whose caller was cancelled."""
        if self._last_commit and not self._last_commit.done():
            await asyncio.wait([self._last_commit], timeout=seconds)

    async def _announce(
        self, append: Callable[..., Awaitable[list[Pending]]], batch: _Batch, before: int
    ) -> list[Pending]:
        for make in batch.slow_rows:
            batch.rows += await in_thread(make)
        inbox = await append(rows=batch.rows)
        updated_at = batch.entries[-1].at if batch.entries else self.stored.updated_at
        self.stored = LogState(self.session.epoch + 1, before + len(batch.entries), updated_at)
        if turn := self.history.last_turn:
            for posted in batch.posted:
                self._publish(Signal(self.session.id, turn, before, posted))
            for entry in batch.entries:
                signal = Signal(self.session.id, turn, entry.position, entry.event, len(turn.steps))
                self._publish(signal)
        return inbox

    def show(self, delta: TextChunk | Restart) -> None:
        self.partial.follow(delta)
        if not self.turn.muted:
            self._publish(Signal(self.session.id, self.turn, self._head, delta))
        elif len(self.partial.pieces) <= 1:  # Subscribers learn that it writes, but not what.
            blank = TextChunk("") if isinstance(delta, TextChunk) else delta
            self._publish(Signal(self.session.id, self.turn, self._head, blank))
