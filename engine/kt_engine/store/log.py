"""Each session's append-only log, fenced by epoch."""

import hashlib
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from kt_engine.errors import SessionError, SessionLockedError, SessionNotFoundError
from kt_engine.models.messages import Context
from kt_engine.session.events import Event, LogEntry, Proposal, Rewound, ToolWaiting, TurnStarted
from kt_engine.session.history import in_effect
from kt_engine.session.parties import SessionId
from kt_engine.session.replay import Logged
from kt_engine.session.turn import Turn
from kt_engine.store.codec import EVENTS, logged
from kt_engine.store.database import Database, GuardError, Row, Statement, Value
from kt_engine.store.inbox import PENDING, PENDING_COLUMNS, Pending
from kt_engine.store.sessions import COLUMNS, Session
from kt_engine.util.threads import MANY_RECORDS, computed

_CONTEXT = TypeAdapter(Context)

NO_END = 2**62
_ROWS_AT_ONCE = 8
_PAGE = 100

# A fork's log is its own events after those of each ancestor, up to where it branched off.
_ENTRIES = """
WITH RECURSIVE line (id, parent, fork_position, first, last) AS (
    SELECT id, parent, fork_position, COALESCE(?, floor_position), CAST(? AS BIGINT)
    FROM sessions WHERE id = ?
    UNION ALL
    SELECT up.id, up.parent, up.fork_position, first,
        CASE WHEN line.fork_position < last THEN line.fork_position ELSE last END
    FROM line JOIN sessions up ON up.id = line.parent WHERE line.fork_position >= first
)
SELECT position, at, kind, version, body
FROM line JOIN events ON events.session = line.id AND position BETWEEN first AND last
ORDER BY position
"""
EVENT_TIME = "(SELECT at FROM events WHERE session = ? AND position = ?)"
HAD_A_PERSONS_TURN = """EXISTS (SELECT 1 FROM events WHERE session = sessions.id
    AND kind = 'turn_started' AND body LIKE '{"principal":{"kind":"person"%')"""

# Events have no index by time, so only the newest are looked through.
_LAST_ENDS = """
SELECT kind, version, body FROM events
WHERE id > (SELECT MAX(id) FROM events) - 2000 AND kind = 'turn_finished' AND at > ?
AND (SELECT host FROM sessions WHERE sessions.id = session) = ? ORDER BY id DESC LIMIT 20
"""
_EXCHANGE = """
SELECT position, at, kind, version, body FROM events
WHERE session = ? AND kind IN ('message_heard', 'model_answered', 'turn_finished')
AND position BETWEEN ? AND COALESCE((
    SELECT position FROM events WHERE session = ? AND position > ? AND kind = 'turn_finished'
    ORDER BY position LIMIT 1
), ?) ORDER BY position
"""
_WITH_INBOX = f"""
SELECT * FROM (SELECT {COLUMNS} FROM sessions WHERE id = ?) found
LEFT JOIN ({PENDING}) pending ON TRUE ORDER BY pending.id
"""
_OPEN_TURNS = """
SELECT sessions.id, kind, version, body
FROM sessions JOIN events ON session = sessions.id AND position >= (
    SELECT began.position FROM events began
    WHERE began.session = sessions.id AND began.kind = 'turn_started'
    ORDER BY began.position DESC LIMIT 1
)
WHERE host = ? AND turn_principal IS NOT NULL
AND kind IN ('turn_started', 'tool_started', 'tool_waiting', 'wait_ended', 'tool_finished')
ORDER BY sessions.id, position
"""


@dataclass(frozen=True, slots=True)
class Claim:
    """The right to write a session's log, until someone else raises its epoch."""

    session: Session
    inbox: list[Pending]


class OvertakenError(SessionError):
    """A guard among an append's own rows failed. The session must be claimed anew."""


@dataclass(frozen=True, slots=True)
class StoredContext:
    hash: str
    body: str

    @classmethod
    def of(cls, context: Context) -> "StoredContext":
        body = _CONTEXT.dump_json(context)
        return cls(hashlib.sha256(body).hexdigest(), body.decode())


class Log:
    """Reads a log through its forks, and appends to it for whoever holds the claim."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(
        self, session: SessionId, first: int | None = 1, last: int = NO_END
    ) -> list[LogEntry]:
        """Positions count from 1, with no gaps."""
        return await _entries(await self._database.query(_ENTRIES, first, last, session))

    async def recent(self, session: SessionId) -> list[LogEntry]:
        """All that the last compaction left, which is all that the next turn needs."""
        return await self.read(session, first=None)

    async def pages_from_end(self, session: Session) -> AsyncIterator[list[LogEntry]]:
        """The entries that are in effect, for a reader that needs only the latest."""
        rewinds: list[LogEntry] = []
        for last in range(session.head, 0, -_PAGE):
            entries = await self.read(session.id, max(last - _PAGE + 1, 1), last) + rewinds
            rewinds = [entry for entry in entries if isinstance(entry.event, Rewound)]
            if page := in_effect(entries):
                yield page

    async def browse(self, session: SessionId, first: int = 1, last: int = NO_END) -> list[Logged]:
        """Reads a log for display. It holds up no turn, and one bad event hides no others."""
        rows = await self._database.scan(_ENTRIES, first, last, session)
        return [logged(row) for row in rows]

    async def position_before(self, session: SessionId, at: float) -> int:
        """Where the log stood at a time. It is read from its end, so a recent time is quick."""
        entry = await self._last(session, "at < ?", at)
        return entry.position if entry else 0

    async def last_heard(self, session: SessionId) -> int | None:
        entry = await self._last(session, "kind = ?", "message_heard")
        return entry.position if entry else None

    async def turn_at(self, session: SessionId, position: int) -> Turn | None:
        """The session's own turn that had last begun at a position, as it was at its start."""
        match await self._last(session, "kind = 'turn_started' AND position <= ?", position):
            case LogEntry(position=began, event=TurnStarted() as start):
                return Turn.of(began, start)
        return None

    async def exchange(self, session: SessionId, start: int) -> list[Event]:
        """The messages, answers and end of the turn that began at a position."""
        rows = await self._database.scan(_EXCHANGE, session, start, session, start, NO_END)
        return [entry.event for entry in map(logged, rows) if isinstance(entry, LogEntry)]

    async def proposal(self, session: SessionId, ticket: str) -> Proposal | None:
        condition = "kind = 'tool_waiting' AND body LIKE ?"
        match await self._last(session, condition, f'%"ticket":"{ticket}"%'):
            case LogEntry(event=ToolWaiting(proposal=proposal)):
                return proposal
        return None

    async def turn_starts(self, session: SessionId, first: int, last: int) -> list[int]:
        rows = await self._database.query(
            "SELECT position FROM events"
            " WHERE session = ? AND position BETWEEN ? AND ? AND kind = 'turn_started'",
            *(session, first, last),
        )
        return [position for (position,) in rows]

    async def turns_begun_by(self, session: SessionId, at: float) -> list[Logged]:
        """The starts of the last few turns that had begun at a time, the latest first."""
        rows = await self._database.scan(
            "SELECT position, at, kind, version, body FROM events"
            " WHERE session = ? AND kind = 'turn_started' AND at <= ?"
            " ORDER BY position DESC LIMIT 20",
            *(session, at),
        )
        return [logged(row) for row in rows]

    async def undone(self, session: SessionId, first: int, last: int) -> list[range]:
        """The stretches that a rewind has set aside, and that reach into this one."""
        rows = await self._database.query(
            "SELECT first_position, last_position FROM stretches WHERE session = ?"
            " AND fate = 'undone' AND last_position >= ? AND first_position <= ?",
            *(session, first, last),
        )
        return [range(*row) for row in rows]

    async def last_ends(self, host: str, since: float) -> list[Event]:
        """How the host's latest few turns ended."""
        return [EVENTS.decode(*row) for row in await self._database.scan(_LAST_ENDS, since, host)]

    async def open_turns(self, host: str) -> list[tuple[SessionId, Event]]:
        """The start and the tool events of each turn that has not finished."""
        rows = await self._database.scan(_OPEN_TURNS, host)
        return [(row[0], EVENTS.decode(*row[1:])) for row in rows]

    async def claim(self, session: SessionId) -> Claim:
        """An open turn is taken from its worker at once, by raising the epoch.

        A session at rest has no worker, so it is only read. It goes to whoever appends first.
        """
        if not (rows := await self._database.query(_WITH_INBOX, session, session)):
            raise SessionNotFoundError(f"there is no session {session}")
        width = len(rows[0]) - len(PENDING_COLUMNS)
        if (found := Session.from_row(rows[0][:width])).turn_principal is None:
            return Claim(found, _pending([row[width:] for row in rows if row[width] is not None]))
        fence = f"UPDATE sessions SET epoch = epoch + 1 WHERE id = ? RETURNING {COLUMNS}"
        rows, inbox = await self._database.commit(
            Statement(fence, [session]), Statement(PENDING, [session])
        )
        if not rows:
            raise SessionNotFoundError(f"there is no session {session}")
        return Claim(Session.from_row(rows[0]), _pending(inbox))

    async def append(
        self,
        claimed: Session,
        entries: Sequence[LogEntry],
        *,
        after: int,
        turn: Turn | None,
        is_first: bool = True,
        floor: int = 0,
        taken: Sequence[Pending] = (),
        rows: Sequence[Statement] = (),
    ) -> list[Pending]:
        """Add entries after a position, drop the inputs that they dealt with, and return the rest.

        `turn` is the turn that is open once they are added. A claim's first append raises the
        epoch, which shuts out every other claim made so far.
        """
        fence = Statement(
            "UPDATE sessions SET head = ?, turn_principal = ?, wake_at = ?, floor_position = ?,"
            " updated_at = COALESCE(?, updated_at), epoch = ?"
            " WHERE id = ? AND epoch = ? AND head = ?",
            [
                after + len(entries),
                turn.principal.id if turn else None,
                turn.suspended_until if turn else None,
                floor,
                entries[-1].at if entries else None,
                claimed.epoch + 1,
                claimed.id,
                claimed.epoch if is_first else claimed.epoch + 1,
                after,
            ],
            guard=True,
        )
        remaining = Statement(PENDING, [claimed.id])
        removals = [Statement("DELETE FROM inbox WHERE id = ?", [pending.id]) for pending in taken]
        changes = [*_inserts(claimed.id, entries), *removals]
        try:
            *_, inbox = await self._database.commit(fence, *changes, *rows, remaining)
        except GuardError as error:
            if error.statement is not fence:
                raise OvertakenError(f"session {claimed.id} has input to see to first") from error
            raise SessionLockedError(f"session {claimed.id} has a new holder") from error
        return _pending(inbox)

    def keep_context(self, context: StoredContext) -> Statement:
        sql = "INSERT INTO contexts VALUES (?, ?) ON CONFLICT DO NOTHING"
        # The lock is against pruning.
        return Statement(sql, [context.hash, context.body], shared_lock="contexts")

    async def context(self, hash: str) -> Context:
        [(body,)] = await self._database.query("SELECT body FROM contexts WHERE hash = ?", hash)
        return _CONTEXT.validate_json(body)

    async def _last(self, session: SessionId, condition: str, value: Value) -> Logged | None:
        rows = await self._database.query(
            "SELECT position, at, kind, version, body FROM events"
            f" WHERE session = ? AND {condition} ORDER BY position DESC LIMIT 1",
            *(session, value),
        )
        return logged(rows[0]) if rows else None


async def _entries(rows: list[Row]) -> list[LogEntry]:
    decoded = (LogEntry(row[0], row[1], EVENTS.decode(*row[2:])) for row in rows)
    return await computed(lambda: list(decoded), is_large=len(rows) > MANY_RECORDS)


def _pending(rows: list[Row]) -> list[Pending]:
    return [Pending.from_row(row) for row in rows]


def _inserts(session: SessionId, entries: Sequence[LogEntry]) -> Iterator[Statement]:
    """Several to a statement, since each statement is a round trip to PostgreSQL."""
    insert = "INSERT INTO events (session, position, kind, version, body, at) VALUES "
    for first in range(0, len(entries), _ROWS_AT_ONCE):
        some = entries[first : first + _ROWS_AT_ONCE]
        values = [v for e in some for v in (session, e.position, *EVENTS.encode(e.event), e.at)]
        yield Statement(insert + ", ".join(["(?, ?, ?, ?, ?, ?)"] * len(some)), values)
