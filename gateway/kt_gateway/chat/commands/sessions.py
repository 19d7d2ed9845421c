"""Commands that choose or inspect a session, such as `/new`, `/model`, `/status` and `/search`."""

from datetime import tzinfo

from kt_engine.config.hints import nearest
from kt_engine.models.messages import Usage
from kt_engine.session.events import Compacted, ModelAnswered, Rewound
from kt_engine.session.inputs import Stop
from kt_engine.session.outputs import Choice
from kt_engine.store.database import Statement
from kt_engine.store.search.hits import Hit
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search as search_log
from kt_engine.store.waits import RESUME
from kt_engine.util.clock import local_time
from kt_gateway.chat.commands.turns import BUSY
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.config.schema import WEB
from kt_gateway.core.budgets.budgets import TOTAL, Payer
from kt_gateway.core.budgets.wording import summary
from kt_gateway.core.notices import literal
from kt_gateway.core.services import Services

_LISTED = 10
_SHORT_ID = 6
_HITS = 5


async def new(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    unused = " Send your message again by itself." if argument else ""
    unbind = services.conversations.bind(inbound.conversation, None)
    return _leaving(_switched(inbound, f"This is a new conversation.{unused}", unbind), inbound)


def _switched(inbound: InboundMessage, text: str, bind: Statement) -> Plan:
    """The browser chat's own controls need no answer, since the page shows the change."""
    is_shown = inbound.account.name == WEB and not inbound.message.visible
    return Plan([bind]) if is_shown else inbound.answer(text, bind)


def _leaving(plan: Plan, inbound: InboundMessage) -> Plan:
    """Nothing goes on in a session that its conversation has left."""
    if session := inbound.known.session:
        plan.stops.append((session, Stop()))
    return plan


async def listing(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    past = await services.conversations.past(inbound.conversation, inbound.audience)
    if not past:
        return inbound.answer("There are no conversations yet.")
    lines, zone = [], inbound.zone(services.settings)
    for session in past[:_LISTED]:
        at = local_time(session.updated_at, zone)
        id, title = session.id[:_SHORT_ID], literal(session.title or "(untitled)")
        this = " (this one)" if session.id == inbound.known.session else ""
        lines.append(f"- `{id}` {at:%d %b %H:%M} on {session.account}: {title}{this}")
    return inbound.answer("\n".join([*lines, "", "`/resume ID` goes back to one."]))


async def resume(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    """Goes back to an earlier session. With no id, that is the latest other one."""
    if inbound.known.busy and argument != inbound.known.session:
        return inbound.answer(BUSY)
    past = await services.conversations.past(inbound.conversation, inbound.audience)
    wanted = argument.strip("` ").lower()
    found = [
        s for s in past if s.id.startswith(wanted) and (wanted or s.id != inbound.known.session)
    ]
    if not found or (wanted and len(found) > 1):
        return inbound.answer("I found no such conversation. `/sessions` lists them.")
    bind = services.conversations.bind(inbound.conversation, found[0].id)
    plan = _switched(inbound, f"We are back in {literal(found[0].title or '(untitled)')}.", bind)
    return plan if found[0].id == inbound.known.session else _leaving(plan, inbound)


async def model(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    names = services.model_names
    if not argument:
        choices = [Choice(name, f"/model {name}") for name in names if len(name.encode()) < 50]
        text = f"`/model NAME` chooses one of: {', '.join(map(literal, names))}."
        return inbound.answer(text, choices=tuple(choices[:5]))
    if argument not in names:
        return inbound.answer(f"There is no model {literal(argument)}. {nearest(argument, names)}")
    if inbound.opens_threads and not (inbound.message.place.thread or inbound.known.session):
        return inbound.answer("Each thread here has its own model. Write `!model` in the thread.")
    session, rows = inbound.session(services.store)
    choose = services.store.sessions.choose_model(session, argument)
    plan = inbound.answer(f"This conversation now uses {literal(argument)}.", *rows, choose)
    if inbound.known.busy:  # Its turn may be waiting for the old model.
        plan.inputs.append((session, RESUME))
    return plan


async def status(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    known, store, engine = inbound.known, services.store, services.engine
    creature = engine.creatures[inbound.conversation.creature]
    chosen, latest, total = None, None, Usage()
    if known.session:
        chosen = (await store.sessions.get(known.session)).model
        total = await store.listing.usage(known.session)
        events = (entry.event for entry in reversed(await store.log.recent(known.session)))
        # After a summary or an undo, the context's size is not known until the next answer.
        latest = next(
            (e for e in events if isinstance(e, ModelAnswered | Compacted | Rewound)), None
        )
    name = chosen if chosen in services.model_names else str(creature.model)
    model = engine.models.settings.get(name or "")
    busy = known.busy or (known.session and await store.sessions.busy_family(known.session))
    state = "working" if busy else "paused" if known.paused else "idle"
    lines = [
        f"Creature: {creature.name}",
        f"Model: {name}" + (f" ({model.model or model.provider})" if model else ""),
        f"State: {state}" + (f", {known.queued} waiting" if known.queued else ""),
        f"Tokens: {total.total_tokens:,}" + (f" (${total.usd:.4f})" if total.usd else ""),
    ]
    if isinstance(latest, ModelAnswered) and model:
        window = engine.models.facts(name).window
        lines.append(f"Context: {latest.usage.total_tokens:,} of {window:,} tokens")
    if inbound.is_owner and inbound.message.private:
        lines += [f"{account.name}: {account.health}" for account in services.accounts.values()]
    return inbound.answer("\n".join(f"- {line}" for line in lines))


async def usage(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    budgets, settings = services.budgets, services.settings.budgets
    payer = Payer(inbound.sender, inbound.address, inbound.origin)
    own, chat, _ = payer.budget_keys
    capped = payer.capped(settings, services.accounts)
    labels = {own: "You"}
    if not inbound.message.private or chat in capped:
        labels[chat] = "This chat"
    if inbound.is_owner and inbound.message.private:
        labels[TOTAL] = "Everyone"
    lines = []
    for budget_key, spent in (await budgets.spending.of(list(labels), budgets.now.date())).items():
        caps = [] if budget_key == own and own not in capped else settings.caps(budget_key.scope)
        lines.append(f"- {labels[budget_key]}: {summary(spent, caps)}")
    return inbound.answer("\n".join(lines))


async def search(inbound: InboundMessage, query: str, services: Services) -> Plan:
    if not query.strip():
        return inbound.answer('Write `/search` and some words, or a "phrase in quotes".')
    creature = services.engine.creatures[inbound.conversation.creature]
    scope = SearchScope.of_conversation(
        creature.memory.readable_by(inbound.audience), creature.name, inbound.known.session
    )
    hits = await search_log(services.store, query, scope, _HITS)
    entries = [_entry(hit, inbound, inbound.zone(services.settings)) for hit in hits]
    return inbound.answer("\n\n".join(entries) or "I found nothing.")


def _entry(hit: Hit, inbound: InboundMessage, zone: tzinfo | None) -> str:
    at = local_time(hit.at, zone)
    where = f"in `{hit.session[:_SHORT_ID]}`"
    if hit.session == inbound.known.session:
        where = "in this conversation"
    elif hit.audience != inbound.audience:
        where = "shared from elsewhere"
    lines = [f"**{at:%d %b %Y %H:%M}**, {where}"]
    if hit.before:
        lines.append(f"- before: {literal(f'{hit.before.who}: {hit.before.text}')}")
    lines.append(f"- **found:** {literal(f'{hit.who}: {hit.text}')}")
    if hit.after:
        lines.append(f"- after: {literal(f'{hit.after.who}: {hit.after.text}')}")
    return "\n".join(lines)
