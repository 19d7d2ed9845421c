"""`/again`, which only the Retry button of a turn that gave up waiting for its model sends."""

import re
from dataclasses import replace

from kt_engine.session.events import MessageHeard, TurnStarted
from kt_engine.session.history import in_effect
from kt_engine.session.inputs import Message
from kt_engine.session.parties import SessionId
from kt_engine.store.log import NO_END
from kt_gateway.chat.inbound.message import InboundMessage, Invocation, Plan
from kt_gateway.core.services import Services


def retried_session(command: Invocation | None) -> SessionId | None:
    """A press replies to no message, so only this tells its side thread or its creature."""
    if not command or command.name != "again":
        return None
    return SessionId(command.argument.partition(" ")[0])


async def again(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    """Unlike `/retry`, it is for one particular turn, and its asker may use it in any room."""
    session, _, position = argument.partition(" ")
    if not inbound.known.session or session != inbound.known.session:
        return inbound.answer("That was in an earlier conversation. Please ask again.")
    start = int(position) if re.fullmatch(r"[0-9]{1,9}", position) else NO_END
    asked: dict[int, list[Message]] = {}
    heard: list[Message] = []
    for entry in in_effect(await services.store.log.read(inbound.known.session, start)):
        if isinstance(entry.event, TurnStarted):
            heard = asked[entry.position] = []
        elif isinstance(entry.event, MessageHeard):
            heard.append(entry.event.message)
    messages = asked.pop(start, [])
    pending = [p.input for p in await services.store.inbox.pending(inbound.known.session)]
    since = [message for turn in asked.values() for message in turn]
    if not messages or any(_is_same(messages[0], other) for other in [*since, *pending]):
        return inbound.answer("That has been asked again already.")
    if messages[0].sender.id != inbound.person:
        return inbound.answer("Only whoever asked can have it tried again.")
    # Nothing is taken back, since the model should know what its tools have done already.
    repeats = [replace(message, ref=inbound.ref, steers=True) for message in messages]
    return Plan(inputs=[(inbound.known.session, message) for message in repeats])


def _is_same(message: Message, other: object) -> bool:
    return isinstance(other, Message) and (other.text, other.signature) == (
        message.text,
        message.signature,
    )
