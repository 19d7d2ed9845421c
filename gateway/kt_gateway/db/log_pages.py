"""A session's log, read a stretch at a time."""

from dataclasses import dataclass
from typing import Self

from kt_engine.session.events import LogEntry, Proposal, ToolWaiting
from kt_engine.session.parties import SessionId
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database

NO_END = 2**62

_ANCESTORS = """
WITH RECURSIVE line (id, last) AS (
    SELECT parent, fork_position FROM sessions WHERE id = ? AND fork_position IS NOT NULL
    UNION ALL
    SELECT up.parent, up.fork_position
    FROM line JOIN sessions up ON up.id = line.id WHERE up.fork_position IS NOT NULL
)
SELECT id, last FROM line ORDER BY last
"""


@dataclass(frozen=True, slots=True)
class LogPages:
    _database: Database
    _line: list[tuple[SessionId, int]]
    """A fork's log begins in its ancestors': each, with the last position that it gives."""

    @classmethod
    async def of(cls, database: Database, session: SessionId) -> Self:
        ancestors = [(id, last) for id, last in await database.query(_ANCESTORS, session)]
        return cls(database, [*ancestors, (session, NO_END)])

    async def after(self, position: int, limit: int) -> list[LogEntry]:
        entries: list[LogEntry] = []
        for session, last in self._line:
            if position < last and len(entries) < limit:
                rows = await self._database.query(
                    "SELECT position, at, kind, version, body FROM events"
                    " WHERE session = ? AND position > ? AND position <= ?"
                    " ORDER BY position LIMIT ?",
                    *(session, position, last, limit - len(entries)),
                )
                entries += [LogEntry(row[0], row[1], EVENTS.decode(*row[2:])) for row in rows]
        return entries


async def position_before(database: Database, session: SessionId, at: float) -> int:
    """Where the log stood at a time. It is read from its end, so a recent time is quick."""
    sql = "SELECT position FROM events WHERE session = ? AND at < ? ORDER BY position DESC LIMIT 1"
    rows = await database.query(sql, session, at)
    return int(rows[0][0]) if rows else 0


async def proposal_of(database: Database, session: SessionId, ticket: str) -> Proposal | None:
    rows = await database.query(
        "SELECT kind, version, body FROM events WHERE session = ? AND kind = 'tool_waiting'"
        " AND body LIKE ? ORDER BY position DESC LIMIT 1",
        *(session, f'%"ticket":"{ticket}"%'),
    )
    event = EVENTS.decode(*rows[0]) if rows else None
    return event.proposal if isinstance(event, ToolWaiting) else None
