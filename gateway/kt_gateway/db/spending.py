"""What each person, chat, schedule, webhook, creature and model has spent, by day."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

from kt_engine.models.messages import Usage
from kt_engine.store.database import Database, Statement, Value
from kt_gateway.config.budgets import Cap, Period, Scope
from kt_gateway.db.shards import OWN_SHARD

Breakdown = Scope | Literal["creature", "model"]
"""What spending is added up by. Creatures and models have no budgets."""

_ADD_UP = (
    " ON CONFLICT (scope, holder, day, shard) DO UPDATE"
    " SET calls = spending.calls + excluded.calls,"
    " tokens = spending.tokens + excluded.tokens, usd = spending.usd + excluded.usd,"
    " capped = spending.capped | excluded.capped"
)
_SUMS = (
    "SELECT scope, holder, SUM(CASE WHEN day = ? THEN tokens ELSE 0 END),"
    " SUM(CASE WHEN day = ? THEN usd ELSE 0 END), SUM(tokens), SUM(usd)"
    " FROM spending WHERE day BETWEEN ? AND ?"
)
# People are listed even if they have spent nothing.
_RANKED = """
SELECT holder, SUM(CASE WHEN day = ? THEN tokens ELSE 0 END) AS tokens_today,
    SUM(CASE WHEN day = ? THEN usd ELSE 0 END) AS usd_today,
    SUM(tokens) AS tokens_month, SUM(usd) AS usd_month
FROM (
    SELECT holder, day, tokens, usd FROM spending WHERE scope = ? AND day BETWEEN ? AND ?
    UNION ALL SELECT id, '', 0, 0 FROM people WHERE merged_into IS NULL AND ? = 'per_user'
) spent GROUP BY holder ORDER BY {} usd_month DESC, tokens_month DESC, holder LIMIT ? OFFSET ?
"""


@dataclass(frozen=True, slots=True)
class BudgetKey:
    scope: Breakdown
    holder: str = ""

    @property
    def shard(self) -> int:
        """People and chats are many, and each has few turns at once, so one row is enough."""
        return 0 if self.scope in ("per_user", "per_chat") else OWN_SHARD


@dataclass(frozen=True, slots=True)
class Spent:
    tokens_today: int = 0
    usd_today: float = 0.0
    tokens_this_month: int = 0
    usd_this_month: float = 0.0

    def against(self, cap: Cap) -> float:
        if cap.period == "day":
            return self.tokens_today if cap.unit == "tokens" else self.usd_today
        return self.tokens_this_month if cap.unit == "tokens" else self.usd_this_month


class Spending:
    """Adds up tokens and cost by budget and by day."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def add(
        self,
        budget_keys: Sequence[BudgetKey],
        day: date,
        usage: Usage,
        exempt_from: Collection[BudgetKey] = (),
    ) -> Statement:
        figures: list[Value] = [day.isoformat(), usage.total_tokens, usage.usd]
        rows = ", ".join(["(?, ?, ?, 1, ?, ?, ?, ?)"] * len(budget_keys))
        values = [
            value
            for key in budget_keys
            for value in (key.scope, key.holder, *figures, int(key not in exempt_from), key.shard)
        ]
        return Statement(f"INSERT INTO spending VALUES {rows}{_ADD_UP}", values)

    def merge(self, old: BudgetKey, new: BudgetKey) -> list[Statement]:
        its = "FROM spending WHERE scope = ? AND holder = ?"
        return [
            Statement(f"SELECT 1 {its} FOR UPDATE", [old.scope, old.holder]),
            Statement(
                "INSERT INTO spending SELECT scope, ?, day, calls, tokens, usd, capped, shard"
                f" {its}{_ADD_UP}",
                [new.holder, old.scope, old.holder],
            ),
            Statement(f"DELETE {its}", [old.scope, old.holder]),
        ]

    async def of(self, budget_keys: Sequence[BudgetKey], day: date) -> dict[BudgetKey, Spent]:
        wanted = " OR ".join(["(scope = ? AND holder = ?)"] * len(budget_keys))
        keys = (key for budget_key in budget_keys for key in (budget_key.scope, budget_key.holder))
        sums = await self._sums(day, f" AND ({wanted})", *keys)
        return dict.fromkeys(budget_keys, Spent()) | sums

    async def of_all(self, day: date) -> dict[BudgetKey, Spent]:
        return await self._sums(day, "")

    async def ranked(
        self, scope: Breakdown, day: date, period: Period, limit: int, skipped: int = 0
    ) -> dict[str, Spent]:
        """Maps holders to their spending in that day or month, the largest first."""
        sql = _RANKED.format("usd_today DESC, tokens_today DESC," if period == "day" else "")
        today, first = day.isoformat(), day.replace(day=1).isoformat()
        values = (today, today, scope, first, today, scope, limit, skipped)
        return {holder: _spent(*sums) for holder, *sums in await self._database.scan(sql, *values)}

    async def near_cap(self, scope: Scope, cap: Cap, share: float, day: date) -> dict[str, float]:
        """What each holder has used of a cap that applies to them, if at least a share of it."""
        rows = await self._database.scan(
            f"SELECT holder, SUM({cap.unit}) FROM spending WHERE scope = ? AND day BETWEEN ? AND ?"
            " GROUP BY holder HAVING MAX(capped) = 1"
            f" AND SUM({cap.unit}) >= CAST(? AS DOUBLE PRECISION) ORDER BY holder",
            *(scope, cap.began(day).isoformat(), day.isoformat(), cap.amount * share),
        )
        return {holder: float(used) for holder, used in rows}

    async def _sums(self, day: date, condition: str, *values: Value) -> dict[BudgetKey, Spent]:
        today, first = day.isoformat(), day.replace(day=1).isoformat()
        read = self._database.query if condition else self._database.scan
        rows = await read(
            f"{_SUMS}{condition} GROUP BY scope, holder", today, today, first, today, *values
        )
        return {BudgetKey(scope, holder): _spent(*sums) for scope, holder, *sums in rows}


def _spent(tokens: float, usd: float, month_tokens: float, month_usd: float) -> Spent:
    """PostgreSQL gives a sum of whole numbers as a decimal."""
    return Spent(int(tokens), usd, int(month_tokens), month_usd)
