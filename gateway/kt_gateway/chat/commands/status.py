"""`/status` and `/usage`."""

from kt_engine.models.messages import Usage
from kt_engine.session.events import ModelAnswered
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.budgets.keys import TOTAL, Payer
from kt_gateway.core.budgets.wording import summary
from kt_gateway.core.services import Services


async def status(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    known, store, engine = inbound.known, services.store, services.engine
    creature = engine.creatures[inbound.conversation.creature]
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
