"""Sessions as Studio names them: with who began each, where, and what it is to its parent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from kt_engine.session.events import LogEntry, TurnStarted
from kt_engine.session.parties import Audience, Principal, SessionId
from kt_engine.store.database import Database, Row, Value, placeholders
from kt_engine.store.offline import logged
from kt_engine.store.sessions import SUMMARISER
from kt_gateway.db.listings import ListedSession, Listings

Role = Literal["", "side thread", "fork", "sub-agent", "job", "summary", "team member"]

_OPENINGS = """
SELECT s.id, o.account, side.session IS NOT NULL, e.position, e.at, e.kind, e.version, e.body
FROM sessions s
LEFT JOIN session_origins o ON o.session = s.id
LEFT JOIN side_threads side ON side.session = s.id
LEFT JOIN events e ON e.id = (
    SELECT id FROM events WHERE session = s.id AND kind = 'turn_started' ORDER BY position LIMIT 1
)
WHERE s.id IN ({})
"""
_GONE = (None,) * 8  # for one that has been deleted since it was listed


@dataclass(frozen=True, slots=True)
class SessionCard:
    session: ListedSession
    opener: Principal | None
    account: str
    """The one in whose chat it began, if it began in any."""
    role: Role


class SessionCards:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def of(self, sessions: Sequence[ListedSession]) -> list[SessionCard]:
        if not sessions:
            return []
        sql = _OPENINGS.format(placeholders(sessions))
        rows = {row[0]: row for row in await self._database.scan(sql, *(s.id for s in sessions))}
        return [_card(session, rows.get(session.id, _GONE)) for session in sessions]

    async def mid_turn(self, audience: Audience | None, limit: int) -> list[SessionCard]:
        """Those that run before those that wait."""
        order = "wake_at IS NOT NULL, updated_at DESC"
        return await self._chosen("turn_principal IS NOT NULL", (), audience, order, limit)

    async def last_used(self, audience: Audience | None, limit: int) -> list[SessionCard]:
        return await self._chosen("parent IS NULL", (), audience, "updated_at DESC", limit)

    async def children(self, parent: SessionId, limit: int) -> list[SessionCard]:
        """The last used first, without summarisers."""
        where = f"parent = ? AND creature NOT LIKE '%{SUMMARISER}'"
        return await self._chosen(where, (parent,), None, "updated_at DESC", limit)

    async def forks(self, parent: SessionId, first: int, last: int) -> list[SessionCard]:
        """Those that branch off within a stretch of its log."""
        where = "parent = ? AND fork_position BETWEEN ? AND ?"
        return await self._chosen(where, (parent, first, last), None, "created_at", 50)

    async def _chosen(
        self, where: str, values: Sequence[Value], audience: Audience | None, order: str, limit: int
    ) -> list[SessionCard]:
        if audience:
            where += " AND audience_kind = ? AND audience_id = ?"
            values = (*values, audience.kind, audience.id)
        sql = f"SELECT id FROM sessions WHERE {where} ORDER BY {order} LIMIT ?"
        ids, listings = await self._database.scan(sql, *values, limit), Listings(self._database)
        return await self.of([found for (id,) in ids if (found := await listings.session(id))])


def first_turn(stored: Row) -> TurnStarted | None:
    """From the columns of an event that a left join may not have found."""
    entry = logged(stored) if stored[0] else None
    event = entry.event if isinstance(entry, LogEntry) else None
    return event if isinstance(event, TurnStarted) else None


def _card(session: ListedSession, row: Row) -> SessionCard:
    turn = first_turn(row[3:])
    role = _role(session, turn, is_side=bool(row[2]))
    return SessionCard(session, turn.principal if turn else None, row[1] or "", role)


def _role(session: ListedSession, turn: TurnStarted | None, is_side: bool) -> Role:
    if not session.parent:
        return ""
    if is_side:
        return "side thread"
    if turn and turn.handoff:
        kinds: dict[str, Role] = {"job": "job", "summary": "summary"}
        return kinds.get(turn.handoff.kind, "sub-agent")
    return "team member" if session.fork_position is None else "fork"
