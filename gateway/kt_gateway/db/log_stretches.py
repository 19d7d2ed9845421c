"""A log as people leaf through it: whole turns at a time, and past what cannot be read."""

from kt_engine.session.parties import SessionId
from kt_engine.session.replay import Logged
from kt_engine.store.database import Database
from kt_engine.store.offline import logged

_REACH = 150  # a turn that goes on for longer than this beyond a stretch is cut


class LogStretches:
    """Of a session's own events. A fork's begin after its parent's."""

    def __init__(self, database: Database, session: SessionId) -> None:
        self._database = database
        self._session = session

    async def read(self, first: int, last: int) -> list[Logged]:
        rows = await self._database.scan(
            "SELECT position, at, kind, version, body FROM events"
            " WHERE session = ? AND position BETWEEN ? AND ? ORDER BY position",
            *(self._session, first, last),
        )
        return [logged(row) for row in rows]

    async def widened(self, first: int, last: int, head: int) -> tuple[int, int]:
        """So that it begins as a turn does, and ends before one."""
        rows = await self._database.query(
            "SELECT position FROM events"
            " WHERE session = ? AND position BETWEEN ? AND ? AND kind = 'turn_started'",
            *(self._session, first - _REACH, last + _REACH),
        )
        starts = [position for (position,) in rows]
        ends = [edge - 1 for edge in (*starts, head + 1) if last < edge <= last + _REACH]
        begins = max((start for start in starts if start <= first), default=first)
        return begins, min(ends, default=last)

    async def undone(self, first: int, last: int) -> list[range]:
        """The stretches that a rewind has set aside, and that reach into this one."""
        rows = await self._database.query(
            "SELECT first_position, last_position FROM stretches WHERE session = ?"
            " AND fate = 'undone' AND last_position >= ? AND first_position <= ?",
            *(self._session, first, last),
        )
        return [range(*row) for row in rows]
