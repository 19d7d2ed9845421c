"""`/search`. It reaches what the creature's own search would, from the same place."""

from datetime import UTC, datetime

from kt_engine.store.search.hits import Hit
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search as search_log
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.core.notices import literal
from kt_gateway.core.services import Services

_LISTED = 5
_SHORT_ID = 6


async def search(inbound: InboundMessage, query: str, services: Services) -> Plan:
    if not query.strip():
        return inbound.answer('Write `/search` and some words, or a "phrase in quotes".')
    creature = services.engine.creatures[inbound.conversation.creature]
    scope = SearchScope.of_conversation(
        creature.memory.readable_by(inbound.audience), creature.name, inbound.known.session
    )
    hits = await search_log(services.store, query, scope, _LISTED)
    entries = [_entry(hit, inbound, services) for hit in hits] or ["I found nothing."]
    return inbound.answer("\n\n".join(entries))


def _entry(hit: Hit, inbound: InboundMessage, services: Services) -> str:
    at = datetime.fromtimestamp(hit.at, UTC).astimezone(services.settings.timezone)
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
