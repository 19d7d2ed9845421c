"""The People page: who and what has spent the most, today or this month."""

from dataclasses import dataclass
from typing import Literal

from kt_gateway.config.budgets import Cap, Period
from kt_gateway.core.budgets.budgets import TOTAL
from kt_gateway.core.budgets.report import SpenderName, spender_names
from kt_gateway.db.spending import Breakdown, Spent
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import BY_NUMBER, Paging
from kt_gateway.web.studio.page import PageContent, Query

Kind = Literal["person", "room", "schedule", "webhook", "creature", "model"]

_BIGGEST = 10
_SCOPES: dict[Kind, Breakdown] = {
    "person": "per_user",
    "room": "per_chat",
    "schedule": "per_schedule",
    "webhook": "per_webhook",
    "creature": "creature",
    "model": "model",
}


class PeopleQuery(Query):
    period: Period = "day"
    by: Kind | None = None
    """Shows all spenders of one kind, in place of the biggest of each."""


@dataclass(frozen=True, slots=True)
class SpenderRanking:
    kind: Kind
    caps: list[Cap]
    spent: dict[str, Spent]
    """By holder, the biggest first."""
    names: dict[str, SpenderName]
    more: str | None


async def show(call: ApiCall, query: PeopleQuery) -> PageContent:
    spending, caps = call.services.budgets.spending, call.services.settings.budgets.caps
    paging = query.paging if query.by else Paging(limit=_BIGGEST)
    today, skipped = call.services.budgets.now.date(), BY_NUMBER.read(paging) or 0

    async def ranking(kind: Kind) -> SpenderRanking:
        scope = _SCOPES[kind]
        fetched = await spending.ranked(scope, today, query.period, paging.to_fetch, skipped)
        rows, more = BY_NUMBER.cut([*fetched.items()], paging, lambda _: skipped + paging.limit)
        names = await spender_names(call.services.store, scope, spent := dict(rows))
        return SpenderRanking(kind, caps(scope), spent, names, more)

    return PageContent(
        "people.html",
        total=(await spending.of([TOTAL], today))[TOTAL],
        caps=caps("total"),
        rankings=[await ranking(kind) for kind in _SCOPES if query.by in (None, kind)],
        query=query,
    )
