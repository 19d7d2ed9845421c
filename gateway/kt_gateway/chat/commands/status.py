"""`/status` and `/usage`."""

from kt_engine.models.messages import Usage
from kt_engine.session.events import ModelAnswered
from kt_gateway.chat.inbound.message import Arrival, Plan
from kt_gateway.core.budgets.keys import TOTAL, Payer
from kt_gateway.core.budgets.wording import summary
from kt_gateway.core.services import Services


async def status(arrival: Arrival, argument: str, services: Services) -> Plan:
    known, store, engine = arrival.known, services.store, services.engine
    creature = engine.creatures[arrival.conversation.creature]
    chosen, usages = None, []
    if known.session:
        chosen = (await store.sessions.get(known.session)).model
        events = (entry.event for entry in await store.log.read(known.session))
        usages = [event.usage for event in events if isinstance(event, ModelAnswered)]
    name = chosen if chosen in services.model_names else str(creature.model)
    model = engine.models.settings.get(name or "")
    busy = known.busy or (known.session and await store.sessions.busy_family(known.session))
    state = "working" if busy else "paused" if known.paused else "idle"
    total = sum(usages, Usage())
    lines = [
        f"Creature: {creature.name}",
        f"Model: {name}" + (f" ({model.model or model.provider})" if model else ""),
        f"State: {state}" + (f", {known.queued} waiting" if known.queued else ""),
        f"Tokens: {total.total_tokens:,}" + (f" (${total.usd:.4f})" if total.usd else ""),
    ]
    if usages and model:
        window = engine.models.facts(name).window
        lines.append(f"Context: {usages[-1].total_tokens:,} of {window:,} tokens")
    if arrival.is_owner and arrival.message.private:
        lines += [f"{account.name}: {account.health}" for account in services.accounts.values()]
    return arrival.answer("\n".join(f"- {line}" for line in lines))


async def usage(arrival: Arrival, argument: str, services: Services) -> Plan:
    budgets, settings = services.budgets, services.settings.budgets
    payer = Payer(arrival.sender, arrival.address, arrival.origin)
    own, chat, _ = payer.purses
    capped = payer.capped(settings, services.accounts)
    labels = {own: "You"}
    if not arrival.message.private or chat in capped:
        labels[chat] = "This chat"
    if arrival.is_owner and arrival.message.private:
        labels[TOTAL] = "Everyone"
    lines = []
    for purse, spent in (await budgets.spending.of(list(labels), budgets.now.date())).items():
        caps = [] if purse == own and own not in capped else settings.caps(purse.scope)
        lines.append(f"- {labels[purse]}: {summary(spent, caps)}")
    return arrival.answer("\n".join(lines))
