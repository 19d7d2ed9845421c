"""Inputs that have been accepted and not yet dealt with."""

from collections.abc import Sequence
from dataclasses import dataclass

from kt_engine.session.inputs import Input, Stop
from kt_engine.session.parties import PrincipalId, SessionId
from kt_engine.store.codec import INPUTS
from kt_engine.store.database import Database, GuardError, Row, Statement, placeholders
from kt_engine.store.sessions import AT_WORK, family
from kt_engine.store.wakeups import Wakeups
from kt_engine.util.clock import Clock

KEY_IS_USED = "EXISTS (SELECT 1 FROM input_keys WHERE source = ? AND creature = ?)"
PENDING_COLUMNS = ("id", "accepted_at", "kind", "version", "body")
PENDING = f"SELECT {', '.join(PENDING_COLUMNS)} FROM inbox WHERE session = ? ORDER BY id"


@dataclass(frozen=True, slots=True)
class InputKey:
    """What makes an input count once, however often it is delivered."""

    source: str
    creature: str


@dataclass(frozen=True, slots=True)
class Pending:
    id: int
    accepted_at: float
    input: Input

    @classmethod
    def from_row(cls, row: Row) -> "Pending":
        return cls(row[0], row[1], INPUTS.decode(*row[2:]))


class Inbox:
    """Stores each session's inputs until a turn takes them, and recognises redeliveries."""

    def __init__(self, database: Database, clock: Clock, wakeups: Wakeups) -> None:
        self._database = database
        self._clock = clock
        self._wakeups = wakeups

    def put(self, session: SessionId, item: Input) -> Statement:
        return Statement(
            "INSERT INTO inbox (session, kind, version, body, accepted_at) VALUES (?, ?, ?, ?, ?)",
            [session, *INPUTS.encode(item), self._clock.now()],
            on_commit=lambda _: self._wakeups.session(session),
        )

    def stop_family(self, session: SessionId, stop: Stop) -> Statement:
        """Stops all that work for a session at the moment of the commit, so no hand-off escapes."""
        at_work = f"id IN ({family()} SELECT id FROM family) AND {AT_WORK}"
        return self._stop_where(at_work, stop, session)

    def stop_all_of(self, principal: PrincipalId) -> Statement:
        """Quietly stops one principal's running and waiting turns, in every session."""
        theirs = (
            "id IN (SELECT id FROM sessions WHERE turn_principal = ?"
            " UNION SELECT session FROM inbox WHERE kind = 'message' AND body LIKE ?)"
        )
        stop = Stop(principal, notice="")
        return self._stop_where(theirs, stop, principal, f'%"id":"{principal}"%')

    def halt(self, session: SessionId) -> list[Statement]:
        """Drop all that waits for a session that is to be deleted, and stop its turn."""
        fence = "UPDATE sessions SET epoch = epoch + 1 WHERE id = ? AND turn_principal IS NULL"
        return [
            Statement("DELETE FROM inbox WHERE session = ?", [session]),
            # This fences off a worker that has read a message, and not yet begun its turn.
            Statement(fence, [session]),
            self._stop_where("id = ? AND turn_principal IS NOT NULL", Stop(notice=""), session),
        ]

    def unless_stopped(self, session: SessionId, seen: Sequence[Pending]) -> Statement:
        """A guard that fails if a stop has come since the inbox was last seen."""
        stops = [pending.id for pending in seen if isinstance(pending.input, Stop)]
        return Statement(
            "UPDATE sessions SET head = head WHERE id = ? AND NOT EXISTS"
            " (SELECT 1 FROM inbox WHERE session = sessions.id AND kind = 'stop' AND id > ?)",
            [session, max(stops, default=0)],
            guard=True,
            lock="hand-offs",
        )

    def first_use(self, key: InputKey, key_lasts: float | None = None) -> Statement:
        """A guard that fails if the key has been used, or used within so many seconds."""
        now = self._clock.now()
        return Statement(
            "INSERT INTO input_keys VALUES (?, ?, ?) ON CONFLICT (source, creature)"
            " DO UPDATE SET accepted_at = excluded.accepted_at WHERE input_keys.accepted_at < ?",
            [key.source, key.creature, now, 0 if key_lasts is None else now - key_lasts],
            guard=True,
        )

    async def accept(self, key: InputKey, *rows: Statement, key_lasts: float | None = None) -> bool:
        """Commit the rows, unless the key has been seen before. Returns whether it was new."""
        first_time = self.first_use(key, key_lasts)
        try:
            await self._database.commit(first_time, *rows)
        except GuardError as error:
            if error.statement is not first_time:
                raise
            return False
        return True

    async def pending(self, session: SessionId) -> list[Pending]:
        return [Pending.from_row(row) for row in await self._database.query(PENDING, session)]

    async def any_stopping(self, principals: Sequence[PrincipalId]) -> bool:
        """Whether a turn of theirs has been told to stop, and has not yet ended."""
        sql = (
            "SELECT 1 FROM inbox JOIN sessions ON sessions.id = session"
            f" WHERE kind = 'stop' AND turn_principal IN ({placeholders(principals)}) LIMIT 1"
        )
        return bool(await self._database.query(sql, *principals))

    def _stop_where(self, condition: str, stop: Stop, *values: str) -> Statement:
        def wake(rows: list[Row]) -> None:
            for (stopped,) in rows:
                self._wakeups.session(stopped)

        return Statement(
            "INSERT INTO inbox (session, kind, version, body, accepted_at) SELECT id, ?, ?, ?, ?"
            f" FROM sessions WHERE {condition} RETURNING session",
            [*INPUTS.encode(stop), self._clock.now(), *values],
            lock="hand-offs",
            on_commit=wake,
        )
