"""The page of connections to MCP servers. A member sees their own, and the operator everyone's."""

from aiohttp import web

from kt_engine.errors import NotFoundError
from kt_engine.tools.mcp.settings import ServerSettings
from kt_gateway.config.schema import WEB
from kt_gateway.core.connections.connections import ConnectionHolder, servers_with_auth
from kt_gateway.db.people import Directory
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.questions import creatures_of
from kt_gateway.web.studio.page import PageContent


async def show(call: ApiCall) -> PageContent:
    services, audience = call.services, call.caller.audience
    made = await services.connections.listing(audience.id if audience else None)
    by_key = {(each.owner, each.server): each for each in made}
    own = [
        (server, by_key.pop(((await _holder(call, server)).owner, server.name), None))
        for server in _servers(call)
    ]
    owners = sorted({owner for owner, _ in by_key})
    return PageContent(
        "connections.html",
        own=own,
        others=list(by_key.values()),
        names=await Directory(services.store.database).names(owners) if owners else {},
        users={owner: await services.people.users_of(owner) for owner in owners},
    )


async def connect(call: ApiCall, server: str) -> web.Response:
    if not (settings := next((s for s in _servers(call) if s.name == server), None)):
        raise NotFoundError("there is no such server for you to connect")
    link, row = call.services.connections.offer(await _holder(call, settings), settings)
    await call.services.store.database.commit(row)
    return web.json_response({"location": link})


async def disconnect(call: ApiCall, server: str, owner: str) -> web.Response:
    if call.caller.audience and call.caller.audience.id != owner:
        raise NotFoundError("there is no such connection of yours")
    rows = await call.services.connections.disconnecting(owner, server)
    await call.services.store.database.commit(*rows)
    return web.json_response({"connected": False})


def _servers(call: ApiCall) -> list[ServerSettings]:
    if call.caller.on_behalf_of:  # A front end's user is no person of ours.
        return []
    creatures = call.services.engine.creatures
    servers = servers_with_auth(
        creatures[name] for name in creatures_of(call.services, call.caller)
    )
    return [s for s in servers if call.caller.is_operator or s.auth == "per_person"]


async def _holder(call: ApiCall, server: ServerSettings) -> ConnectionHolder:
    if not (caller := call.caller).audience:
        return await call.services.connections.operator(server)
    return ConnectionHolder(caller.audience.id, WEB, caller.user, caller.name)
