"""When a creature stays out of a conversation that it would otherwise answer in."""

from dataclasses import replace

from kt_adapters import Author
from kt_engine.store.database import Statement
from kt_engine.store.store import Store
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.routing import named_creature
from kt_gateway.db.attention import HelpCall, set_help_call

_CHANNEL_SECONDS = 3600  # in a channel, a call is over once those in it have been quiet so long


async def keep_quiet(inbound: InboundMessage, store: Store) -> Plan | None:
    """Ignores what is said to someone else, and what follows a call for help that was answered."""
    message, now = inbound.message, store.clock.now()
    if message.private or message.author.is_bot or inbound.continues or not inbound.is_said_aloud:
        return None
    if message.mentioned or named_creature(inbound.route, message.text):
        return None
    call = _call_concerning(inbound, now)
    # The first reply to a call answers it. A later one is meant for the creature.
    if call and not (call.answered and message.addressed and message.reply_to):
        account, place = inbound.account.name, inbound.conversation.place
        return Plan([set_help_call(account, place, replace(call, at=now, answered=True))])
    if message.for_others and not await _is_being_asked(inbound, store):
        return Plan()
    return None


def come_back(inbound: InboundMessage, now: float) -> list[Statement]:
    """Ends a call for help, if this admitted message is from one of the people in it."""
    if inbound.message.author.is_bot or not _call_concerning(inbound, now):
        return []
    return [set_help_call(inbound.account.name, inbound.conversation.place, None)]


def _call_concerning(inbound: InboundMessage, now: float) -> HelpCall | None:
    """An answered call concerns a whole thread. In a channel, other people may still ask."""
    if not inbound.known.help_call:
        return None
    call, author = HelpCall.from_json(inbound.known.help_call), inbound.message.author
    if not inbound.in_thread and now - call.at > _CHANNEL_SECONDS:
        return None
    if author.id == call.asker:
        return call if call.answered else None
    return call if _is_called(author, call) or (call.answered and inbound.in_thread) else None


def _is_called(author: Author, call: HelpCall) -> bool:
    return any(name.lower() in call.names for name in (author.id, author.username, *author.roles))


async def _is_being_asked(inbound: InboundMessage, store: Store) -> bool:
    """The answer to a question of the creature's may well begin with someone's name."""
    if inbound.known.turn_principal != inbound.person:
        return False
    return any(w.address == inbound.address and not w.action for w in await store.waits.open())
