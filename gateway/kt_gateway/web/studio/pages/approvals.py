"""What waits for the operator: tool calls and strangers. And what they have allowed for good."""

from aiohttp import web

from kt_engine.errors import NotFoundError
from kt_gateway.chat.inbound.pairing import let_in
from kt_gateway.config.schema import WEB
from kt_gateway.db.directory import Directory
from kt_gateway.db.people import Pairing
from kt_gateway.web.api.approvals import list_approvals
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.studio.page import PageContent, Query


async def show(call: ApiCall, query: Query) -> PageContent:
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
    services = call.services
    await services.store.database.commit(services.people.revoke(await _pairing(call, code)))
    return web.json_response({"paired": False})


async def revoke_grant(call: ApiCall, grant: str) -> web.Response:
    store = call.services.store
    permits = [each.permit for each in await store.grants.in_force() if each.permit.id == grant]
    if not permits:
        raise NotFoundError("that grant has expired, or has been revoked already")
    await store.database.commit(*map(store.grants.revoke, permits))
    return web.json_response({"revoked": len(permits)})


async def _pairings(call: ApiCall) -> list[Pairing]:
    """Those of the browser chat are the members, who have a page of their own."""
    return [pairing for pairing in await call.services.people.pairings() if pairing.account != WEB]


async def _pairing(call: ApiCall, code: str) -> Pairing:
    for pairing in await _pairings(call):
        if pairing.code == code:
            return pairing
    raise NotFoundError("no one has that code, or it has expired. They can ask again")
