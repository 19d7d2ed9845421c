"""The pages that are for the operator alone: schedules and approvals."""

from itertools import islice

from aiohttp import web

from kt_engine.errors import NotFoundError
from kt_engine.session.parties import SessionId
from kt_gateway.chat.inbound.pairing import let_in, unpair
from kt_gateway.config.schema import WEB
from kt_gateway.db.people import Directory, Pairing
from kt_gateway.db.schedules import ScheduleTable, source_of
from kt_gateway.db.session_cards import cards_of
from kt_gateway.web.api.admin import (
    get_schedule,
    list_approvals,
    list_schedule_runs,
    list_schedules,
)
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.studio.page import PageContent, Query

_AHEAD = 5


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
    names = await Directory(call.services.store.database).names(found.deliver_to)
    return PageContent(
        "schedule.html",
        schedule=found,
        names=names,
        ahead=ahead,
        runs=runs.items,
        query=query,
        more=runs.next,
    )


async def show_approvals(call: ApiCall, query: Query) -> PageContent:
    services, calls = call.services, await list_approvals(call, query.paging)
    pairings, grants = await _pairings(call), await services.store.grants.in_force()
    store = services.store
    asking = {wait.session for wait in await store.waits.open() if not wait.action}
    sessions = await store.sessions.get_many([SessionId(each.session) for each in calls.items])
    rooms = {each.id: each.audience.id for each in sessions if each.audience.kind == "room"}
    named = {*(c.principal for c in calls.items), *(g.permit.audience.id for g in grants)}
    return PageContent(
        "approvals.html",
        calls=calls.items,
        query=query,
        more=calls.next,
        names=await Directory(store.database).names({*named, *rooms.values()}),
        rooms=rooms,
        questions=await cards_of(store.database, await store.listing.get(*asking)),
        strangers=[pairing for pairing in pairings if pairing.expires_at],
        paired=[pairing for pairing in pairings if not pairing.expires_at],
        grants=grants,
    )


async def pair(call: ApiCall, code: str) -> web.Response:
    services, pairing = call.services, await _pairing(call, code)
    plan = let_in(pairing, services.people, services.config)
    await services.store.database.commit(*plan.statements(services.store))
    call.audit(f"let in {pairing.account}:{pairing.user}")
    return web.json_response({"notice": f"{pairing.name or pairing.user} has been let in."})


async def revoke_pairing(call: ApiCall, code: str) -> web.Response:
    services, pairing = call.services, await _pairing(call, code)
    notice = await unpair(pairing, services.people, services.config)
    call.audit(
        f"{'dismissed' if pairing.expires_at else 'unpaired'} {pairing.account}:{pairing.user}"
    )
    return web.json_response({"notice": notice.replace("`", "")})


async def revoke_grant(call: ApiCall, grant: str) -> web.Response:
    store = call.services.store
    permits = [each.permit for each in await store.grants.in_force() if each.permit.id == grant]
    if not permits:
        raise NotFoundError("that grant has expired, or has been revoked already")
    await store.database.commit(*map(store.grants.revoke, permits))
    call.audit(f"revoked {permits[0].action} from {permits[0].creature}")
    return web.json_response({"revoked": len(permits)})


async def _pairings(call: ApiCall) -> list[Pairing]:
    """Leaves out the browser chat's pairings, which are shown on the members' page."""
    return [pairing for pairing in await call.services.people.pairings() if pairing.account != WEB]


async def _pairing(call: ApiCall, code: str) -> Pairing:
    for pairing in await _pairings(call):
        if pairing.code == code:
            return pairing
    raise NotFoundError("no one has that code, or it has expired. They can ask again")
