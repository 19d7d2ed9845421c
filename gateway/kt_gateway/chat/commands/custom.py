"""What a creature's own commands do. `registry` makes a `Command` of each."""

from kt_engine.session.inputs import Message
from kt_engine.store.database import Statement
from kt_engine.store.sessions import new_session_id
from kt_engine.util.text import title_of
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.services import Services


async def call(name: str, inbound: InboundMessage, argument: str, services: Services) -> Plan:
    """Has a function run in a session of its own, under the conversation's if there is one."""
    store, message, text = services.store, inbound.message, f"/{name} {argument}".strip()
    parent, host = inbound.known.session, services.engine.host.name
    rows: list[Statement] = []
    # In a room or a thread, to begin a session would be to join in from then on.
    if message.private and not message.place.thread:
        parent, rows = inbound.session(store, title_of(text))
    runner = services.engine.creatures[inbound.conversation.creature].command_runner
    session = new_session_id()
    rows.append(store.sessions.create(session, runner.name, host, inbound.audience, parent))
    return Plan(rows, [(session, Message(text, inbound.sender, inbound.address, inbound.ref))])


async def misused(name: str, inbound: InboundMessage, argument: str, services: Services) -> Plan:
    """A prompt command comes here only if its template failed. Otherwise it became a message."""
    return inbound.answer(f"I could not make sense of what follows `/{name}`. See `/help`.")
