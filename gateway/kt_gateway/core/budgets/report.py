"""Who has spent what, for the operator."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from kt_engine.store.store import Store
from kt_gateway.config.budgets import SCOPES, Cap
from kt_gateway.config.schema import Settings
from kt_gateway.core.budgets.budgets import TOTAL
from kt_gateway.core.budgets.wording import name_of
from kt_gateway.db.people import People
from kt_gateway.db.spending import BudgetKey, Spending, Spent


@dataclass(frozen=True, slots=True)
class Spender:
    budget_key: BudgetKey
    name: str
    spent: Spent
    caps: list[Cap]


async def spenders(settings: Settings, store: Store, day: date | None, most: int) -> list[Spender]:
    """The total, then so many of each kind, the biggest first. The month runs up to that day."""
    day = day or datetime.fromtimestamp(store.clock.now(), UTC).astimezone(settings.timezone).date()
    sums = {TOTAL: Spent()} | await Spending(store.database).of_all(day)
    ranked = sorted(sums, key=lambda p: (-sums[p].usd_this_month, -sums[p].tokens_this_month))
    people, caps = People(store), settings.budgets.caps
    return [
        Spender(key, await name_of(key, people), sums[key], caps(scope))
        for scope in sorted(SCOPES, key=lambda scope: scope != "total")
        for key in [key for key in ranked if key.scope == scope][:most]
    ]
