"""Standing approvals: one creature may take one action for one audience, for a while."""

import hashlib
from dataclasses import dataclass

from kt_engine.session.parties import Audience, Principal, PrincipalId
from kt_engine.store.database import Database, Statement, Value
from kt_engine.util.clock import Clock

_THAT_ONE = "audience_kind = ? AND audience_id = ? AND creature = ? AND action = ?"


@dataclass(frozen=True, slots=True)
class Permit:
    audience: Audience
    creature: str
    action: str

    @property
    def key(self) -> tuple[str, ...]:
        return self.audience.kind, self.audience.id, self.creature, self.action

    @property
    def id(self) -> str:
        """Short enough to type."""
        return hashlib.sha256(repr(self.key).encode()).hexdigest()[:8]


@dataclass(frozen=True, slots=True)
class Grant:
    permit: Permit
    granted_by: PrincipalId
    granter_name: str
    expires_at: float


class Grants:
    """Stores the approvals that a person gave for future calls too."""

    def __init__(self, database: Database, clock: Clock) -> None:
        self._database = database
        self._clock = clock

    def give(self, permit: Permit, by: Principal, seconds: float) -> list[Statement]:
        values: list[Value] = [*permit.key, by.id, by.name, self._clock.now() + seconds]
        add = Statement("INSERT INTO grants VALUES (?,?,?,?,?,?,?)", values, lock="grants")
        return [self.revoke(permit), add]

    def revoke(self, permit: Permit) -> Statement:
        return Statement(f"DELETE FROM grants WHERE {_THAT_ONE}", permit.key)

    def erase(self, audience: Audience) -> Statement:
        sql = "DELETE FROM grants WHERE audience_kind = ? AND audience_id = ?"
        return Statement(sql, [audience.kind, audience.id])

    async def holds(self, permit: Permit) -> bool:
        sql = f"SELECT 1 FROM grants WHERE {_THAT_ONE} AND expires_at > ?"
        return bool(await self._database.query(sql, *permit.key, self._clock.now()))

    async def in_force(self) -> list[Grant]:
        sql = "SELECT * FROM grants WHERE expires_at > ? ORDER BY expires_at"
        rows = await self._database.query(sql, self._clock.now())
        return [Grant(Permit(Audience(*row[:2]), *row[2:4]), *row[4:]) for row in rows]
