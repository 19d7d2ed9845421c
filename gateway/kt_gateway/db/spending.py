"""What each person, chat, schedule and webhook has spent, by day."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from kt_engine.models.messages import Usage
from kt_engine.store.database import Database, Statement, Value
from kt_gateway.config.budgets import Cap, Scope

_ADD_UP = (
    " ON CONFLICT (scope, holder, day) DO UPDATE SET calls = spending.calls + excluded.calls,"
    " tokens = spending.tokens + excluded.tokens, usd = spending.usd + excluded.usd"
)
_SUMS = (
    "SELECT scope, holder, SUM(CASE WHEN day = ? THEN tokens ELSE 0 END),"
    " SUM(CASE WHEN day = ? THEN usd ELSE 0 END), SUM(tokens), SUM(usd)"
    " FROM spending WHERE day BETWEEN ? AND ?"
)


@dataclass(frozen=True, slots=True)
class BudgetKey:
    scope: Scope
    holder: str = ""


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

    def add(self, budget_keys: Sequence[BudgetKey], day: date, usage: Usage) -> Statement:
        figures: list[Value] = [day.isoformat(), usage.total_tokens, usage.usd]
        rows = ", ".join(["(?, ?, ?, 1, ?, ?)"] * len(budget_keys))
        values = [value for key in budget_keys for value in (key.scope, key.holder, *figures)]
        return Statement(f"INSERT INTO spending VALUES {rows}{_ADD_UP}", values)

    def merge(self, old: BudgetKey, new: BudgetKey) -> list[Statement]:
        its = "FROM spending WHERE scope = ? AND holder = ?"
        return [
            Statement(f"SELECT 1 {its} FOR UPDATE", [old.scope, old.holder]),
            Statement(
                f"INSERT INTO spending SELECT scope, ?, day, calls, tokens, usd {its}{_ADD_UP}",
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

    async def _sums(self, day: date, condition: str, *values: Value) -> dict[BudgetKey, Spent]:
        today, first = day.isoformat(), day.replace(day=1).isoformat()
        read = self._database.query if condition else self._database.scan
        rows = await read(
            f"{_SUMS}{condition} GROUP BY scope, holder", today, today, first, today, *values
        )
        return {
            BudgetKey(scope, holder): Spent(int(tokens), usd, int(month_tokens), month_usd)
            for scope, holder, tokens, usd, month_tokens, month_usd in rows
        }
