"""Who changed what, and who signed in."""

from dataclasses import dataclass

from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_engine.util.text import escaped

_KEPT_SECONDS = 366 * 86400
_LONGEST = 300


@dataclass(frozen=True, slots=True)
class Record:
    id: int
    at: float
    who: str
    address: str
    action: str
    outcome: str


class AuditLog:
    """Records who changed what, and who signed in."""

    def __init__(self, store: Store) -> None:
        self._database = store.database
        self._now = store.clock.now

    async def write(self, who: str, address: str, action: str, outcome: str = "done") -> int:
        now = self._now()
        _, [(id,)] = await self._database.commit(
            Statement("DELETE FROM audit_log WHERE at < ?", [now - _KEPT_SECONDS]),
            Statement(
                "INSERT INTO audit_log (at, who, address, action, outcome)"
                " VALUES (?, ?, ?, ?, ?) RETURNING id",
                [now, who, _one_line(address), _one_line(action), outcome],
            ),
        )
        return int(id)

    async def settle(self, id: int, outcome: str) -> None:
        sql = "UPDATE audit_log SET outcome = ? WHERE id = ?"
        await self._database.commit(Statement(sql, [_one_line(outcome), id]))

    async def latest(self, count: int) -> list[Record]:
        rows = await self._database.query("SELECT * FROM audit_log ORDER BY id DESC LIMIT ?", count)
        return [Record(*row) for row in rows]


def _one_line(text: str) -> str:
    """What a request brought must not pass for another record, or steer a terminal."""
    return escaped(text[:_LONGEST])
