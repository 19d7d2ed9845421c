"""Lists sessions for people: in Studio, the API, the command line and `SessionReader`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from kt_engine.errors import SessionNotFoundError
from kt_engine.models.messages import Usage
from kt_engine.session.events import LogEntry, MessageHeard
from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.codec import logged
from kt_engine.store.database import Database, Row, Value, placeholders
from kt_engine.store.sessions import IN_REACH, SUMMARISER, family
from kt_engine.util.text import well_formed
from kt_engine.util.threads import MANY_RECORDS, computed

SessionState = Literal["idle", "running", "waiting"]
Order = Literal["created", "used", "running"]

_ORDERS: dict[Order, str] = {
    "created": "created_at DESC, s.id DESC",  # neither changes, so no page skips a session
    "used": "updated_at DESC, s.id DESC",
    "running": "wake_at IS NOT NULL, updated_at DESC",
}

# The page is chosen first, so that first messages are looked up for its rows alone.
_PAGE = """
SELECT s.id, creature, host, audience_kind, audience_id, parent, fork_position, head,
    turn_principal IS NOT NULL, wake_at IS NOT NULL, created_at, updated_at,
    (
        SELECT body LIKE '%"status":"failed"%' FROM events
        WHERE session = s.id AND kind = 'turn_finished' ORDER BY position DESC LIMIT 1
    ),
    position, at, kind, version, body
FROM (SELECT * FROM sessions s WHERE {where} ORDER BY {order} LIMIT ?) s
LEFT JOIN events ON events.id = (
    SELECT id FROM events WHERE session = s.id AND kind = 'message_heard' ORDER BY position LIMIT 1
) ORDER BY {order}
"""
_COSTS = f"""
{family()} SELECT body FROM family JOIN events ON session = family.id
WHERE kind IN ('model_answered', 'turn_finished', 'compacted')
"""


@dataclass(frozen=True, slots=True)
class SessionInfo:
    id: SessionId
    creature: str
    host: str
    audience: Audience
    parent: SessionId | None
    fork_position: int | None
    head: int
    mid_turn: bool
    suspended: bool
    created_at: float
    updated_at: float
    last_turn_failed: bool = False
    opened_by: str = ""
    opening: str = ""
    """The sender and the text of its first message."""
    opener_kind: str = ""
    """`person`, `schedule`, `webhook` or `caller`. Blank if it has heard no message."""
    handoff_kind: str = ""
    """For a child, what its parent wanted of it: `call`, `job` or `summary`."""

    @property
    def state(self) -> SessionState:
        return "waiting" if self.suspended else "running" if self.mid_turn else "idle"


class Listing:
    """Finds sessions, each with its first message."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(
        self,
        order: Order,
        limit: int | None,
        *,
        parent: str | None = None,
        audience: Audience | None = None,
        creature: str | None = None,
        before: tuple[float, str] | None = None,
    ) -> list[SessionInfo]:
        """Without a `parent`, forks and sub-agents are left out, unless the order is `running`."""
        terms: dict[str, Sequence[Value]] = {}
        if order == "running":
            terms["turn_principal IS NOT NULL"] = ()
        elif parent:
            terms["parent = ?"] = [parent]
        else:
            terms["parent IS NULL"] = ()
        if audience:
            terms["audience_kind = ? AND audience_id = ?"] = audience.kind, audience.id
        if creature:
            terms["creature = ?"] = [well_formed(creature)]
        if before:
            time = "created_at" if order == "created" else "updated_at"
            terms[f"({time}, id) < (?, ?)"] = before
        values = [value for given in terms.values() for value in given]
        return await self._select(" AND ".join(terms), values, order, limit)

    async def get(self, *ids: str) -> list[SessionInfo]:
        return await self._select(f"id IN ({placeholders(ids)})", ids)

    async def find(self, start: str) -> SessionInfo:
        """By its id, or the start of that."""
        start = well_formed(start).strip()
        found = await self._select("substr(id, 1, ?) = ?", [len(start), start], limit=2)
        if not start or not found:
            raise SessionNotFoundError(f"there is no session {start!r}")
        if len(found) > 1:
            problem = f"several sessions begin with {start!r}"
            raise SessionNotFoundError(f"{problem}. Give more of the id")
        return found[0]

    async def descendants(self, session: SessionId) -> list[SessionInfo]:
        """The oldest first, without summarisers."""
        below = f"id IN ({family(forks=True)} SELECT id FROM family WHERE id <> root)"
        found = await self._select(f"{below} AND creature NOT LIKE '%{SUMMARISER}'", [session])
        return found[::-1]

    async def children(self, session: SessionId, limit: int | None) -> list[SessionInfo]:
        """The last used first, without summarisers."""
        where = f"parent = ? AND creature NOT LIKE '%{SUMMARISER}'"
        return await self._select(where, [session], "used", limit)

    async def forks(self, session: SessionId, first: int, last: int) -> list[SessionInfo]:
        """The oldest first, of those that branch off within a stretch of its log."""
        where = "parent = ? AND fork_position BETWEEN ? AND ?"
        return (await self._select(where, [session, first, last], limit=50))[::-1]

    async def usage(self, session: SessionId) -> Usage:
        """What a session has cost, with its sub-agents, jobs and team, but not its forks."""
        rows = await self._database.scan(_COSTS, session)
        return await computed(partial(_total, rows), is_large=len(rows) > MANY_RECORDS)

    async def _select(
        self,
        where: str,
        values: Sequence[Value],
        order: Order = "created",
        limit: int | None = None,
    ) -> list[SessionInfo]:
        sql = _PAGE.format(where=f"{IN_REACH} AND {where}", order=_ORDERS[order])
        rows = await self._database.scan(sql, *values, 2**62 if limit is None else limit)
        return [_info(row) for row in rows]


def _info(row: Row) -> SessionInfo:
    facts: Row = (*row[:3], Audience(*row[3:5]), *row[5:8], bool(row[8]), bool(row[9]), *row[10:12])
    facts += (bool(row[12]),)
    match logged(row[13:]) if row[13] else None:
        case LogEntry(event=MessageHeard(message=first)):
            handoff = first.handoff.kind if first.handoff else ""
            facts += (first.sender.name, first.text, first.sender.kind, handoff)
    return SessionInfo(*facts)


@dataclass(frozen=True, slots=True)
class _Cost:
    """The fields in which events record spending. A long log is summed from these alone."""

    usage: Usage = field(default_factory=Usage)
    unreported: Usage = field(default_factory=Usage)


def _total(rows: Sequence[Row]) -> Usage:
    read, parts = TypeAdapter(_Cost).validate_json, list[Usage]()
    for [body] in rows:
        with suppress(ValidationError):  # One damaged event must not hide the rest.
            cost = read(body)
            parts += cost.usage, cost.unreported
    return Usage(*(sum(getattr(part, each.name) for part in parts) for each in fields(Usage)))
