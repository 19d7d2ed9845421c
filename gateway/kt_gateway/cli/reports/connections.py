"""What the commands for connections to MCP servers do and print."""

from dataclasses import asdict

from kt_engine.config.hints import nearest
from kt_engine.errors import NotFoundError
from kt_engine.models.catalog import Models
from kt_engine.store.store import Store
from kt_gateway.app.creatures import load_creatures
from kt_gateway.cli.common import Report
from kt_gateway.config.load import Config
from kt_gateway.core.connections.connections import LINK_MINUTES, SHARED, Connections
from kt_gateway.core.connections.revoking import revoke_retired
from kt_gateway.db.people import People
from kt_gateway.db.storage import server_of
from kt_gateway.members.audit import AuditLog


async def listing(config: Config, store: Store) -> Report:
    lines, data = [], []
    for each in await Connections(store, config, tuple).listing():
        users = await People(store).users_of(each.owner)
        whose = "shared" if each.owner == SHARED else f"{each.owner} {', '.join(users)}".strip()
        lines.append(f"{each.server}: {whose}{' (lapsed)' if each.has_lapsed else ''}")
        data.append(asdict(each) | {"users": users})
    none = "There are none. `kt-gateway connections connect SERVER` makes one."
    return Report(lines or [none], data)


async def connect(server: str, config: Config, store: Store) -> Report:
    connections = _with_servers(config, store)
    servers = {settings.name: settings for settings in connections.servers}
    if server not in servers:
        raise NotFoundError(f"no MCP server {server[:40]!r} has `auth`. {nearest(server, servers)}")
    holder = await connections.operator(servers[server])
    link, row = connections.offer(holder, servers[server])
    await store.database.commit(row)
    await AuditLog(store).write_command(f"make a link to connect {server}")
    whom = "everyone" if holder.owner == SHARED else "you, in Studio's chat and in `kt run`"
    lines = [link, f"Open that within {LINK_MINUTES} minutes. It connects {server} for {whom}."]
    if not await server_of(config, store):
        lines.append("The gateway serves that page, so start it first: `kt-gateway serve`.")
    return Report(lines, {"link": link})


async def disconnect(server: str, person: str | None, config: Config, store: Store) -> Report:
    connections = _with_servers(config, store)
    is_shared = any(each.server == server for each in await connections.listing(SHARED))
    owner = person or (SHARED if is_shared else (await connections.operator()).owner)
    await store.database.commit(*await connections.disconnecting(owner, server))
    await AuditLog(store).write_command(f"disconnect {server} for {owner}")
    await revoke_retired(store, connections)
    if any(entry.key.owner == owner for entry in await connections.vault.retired()):
        return Report(["It is disconnected. Revoking it failed, and the gateway will try again."])
    return Report(["It is disconnected."])


def _with_servers(config: Config, store: Store) -> Connections:
    return Connections(store, config, load_creatures(config, Models(config.models)).values)
