"""Sessions, approvals and the outbox, a page at a time. Each page goes on from a row's key."""

from dataclasses import dataclass
from typing import Literal

from kt_engine.session.events import MessageHeard
from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, Row, Value
from kt_engine.store.outbox import OutboxRow
from kt_engine.util.text import title_of

_TITLE_FROM = 1000

# The page is chosen first, so that titles are looked up for its rows alone.
_SESSIONS = """
SELECT s.id, creature, host, audience_kind, audience_id, parent, fork_position, head,
    CASE WHEN turn_principal IS NULL THEN 'idle' WHEN wake_at IS NULL THEN 'running'
    ELSE 'waiting' END, created_at, updated_at, o.title, e.kind, e.version, e.body
FROM (SELECT * FROM sessions WHERE {where} ORDER BY created_at DESC, id DESC LIMIT ?) s
LEFT JOIN session_origins o ON o.session = s.id
LEFT JOIN events e ON o.session IS NULL AND e.id = (
    SELECT id FROM events WHERE session = s.id AND kind = 'message_heard' ORDER BY position LIMIT 1
)
ORDER BY created_at DESC, s.id DESC
"""

SessionState = Literal["idle", "running", "waiting"]


@dataclass(frozen=True, slots=True)
class ListedSession:
    id: SessionId
    creature: str
    host: str
    audience: Audience
    parent: SessionId | None
    fork_position: int | None
    head: int
    state: SessionState
    created_at: float
    updated_at: float
    title: str


@dataclass(frozen=True, slots=True)
class SessionFilter:
    audience: Audience | None = None
    creature: str | None = None
    parent: str | None = None
    """With none, forks and sub-agents are left out."""


@dataclass(frozen=True, slots=True)
class OpenApproval:
    ticket: str
    session: SessionId
    creature: str
    principal: str
    action: str
    deadline: float


class Listings:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def session(self, id: str) -> ListedSession | None:
        rows = await self._database.query(_SESSIONS.format(where="id = ?"), id, 1)
        return _session(rows[0]) if rows else None

    async def sessions(
        self, wanted: SessionFilter, before: tuple[float, str] | None, limit: int
    ) -> list[ListedSession]:
        """The newest first, by `created_at` and `id`. Neither changes, so no page skips one."""
        terms: dict[str, tuple[Value, ...]] = (
            {"parent = ?": (wanted.parent,)} if wanted.parent else {"parent IS NULL": ()}
        )
        if audience := wanted.audience:
            terms["audience_kind = ? AND audience_id = ?"] = audience.kind, audience.id
        if wanted.creature:
            terms["creature = ?"] = (wanted.creature,)
        if before:
            terms["(created_at, id) < (?, ?)"] = before
        values = [value for given in terms.values() for value in given]
        sql = _SESSIONS.format(where=" AND ".join(terms))
        return [_session(row) for row in await self._database.scan(sql, *values, limit)]

    async def queued_runs(self, session: SessionId) -> list[str]:
        sql = "SELECT id FROM runs WHERE session = ? AND status = 'queued'"
        return [id for (id,) in await self._database.query(sql, session)]

    async def approvals(self, after: tuple[float, str], limit: int) -> list[OpenApproval]:
        """The most pressing first, by `deadline` and `ticket`."""
        rows = await self._database.query(
            "SELECT ticket, session, creature, principal, action, deadline"
            " FROM waits JOIN sessions ON id = session"
            " WHERE action IS NOT NULL AND (deadline, ticket) > (?, ?)"
            " ORDER BY deadline, ticket LIMIT ?",
            *after,
            limit,
        )
        return [OpenApproval(*row) for row in rows]

    async def outbox(self, state: str | None, after: int, limit: int) -> list[OutboxRow]:
        """The oldest first."""
        rows = await self._database.scan(
            "SELECT id, outlet, target, session, state, body, reason, queued_at FROM outbox"
            f" WHERE id > ? AND state {'=' if state else '<>'} ? ORDER BY id LIMIT ?",
            *(after, state or "draft", limit),
        )
        return [OutboxRow.from_row(row) for row in rows]


def _session(row: Row) -> ListedSession:
    first = EVENTS.decode(*row[12:]) if row[12] else None
    said = first.message.text[:_TITLE_FROM] if isinstance(first, MessageHeard) else ""
    id, creature, host, audience = *row[:3], Audience(*row[3:5])
    parent, fork_position, head, state, created_at, updated_at, title = row[5:12]
    return ListedSession(
        *(id, creature, host, audience, parent, fork_position, head, state),
        *(created_at, updated_at, title or title_of(said)),
    )
