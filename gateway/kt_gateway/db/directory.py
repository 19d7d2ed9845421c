"""Everyone whom the gateway has met, with what they have spent."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from kt_engine.session.parties import PrincipalId
from kt_engine.store.database import Database, placeholders
from kt_engine.store.listing import Listing
from kt_gateway.db.spending import BudgetKey, Spending, Spent

_RANKED = """
SELECT id FROM people LEFT JOIN (
    SELECT holder, SUM(usd) AS usd, SUM(tokens) AS tokens FROM spending
    WHERE scope = 'per_user' AND day BETWEEN ? AND ? GROUP BY holder
) spent ON holder = id
WHERE merged_into IS NULL
ORDER BY COALESCE(usd, 0) DESC, COALESCE(tokens, 0) DESC, id LIMIT ? OFFSET ?
"""
_OTHERS = """
SELECT scope, holder FROM spending
WHERE scope IN ('per_chat', 'per_schedule', 'per_webhook') AND day BETWEEN ? AND ?
GROUP BY scope, holder ORDER BY SUM(usd) DESC, SUM(tokens) DESC LIMIT ?
"""


@dataclass(frozen=True, slots=True)
class Person:
    id: PrincipalId
    name: str
    """Blank unless they have begun a session that is still there."""
    users: list[str]
    """As `account:id`."""
    spent: Spent


class Directory:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def page(self, day: date, limit: int, skipped: int) -> list[Person]:
        """Whoever has spent most in the month up to that day comes first."""
        ids = [id for (id,) in await self._database.scan(_RANKED, *_month(day), limit, skipped)]
        if not ids:
            return []
        names, users = await self.names(ids), await self._users(ids)
        spent = await Spending(self._database).of([BudgetKey("per_user", id) for id in ids], day)
        return [
            Person(id, names.get(id, ""), users[id], spent[BudgetKey("per_user", id)]) for id in ids
        ]

    async def other_spenders(self, day: date, limit: int) -> list[BudgetKey]:
        """The chats, schedules and webhooks that have spent most in the month up to that day."""
        return [BudgetKey(*row) for row in await self._database.scan(_OTHERS, *_month(day), limit)]

    async def names(self, people: Sequence[str]) -> dict[str, str]:
        """A name is kept only in what a person has said, so that erasing them takes it along."""
        if not people:
            return {}
        sql = "SELECT MAX(session), person FROM session_origins WHERE person IN ({}) GROUP BY 2"
        rows = await self._database.scan(sql.format(placeholders(people)), *people)
        begun: dict[str, str] = dict(rows)
        sessions = await Listing(self._database).get(*begun)
        return {begun[s.id]: s.opened_by for s in sessions if s.opener_kind == "person"}

    async def _users(self, people: Sequence[str]) -> dict[str, list[str]]:
        users: dict[str, list[str]] = defaultdict(list)
        for person, account, user in await self._database.scan(
            "SELECT person, account, user_id FROM platform_users"
            f" WHERE person IN ({placeholders(people)}) ORDER BY account",
            *people,
        ):
            users[person].append(f"{account}:{user}")
        return users


def _month(day: date) -> tuple[str, str]:
    return day.replace(day=1).isoformat(), day.isoformat()
