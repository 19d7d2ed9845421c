"""The sessions in a file of any release, old or new. It asks only for the first tables."""

from collections.abc import Callable
from dataclasses import dataclass

from kt_engine.errors import SessionNotFoundError, StoreError
from kt_engine.session.events import LogEntry, MessageHeard
from kt_engine.session.parties import Audience, SessionId
from kt_engine.session.replay import Logged, Unreadable
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Row, Value
from kt_engine.store.sessions import SUMMARISER
from kt_engine.util.text import well_formed

_LAST = 2**62
_SESSIONS = f"""
SELECT s.id, creature, host, audience_kind, audience_id, parent, fork_position, head,
    turn_principal IS NOT NULL, created_at, updated_at, position, at, kind, version, body
FROM (SELECT * FROM sessions WHERE creature NOT LIKE '%{SUMMARISER}' AND {{}}
    ORDER BY updated_at DESC, id LIMIT ?) s
LEFT JOIN events ON events.id = (
    SELECT id FROM events WHERE session = s.id AND kind = 'message_heard' ORDER BY position LIMIT 1
) ORDER BY updated_at DESC, s.id
"""
_DESCENDS = """id IN (
    WITH RECURSIVE below (id) AS (
        SELECT id FROM sessions WHERE parent = ?
        UNION SELECT child.id FROM below JOIN sessions child ON child.parent = below.id
    ) SELECT id FROM below
)"""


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
    created_at: float
    updated_at: float
    opened_by: str
    opening: str
    """The sender and the text of its first message."""


class StoredSessions:
    def __init__(self, read: Callable[..., list[Row]]) -> None:
        """`read` is a Database's `query`, for code with no event loop."""
        self._read = read
        read("SELECT 1 FROM sessions, events LIMIT 0")

    def roots(self, creature: str | None, limit: int | None) -> list[SessionInfo]:
        where = "parent IS NULL AND creature = COALESCE(?, creature)"
        return self._sessions(where, creature and well_formed(creature), limit=limit)

    def descendants(self, session: SessionId) -> list[SessionInfo]:
        return sorted(self._sessions(_DESCENDS, session), key=lambda child: child.created_at)

    def find(self, start: str) -> SessionInfo:
        start = well_formed(start).strip()
        found = self._sessions("substr(id, 1, ?) = ?", len(start), start, limit=2) if start else []
        if not found:
            raise SessionNotFoundError(f"there is no session {start!r}")
        if len(found) > 1:
            raise SessionNotFoundError(
                f"several sessions begin with {start!r}. Give more of the id"
            )
        return found[0]

    def _sessions(self, where: str, *values: Value, limit: int | None = None) -> list[SessionInfo]:
        rows = self._read(_SESSIONS.format(where), *values, _LAST if limit is None else limit)
        return [_info(row) for row in rows]

    def log(self, session: SessionInfo, upto: int = _LAST) -> list[Logged]:
        """A fork's begins with what it has from its parent."""
        own = self._entries("session = ? AND position <= ?", session.id, upto)
        if session.fork_position is None:
            return own
        [parent] = self._sessions("id = ?", session.parent)
        return self.log(parent, session.fork_position) + own

    def _entries(self, where: str, *values: Value) -> list[Logged]:
        sql = (
            f"SELECT position, at, kind, version, body FROM events WHERE {where} ORDER BY position"
        )
        return [logged(row) for row in self._read(sql, *values)]


def logged(row: Row) -> Logged:
    """For reading only, where one bad event must not hide the rest."""
    position, at, kind, version, body = row
    try:
        return LogEntry(position, at, EVENTS.decode(kind, version, body))
    except StoreError:
        return Unreadable(position, at, kind, body)


def _info(row: Row) -> SessionInfo:
    first, opening = logged(row[11:]) if row[11] else None, ("", "")
    if isinstance(first, LogEntry) and isinstance(first.event, MessageHeard):
        opening = first.event.message.sender.name, first.event.message.text
    id, creature, host, kind, audience, parent, fork_position, head, mid_turn = row[:9]
    return SessionInfo(
        *(id, creature, host, Audience(kind, audience), parent, fork_position, head),
        *(bool(mid_turn), row[9], row[10], *opening),
    )
