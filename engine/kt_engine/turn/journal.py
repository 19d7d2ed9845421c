"""A claimed session: the one way in which a turn changes anything."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import Entry, Event, TurnFinished, TurnSuspended
from kt_engine.session.history import History, Turn
from kt_engine.session.outputs import Output, output_of
from kt_engine.session.parties import SessionId
from kt_engine.store.database import Statement
from kt_engine.store.inbox import Pending
from kt_engine.store.log import Claim
from kt_engine.store.store import Store


@dataclass(frozen=True, slots=True)
class Signal:
    """For subscribers: an event that has been committed, or a piece of an answer being written."""

    session: SessionId
    turn: Turn
    head: int
    """The position of the event, or of the last one before the piece."""
    event: Event | TextChunk | Restart

    @property
    def has_output(self) -> bool:
        return not isinstance(self.event, TextChunk | Restart) and bool(output_of(self.event, ""))


class Journal:
    """`add` takes effect in memory at once, and `commit` makes all that was added durable.

    After a commit that failed or was cancelled, the session must be claimed anew.
    """

    def __init__(self, store: Store, claim: Claim, publish: Callable[[Signal], None]) -> None:
        self.store = store
        self.session = claim.session
        self.history = History(claim.entries)
        self.inbox = claim.inbox
        """As of the last commit."""
        self.partial = ""
        """The text of the answer being written."""
        self._publish = publish
        self._head = claim.session.head
        self._lock = asyncio.Lock()
        self._entries: list[Entry] = []
        self._taken: list[Pending] = []
        self._rows: list[Statement] = []

    @property
    def turn(self) -> Turn:
        assert self.history.turn, "no turn is open"
        return self.history.turn

    def take(self, pending: Pending) -> None:
        self._taken.append(pending)
        self.inbox = [other for other in self.inbox if other.id != pending.id]

    def add(self, event: Event, *rows: Statement) -> None:
        self._head += 1
        self._entries.append(Entry(self._head, self.store.clock.now(), event))
        self.history.apply(self._head, event)
        self._rows += rows
        turn, outbox = self.history.last_turn, self.store.outbox
        if turn and turn.address:
            if output := output_of(event, turn.ref):
                self._rows += outbox.reply(self.session.id, turn.address, output)
            elif isinstance(event, TurnFinished | TurnSuspended):
                self._rows.append(outbox.close_draft(self.session.id, Output()))

    async def commit(self, *events: Event) -> None:
        for event in events:
            self.add(event)
        async with self._lock:  # tools commit side by side
            entries, taken, rows = self._entries, self._taken, self._rows
            self._entries, self._taken, self._rows = [], [], []
            # Even with nothing left to write, this fails if the commit that took it along did.
            self.inbox = await self.store.log.append(
                self.session,
                entries,
                after=self._head - len(entries),
                turn=self.history.turn,
                taken=taken,
                rows=rows,
            )
            if turn := self.history.last_turn:
                for entry in entries:
                    self._publish(Signal(self.session.id, turn, entry.position, entry.event))

    def show(self, delta: TextChunk | Restart) -> None:
        self.partial = self.partial + delta.text if isinstance(delta, TextChunk) else ""
        self._publish(Signal(self.session.id, self.turn, self._head, delta))
