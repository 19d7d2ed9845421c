"""When creatures last acted unasked, and where they have chosen not to."""

from kt_engine.creature.presence import Ambient
from kt_engine.session.parties import Address
from kt_engine.store.database import Statement
from kt_engine.store.store import Store

_DAY = 86400
_THAT_ONE = "outlet = ? AND target = ? AND creature = ?"


class AmbientTurns:
    """Tracks the cooldowns and daily caps of turns that no one asked for."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._now = store.clock.now

    async def may_act(self, place: Address, creature: str, limits: Ambient) -> bool:
        """The cooldown is each place's. The cap is over all of the account's places."""
        key, now = (place.outlet, place.target, creature), self._now()
        [(left, cooling, today)] = await self._database.query(
            f"SELECT EXISTS (SELECT 1 FROM departures WHERE {_THAT_ONE}),"
            f" EXISTS (SELECT 1 FROM ambient_turns WHERE {_THAT_ONE} AND at > ?),"
            " (SELECT COUNT(*) FROM ambient_turns WHERE outlet = ? AND creature = ? AND at > ?)",
            *(*key, *key, now - limits.cooldown_minutes * 60),
            *(place.outlet, creature, now - _DAY),
        )
        return not left and not cooling and bool(today < limits.daily_cap)

    def count(self, place: Address, creature: str) -> list[Statement]:
        now = self._now()
        return [
            Statement("DELETE FROM ambient_turns WHERE at < ?", [now - 30 * _DAY]),
            Statement(
                "INSERT INTO ambient_turns VALUES (?, ?, ?, ?)",
                [place.outlet, place.target, creature, now],
            ),
        ]

    def leave(self, place: Address, creature: str) -> Statement:
        sql = "INSERT INTO departures VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
        return Statement(sql, [place.outlet, place.target, creature])

    def come_back(self, place: Address, creature: str) -> Statement:
        sql = f"DELETE FROM departures WHERE {_THAT_ONE}"
        return Statement(sql, [place.outlet, place.target, creature])
