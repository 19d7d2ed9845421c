"""Who changed what, and who signed in."""

from dataclasses import dataclass

from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_engine.store.waits import Verdict, WaitingCall
from kt_engine.util.text import escaped
from kt_gateway.db.people import People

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
        _, [(id,)] = await self._database.commit(*self.writing(who, address, action, outcome))
        return int(id)

    async def write_command(self, action: str) -> None:
        """Records what the operator has done on the command line."""
        await self.write("operator", "command line", action)

    def writing(self, who: str, address: str, action: str, outcome: str) -> list[Statement]:
        now = self._now()
        return [
            Statement("DELETE FROM audit_log WHERE at < ?", [now - _KEPT_SECONDS]),
            Statement(
                "INSERT INTO audit_log (at, who, address, action, outcome)"
                " VALUES (?, ?, ?, ?, ?) RETURNING id",
                [now, *map(_one_line, (who, address, action, outcome))],
            ),
        ]

    async def settle(self, id: int, outcome: str) -> None:
        sql = "UPDATE audit_log SET outcome = ? WHERE id = ?"
        await self._database.commit(Statement(sql, [_one_line(outcome), id]))

    async def latest(self, count: int) -> list[Record]:
        rows = await self._database.query("SELECT * FROM audit_log ORDER BY id DESC LIMIT ?", count)
        return [Record(*row) for row in rows]


async def verdict_on(wait: WaitingCall, answer: str, people: People) -> str:
    """It gives the person's ids and not their name, since the log outlasts an `/erase`."""
    verdicts: dict[str, str] = {Verdict.ONCE: "allowed once", Verdict.ALWAYS: "always allowed"}
    person = ", ".join(await people.users_of(wait.principal)) or wait.principal
    return f"{verdicts.get(answer, 'denied')}: {wait.action} for {person}"


def _one_line(text: str) -> str:
    """What a request brought must not pass for another record, or steer a terminal."""
    return escaped(text[:_LONGEST])
