"""`/connections`, by which a person sees, makes and ends their own. Buttons say it too."""

from kt_engine.errors import ConflictError, NotFoundError
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.util.text import well_formed
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.connections.asking import link_by_dm, link_text
from kt_gateway.core.connections.connections import ConnectionHolder, Connections, servers_with_auth
from kt_gateway.core.notices import literal
from kt_gateway.core.services import Services

_USAGE = "`/connections connect NAME` connects one, and `/connections disconnect NAME` ends that."


async def connections(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    own, servers = services.connections, personal_servers(inbound, services)
    verb, name = [*well_formed(argument).replace("`", " ").split(), "", ""][:2]
    try:
        match verb.lower():
            case "" | "list":
                return inbound.answer(await _listing(own, inbound.person, list(servers)))
            case "connect" if name in servers:
                return _connect(inbound, own, servers[name])
            case "connect" if name:
                return inbound.answer(
                    f"I have no {literal(name)} to connect. `/connections` lists them."
                )
            case "disconnect" if name:
                rows = await own.disconnecting(inbound.person, name)
                return inbound.answer(f"I no longer have access to your {literal(name)}.", *rows)
            case "allow":
                rows = await own.deciding(inbound.sender, name, agreed=True)
                return inbound.answer("That is allowed there from now on.", *rows)
            case "deny":
                rows = await own.deciding(inbound.sender, name, agreed=False)
                return inbound.answer("I will go on without it.", *rows)
    except NotFoundError as error:
        text = f"You have not connected {literal(name)}." if verb.lower() == "disconnect" else ""
        return inbound.answer(text or f"{str(error).capitalize()}.")
    except ConflictError as error:
        return inbound.answer(f"I cannot connect {literal(name)}: {error}.")
    return inbound.answer(f"`/connections` lists the services that I can use as you. {_USAGE}")


def personal_servers(inbound: InboundMessage, services: Services) -> dict[str, ServerSettings]:
    creatures = [services.engine.creatures[name] for name in inbound.route.creature]
    return {s.name: s for s in servers_with_auth(creatures) if s.auth == "per_person"}


async def _listing(connections: Connections, person: str, servers: list[str]) -> str:
    states = dict.fromkeys(servers, "not connected")
    for each in await connections.listing(person):
        states[each.server] = "lapsed, so connect it again" if each.has_lapsed else "connected"
    if not states:
        return "There is no service here that I use as you."
    return "\n".join([*(f"- `{name}`: {state}" for name, state in states.items()), "", _USAGE])


def _connect(inbound: InboundMessage, connections: Connections, server: ServerSettings) -> Plan:
    author = inbound.sender
    holder = ConnectionHolder(
        inbound.person, inbound.account.name, inbound.subject.user, author.name
    )
    link, row = connections.offer(holder, server)
    if inbound.message.private:
        return inbound.answer(link_text(server.name, link), row)
    plan = inbound.answer("I am sending you the link in private.", row)
    plan.posts.append(link_by_dm(holder, server.name, link, inbound.address))
    return plan
