"""The overview: how the gateway is doing or, for a member, their own sessions and usage."""

from dataclasses import dataclass

from kt_engine.session.parties import Audience
from kt_engine.store.backlog import read_backlog
from kt_gateway.config.schema import WEB
from kt_gateway.db.health import Health, read_health
from kt_gateway.db.hosts import HOST
from kt_gateway.db.session_cards import cards_of
from kt_gateway.db.spending import BudgetKey
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.outbox import OutboxQuery, list_outbox
from kt_gateway.web.studio.page import PageContent, Query, times_of
from kt_gateway.web.studio.plots import Span, plots_for

_LISTED = 5


class OverviewQuery(Query):
    span: Span = "day"


@dataclass(frozen=True, slots=True)
class AccountStatus:
    account: str
    health: Health
    last_contact: float | None


async def show(call: ApiCall, query: OverviewQuery) -> PageContent:
    if call.caller.audience:
        return await _own(call, call.caller.audience)
    services, store = call.services, call.services.store
    healths = await read_health(store.database)
    backlog = await read_backlog(store.database, HOST)
    given_up = [
        *(await list_outbox(call, OutboxQuery(state="failed", limit=_LISTED))).items,
        *(await list_outbox(call, OutboxQuery(state="expired", limit=_LISTED))).items,
    ]
    unsent = sum(n for (_, state), n in backlog.outbox.items() if state == "pending")
    return PageContent(
        "overview.html",
        links=[
            AccountStatus(name, healths.get(name, account.health), account.last_contact)
            for name, account in services.accounts.items()
        ],
        has_platform=any(name != WEB for name in services.accounts),
        only_echo=all(model.provider == "echo" for model in services.config.models.values()),
        backlog=backlog,
        queued_runs=sum((await services.runs.table.backlogs()).values()),
        unsent=unsent,
        undelivered=sum(backlog.outbox.values()) - unsent,
        given_up=given_up,
        working=await cards_of(store.database, await store.listing.page("running", _LISTED)),
        recent=await cards_of(store.database, await store.listing.page("used", _LISTED)),
        span=query.span,
        plots=await plots_for(query.span, store.database, times_of(call)),
    )


async def _own(call: ApiCall, audience: Audience) -> PageContent:
    services, budget_key = call.services, BudgetKey("per_user", audience.id)
    spent = await services.budgets.spending.of([budget_key], services.budgets.now.date())
    recent = await services.store.listing.page("used", 2 * _LISTED, audience=audience)
    return PageContent(
        "own_overview.html",
        spent=spent[budget_key],
        caps=services.settings.budgets.caps("per_user"),
        recent=await cards_of(services.store.database, recent),
    )
