"""Each session's append-only log, fenced by epoch."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from kt_engine.errors import SessionError, SessionLockedError, SessionNotFoundError
from kt_engine.models.messages import Context
from kt_engine.session.events import LogEntry
from kt_engine.session.parties import SessionId
from kt_engine.session.turn import Turn
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, GuardError, Row, Statement
from kt_engine.store.inbox import PENDING, Pending
from kt_engine.store.sessions import COLUMNS, Session
from kt_engine.util.threads import MANY_RECORDS, computed

_CONTEXT = TypeAdapter(Context)

# A fork's log is its own events after those of each ancestor, up to where the line branched off.
_ENTRIES = """
WITH RECURSIVE line (id, parent, fork_position, last) AS (
    SELECT id, parent, fork_position, head FROM sessions WHERE id = ?
    UNION ALL
    SELECT up.id, up.parent, up.fork_position, line.fork_position
    FROM line JOIN sessions up ON up.id = line.parent WHERE line.fork_position IS NOT NULL
)
SELECT position, at, kind, version, body
FROM line JOIN events ON events.session = line.id AND position <= line.last
"""
_WHOLE = f"{_ENTRIES} ORDER BY position"
_RECENT = (
    f"{_ENTRIES} AND position >= (SELECT floor_position FROM sessions WHERE id = ?)"
    " ORDER BY position"
)


@dataclass(frozen=True, slots=True)
class Claim:
    """The right to write a session's log, until someone else claims it."""

    session: Session
    entries: list[LogEntry]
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
    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, session: SessionId) -> list[LogEntry]:
        return await _entries(await self._database.query(_WHOLE, session))

    async def recent(self, session: SessionId) -> list[LogEntry]:
        """All that the last compaction left, which is all that the next turn needs."""
        return await _entries(await self._database.query(_RECENT, session, session))

    async def claim(self, session: SessionId) -> Claim:
        found, entries, inbox = await self._database.commit(
            Statement(
                f"UPDATE sessions SET epoch = epoch + 1 WHERE id = ? RETURNING {COLUMNS}", [session]
            ),
            Statement(_RECENT, [session, session]),
            Statement(PENDING, [session]),
        )
        if not found:
            raise SessionNotFoundError(f"there is no session {session}")
        return Claim(Session.from_row(found[0]), await _entries(entries), await _pending(inbox))

    async def append(
        self,
        claimed: Session,
        entries: Sequence[LogEntry],
        *,
        after: int,
        turn: Turn | None,
        floor: int = 0,
        taken: Sequence[Pending] = (),
        rows: Sequence[Statement] = (),
    ) -> list[Pending]:
        """Add entries after a position, drop the inputs that they dealt with, and return the rest.

        `turn` is the turn that is open once they are added.
        """
        fence = Statement(
            "UPDATE sessions SET head = ?, turn_principal = ?, wake_at = ?, updated_at = ?,"
            " floor_position = ? WHERE id = ? AND epoch = ? AND head = ?",
            [
                after + len(entries),
                turn.principal.id if turn else None,
                turn.suspended_until if turn else None,
                entries[-1].at if entries else claimed.updated_at,
                floor,
                claimed.id,
                claimed.epoch,
                after,
            ],
            guard=True,
        )
        changes = await computed(
            lambda: [*(_insert(claimed.id, entry) for entry in entries), *map(_remove, taken)],
            is_large=len(entries) > MANY_RECORDS,
        )
        try:
            *_, inbox = await self._database.commit(
                fence, *changes, *rows, Statement(PENDING, [claimed.id])
            )
        except GuardError as error:
            if error.statement is not fence:
                raise OvertakenError(f"session {claimed.id} has input to see to first") from error
            raise SessionLockedError(f"session {claimed.id} has a new holder") from error
        return await _pending(inbox)

    def keep_context(self, context: StoredContext) -> Statement:
        return Statement(
            "INSERT INTO contexts VALUES (?, ?) ON CONFLICT DO NOTHING",
            [context.hash, context.body],
            lock="contexts",  # against pruning
        )

    async def context(self, hash: str) -> Context:
        [(body,)] = await self._database.query("SELECT body FROM contexts WHERE hash = ?", hash)
        return _CONTEXT.validate_json(body)


async def _entries(rows: list[Row]) -> list[LogEntry]:
    decoded = (LogEntry(row[0], row[1], EVENTS.decode(*row[2:])) for row in rows)
    return await computed(lambda: list(decoded), is_large=len(rows) > MANY_RECORDS)


async def _pending(rows: list[Row]) -> list[Pending]:
    decoded = map(Pending.from_row, rows)
    return await computed(lambda: list(decoded), is_large=len(rows) > MANY_RECORDS)


def _remove(pending: Pending) -> Statement:
    return Statement("DELETE FROM inbox WHERE id = ?", [pending.id])


def _insert(session: SessionId, entry: LogEntry) -> Statement:
    return Statement(
        "INSERT INTO events (session, position, kind, version, body, at) VALUES (?, ?, ?, ?, ?, ?)",
        [session, entry.position, *EVENTS.encode(entry.event), entry.at],
    )
