"""Who has spent what, for the operator."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, date, datetime

from kt_engine.store.store import Store
from kt_gateway.config.budgets import SCOPES, Cap
from kt_gateway.config.schema import Settings
from kt_gateway.core.budgets.budgets import TOTAL
from kt_gateway.core.budgets.wording import name_of
from kt_gateway.db.people import Directory, People
from kt_gateway.db.schedules import ScheduleTable
from kt_gateway.db.spending import Breakdown, BudgetKey, Spending, Spent


@dataclass(frozen=True, slots=True)
class Spender:
    budget_key: BudgetKey
    name: str
    """As a config would write it."""
    known_as: str
    """The person's or the room's own name, if it is known."""
    spent: Spent
    caps: list[Cap]


async def spenders(settings: Settings, store: Store, day: date | None, most: int) -> list[Spender]:
    """The total, then so many of each kind, the biggest first. The month runs up to that day."""
    day = day or datetime.fromtimestamp(store.clock.now(), UTC).astimezone(settings.timezone).date()
    sums = {TOTAL: Spent()} | await Spending(store.database).of_all(day)
    ranked = sorted(sums, key=lambda p: (-sums[p].usd_this_month, -sums[p].tokens_this_month))
    people, caps = People(store), settings.budgets.caps
    found = []
    for scope in sorted(SCOPES, key=lambda scope: scope != "total"):
        keys = [key for key in ranked if key.scope == scope][:most]
        names = await spender_names(store, scope, [key.holder for key in keys])
        for key in keys:
            known_as = names[key.holder].name if names[key.holder].ids else ""
            found.append(Spender(key, await name_of(key, people), known_as, sums[key], caps(scope)))
    return found


@dataclass(frozen=True, slots=True)
class SpenderName:
    name: str
    ids: str = ""
    """How a config or a command would name it, if that differs."""

    def __str__(self) -> str:
        return f"{self.name} ({self.ids})" if self.ids else self.name


async def spender_names(
    store: Store, scope: Breakdown, holders: Collection[str]
) -> dict[str, SpenderName]:
    """Names the holders of one scope as people know them."""
    directory, names = Directory(store.database), dict[str, str]()
    ids = {holder: holder or "total" for holder in holders}
    if scope in ("per_user", "per_chat"):
        names = await directory.names(holders)
    if scope == "per_user":
        ids |= {id: ", ".join(users) for id, users in (await directory.users(ids)).items() if users}
    if scope == "per_schedule":
        for holder in holders:
            if schedule := await ScheduleTable(store).get(holder.partition(":")[2]):
                names[holder] = schedule.title
    if scope == "per_webhook":
        names = {holder: holder.partition(":")[2] for holder in holders}
    return {
        holder: SpenderName(names[holder], id) if names.get(holder) else SpenderName(id)
        for holder, id in ids.items()
    }
