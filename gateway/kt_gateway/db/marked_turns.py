"""The turns that the operator keeps as test cases. A mark holds none of their words."""

from collections.abc import Sequence

from kt_engine.session.parties import PrincipalId, SessionId
from kt_engine.store.database import Statement, placeholders
from kt_engine.store.store import Store


class MarkedTurns:
    def __init__(self, store: Store) -> None:
        self._store = store

    def mark(self, session: SessionId, position: int, principal: PrincipalId) -> Statement:
        """`position` is that of the turn's start."""
        sql = "INSERT INTO marked_turns VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING"
        return Statement(sql, [session, position, principal, self._store.clock.now()])

    def unmark(self, session: SessionId, position: int) -> Statement:
        sql = "DELETE FROM marked_turns WHERE session = ? AND position = ?"
        return Statement(sql, [session, position])

    def erase(self, principals: Sequence[PrincipalId]) -> Statement:
        sql = f"DELETE FROM marked_turns WHERE principal IN ({placeholders(principals)})"
        return Statement(sql, principals)

    async def of(self, creature: str) -> list[tuple[SessionId, int]]:
        """The last to be marked comes first. A team's include those of its members."""
        members = f"{creature}/"
        return await self._store.database.scan(
            "SELECT session, position FROM marked_turns JOIN sessions ON id = session"
            " WHERE creature = ? OR substr(creature, 1, ?) = ?"
            " ORDER BY marked_at DESC, position DESC",
            *(creature, len(members), members),
        )
