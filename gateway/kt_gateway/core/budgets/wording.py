"""Spending and caps, in words."""

from datetime import date, timedelta

from kt_gateway.config.budgets import Cap, dollars
from kt_gateway.db.people import People
from kt_gateway.db.spending import Breakdown, BudgetKey, Spent

REFUSAL = "the budget "
"""How the error of a turn that a cap refused begins."""

_WHOSE: dict[Breakdown, str] = {
    "per_user": "your",
    "per_chat": "this chat's",
    "per_schedule": "this schedule's",
    "per_webhook": "this webhook's",
    "total": "my overall",
}


def refusal(scope: Breakdown, cap: Cap, today: date, zone: str) -> str:
    renewal = today + timedelta(1) if cap.period == "day" else today.replace(day=28) + timedelta(4)
    when = "midnight" if cap.period == "day" else f"midnight before 1 {renewal:%B}"
    # What the operator allows in all is not everyone's business.
    size = "" if scope == "total" else f" of {cap.shown(cap.amount)}"
    return (
        f"I have reached {_WHOSE[scope]} budget{size} for the {cap.period}, so I cannot answer"
        f" until {when} ({zone})."
    )


def summary(spent: Spent, caps: list[Cap]) -> str:
    def period(name: str, tokens: int, usd: float) -> str:
        limits = [cap.shown(cap.amount) for cap in caps if cap.period == name]
        used = f"{tokens:,} tokens" + (f", {dollars(usd)}" if usd else "")
        return used + (f" (cap {' and '.join(limits)})" if limits else "")

    today = period("day", spent.tokens_today, spent.usd_today)
    month = period("month", spent.tokens_this_month, spent.usd_this_month)
    return f"today {today}; this month {month}"


async def name_of(budget_key: BudgetKey, people: People) -> str:
    """Names a budget's holder as a config would."""
    if budget_key.scope == "per_user":
        return f"user {', '.join(await people.users_of(budget_key.holder)) or budget_key.holder}"
    if budget_key.scope == "per_chat":
        return f"chat {budget_key.holder}"
    return budget_key.holder or "total"
