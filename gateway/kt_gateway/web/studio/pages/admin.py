"""The pages that are for the operator alone: schedules, approvals and people."""

from itertools import islice

from aiohttp import web

from kt_engine.errors import NotFoundError
from kt_gateway.chat.inbound.pairing import let_in
from kt_gateway.config.schema import WEB
from kt_gateway.core.budgets.budgets import TOTAL
from kt_gateway.core.budgets.report import Spender
from kt_gateway.core.budgets.wording import name_of
from kt_gateway.db.people import Directory, Pairing
from kt_gateway.db.schedules import ScheduleTable, source_of
from kt_gateway.web.api.admin import (
    get_schedule,
    list_approvals,
    list_schedule_runs,
    list_schedules,
)
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import BY_NUMBER
from kt_gateway.web.studio.page import PageContent, Query

_AHEAD = 5
_OTHERS = 10


async def show_schedules(call: ApiCall, query: Query) -> PageContent:
    page, table = await list_schedules(call, query.paging), call.services.runs.table
    last_runs = {s.id: run for s in page.items for run in await table.history(source_of(s.id), 1)}
    return PageContent(
        "schedules.html", schedules=page.items, last_runs=last_runs, query=query, more=page.next
    )


async def show_schedule(call: ApiCall, schedule: str, query: Query) -> PageContent:
    found = await get_schedule(call, schedule)
    runs = await list_schedule_runs(call, schedule, query.paging)
    stored = await ScheduleTable(call.services.store).get(schedule)
    ahead = []
    if stored and found.next_at:
        ahead = [found.next_at, *islice(stored.timing.after(found.next_at), _AHEAD - 1)]
    return PageContent(
        "schedule.html", schedule=found, ahead=ahead, runs=runs.items, query=query, more=runs.next
    )


async def show_approvals(call: ApiCall, query: Query) -> PageContent:
    services, calls = call.services, await list_approvals(call, query.paging)
    pairings, grants = await _pairings(call), await services.store.grants.in_force()
    named = {*(c.principal for c in calls.items), *(g.permit.audience.id for g in grants)}
    return PageContent(
        "approvals.html",
        calls=calls.items,
        query=query,
        more=calls.next,
        names=await Directory(services.store.database).names(list(named)),
        strangers=[pairing for pairing in pairings if pairing.expires_at],
        paired=[pairing for pairing in pairings if not pairing.expires_at],
        grants=grants,
    )


async def pair(call: ApiCall, code: str) -> web.Response:
    services = call.services
    plan = let_in(await _pairing(call, code), services.people)
    await services.store.database.commit(*plan.statements(services.store))
    return web.json_response({"paired": True})


async def unpair(call: ApiCall, code: str) -> web.Response:
    await call.services.people.revoke(await _pairing(call, code))
    return web.json_response({"paired": False})


async def revoke_grant(call: ApiCall, grant: str) -> web.Response:
    store = call.services.store
    permits = [each.permit for each in await store.grants.in_force() if each.permit.id == grant]
    if not permits:
        raise NotFoundError("that grant has expired, or has been revoked already")
    await store.database.commit(*map(store.grants.revoke, permits))
    return web.json_response({"revoked": len(permits)})


async def _pairings(call: ApiCall) -> list[Pairing]:
    """Leaves out the browser chat's pairings, which are shown on the members' page."""
    return [pairing for pairing in await call.services.people.pairings() if pairing.account != WEB]


async def _pairing(call: ApiCall, code: str) -> Pairing:
    for pairing in await _pairings(call):
        if pairing.code == code:
            return pairing
    raise NotFoundError("no one has that code, or it has expired. They can ask again")


async def show_people(call: ApiCall, query: Query) -> PageContent:
    services, skipped = call.services, BY_NUMBER.read(query) or 0
    directory, today = Directory(services.store.database), services.budgets.now.date()
    fetched = await directory.page(today, query.to_fetch, skipped)
    people, more = BY_NUMBER.cut(fetched, query, lambda _: skipped + query.limit)
    budget_keys = [TOTAL, *await directory.other_spenders(today, _OTHERS)]
    spent = await services.budgets.spending.of(budget_keys, today)
    caps = services.settings.budgets.caps
    total, *others = [
        Spender(key, await name_of(key, services.people), spent[key], caps(key.scope))
        for key in budget_keys
    ]
    spending = {"caps": caps("per_user"), "total": total, "others": others}
    return PageContent("people.html", people=people, query=query, more=more, **spending)
