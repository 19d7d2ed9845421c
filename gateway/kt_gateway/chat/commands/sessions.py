"""`/new`, `/sessions`, `/resume` and `/model`."""

from datetime import UTC, datetime

from kt_engine.config.hints import nearest
from kt_engine.session.inputs import Stop
from kt_engine.session.outputs import Choice
from kt_gateway.chat.commands.turns import BUSY
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.notices import literal
from kt_gateway.core.services import Services

_LISTED = 10
_SHORT_ID = 6


async def new(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    unused = " Send your message again by itself." if argument else ""
    unbind = services.conversations.bind(inbound.conversation, None)
    plan = inbound.answer(f"This is a new conversation.{unused}", unbind)
    return _leaving(plan, inbound)


def _leaving(plan: Plan, inbound: InboundMessage) -> Plan:
    """Nothing goes on in a session that its conversation has left."""
    if session := inbound.known.session:
        plan.stops.append((session, Stop()))
    return plan


async def listing(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    past = await services.conversations.past(inbound.conversation, inbound.audience)
    if not past:
        return inbound.answer("There are no conversations yet.")
    lines = []
    for session in past[:_LISTED]:
        at = datetime.fromtimestamp(session.updated_at, UTC).astimezone(
            inbound.zone(services.settings)
        )
        title = literal(session.title or "(untitled)")
        this = " (this one)" if session.id == inbound.known.session else ""
        lines.append(
            f"- `{session.id[:_SHORT_ID]}` {at:%d %b %H:%M} on {session.account}: {title}{this}"
        )
    return inbound.answer("\n".join([*lines, "", "`/resume ID` goes back to one."]))


async def resume(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    """With no id, the latest other one."""
    if inbound.known.busy:
        return inbound.answer(BUSY)
    past = await services.conversations.past(inbound.conversation, inbound.audience)
    wanted = argument.strip("` ").lower()
    found = [
        s for s in past if s.id.startswith(wanted) and (wanted or s.id != inbound.known.session)
    ]
    if not found or (wanted and len(found) > 1):
        return inbound.answer("I found no such conversation. `/sessions` lists them.")
    bind = services.conversations.bind(inbound.conversation, found[0].id)
    plan = inbound.answer(f"We are back in {literal(found[0].title or '(untitled)')}.", bind)
    return plan if found[0].id == inbound.known.session else _leaving(plan, inbound)


async def model(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    names = services.model_names
    if not argument:
        choices = [Choice(name, f"/model {name}") for name in names if len(name.encode()) < 50]
        text = f"`/model NAME` chooses one of: {', '.join(map(literal, names))}."
        return inbound.answer(text, choices=tuple(choices[:5]))
    if argument not in names:
        return inbound.answer(f"There is no model {literal(argument)}. {nearest(argument, names)}")
    session, rows = inbound.session(services.store)
    choose = services.store.sessions.choose_model(session, argument)
    return inbound.answer(f"This conversation now uses {literal(argument)}.", *rows, choose)
