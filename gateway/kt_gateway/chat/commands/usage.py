"""`/usage`."""

from kt_gateway.chat.inbound.message import Arrival, Plan
from kt_gateway.core.budgets.keys import TOTAL, Payer
from kt_gateway.core.budgets.wording import summary
from kt_gateway.core.services import Services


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
