"""Turns an admitted message into a session's input."""

import json
from datetime import UTC, datetime

from kt_adapters import Quote
from kt_engine.session.inputs import Attachment, Message, Stop
from kt_engine.text import well_formed
from kt_gateway.config.who import roles_in
from kt_gateway.inbound.arrival import Arrival, Plan
from kt_gateway.services import Services

_LONGEST_QUOTE = 4000
_LONGEST_TITLE = 60


def title_of(text: str) -> str:
    words = well_formed(" ".join(text.split()))
    return words if len(words) <= _LONGEST_TITLE else words[: _LONGEST_TITLE - 1] + "…"


def hand_over(arrival: Arrival, services: Services) -> Plan:
    incoming, busy = arrival.message, arrival.route.busy
    root = None if arrival.known.session else incoming.thread_root
    quotes = [("This thread began with", root), ("In reply to", incoming.quote)]
    shown = [_quoted(lead, quote) for lead, quote in quotes if quote]
    files = [*(file for _, q in quotes if q for file in q.attachments), *incoming.attachments]
    message = Message(
        text="\n\n".join([*shown, incoming.text]).strip() or ("" if files else "(no text)"),
        sender=arrival.sender,
        address=arrival.address,
        ref=arrival.ref,
        heading=_heading(arrival, services),
        steers=busy == "steer",
        group=incoming.album,
        attachments=tuple(Attachment(f.name, f.mime, f.size, f.handle) for f in files),
    )
    session, rows = arrival.session(services.store, title_of(incoming.text))
    plan = Plan(rows)
    if busy == "interrupt" and arrival.known.busy and not arrival.continues_album:
        plan.inputs.append((session, Stop(arrival.person, notice="")))
    plan.inputs.append((session, message))
    return plan


def _heading(arrival: Arrival, services: Services) -> str:
    now = datetime.fromtimestamp(arrival.message.sent_at or services.store.clock.now(), UTC)
    local, author = now.astimezone(services.settings.timezone), arrival.message.author
    # Quoted, a name cannot close the bracket and pass for someone else's heading.
    name = json.dumps(author.name, ensure_ascii=False)
    heading = f"[{local:%a %Y-%m-%d %H:%M %Z}, {name}{' (a bot)' * author.is_bot}, id {author.id}]"
    form, roles = arrival.account.adapter.limits.role_ping, roles_in(arrival.route.may_ping)
    if form and roles and not arrival.known.session and not arrival.message.private:
        calls = " or ".join(form.format(role) for role in sorted(roles))
        heading += f"\n[To call people in to help here, write {calls}]"
    return heading


def _quoted(lead: str, quote: Quote) -> str:
    lines = quote.text[:_LONGEST_QUOTE].splitlines() or ["(no text)"]
    author = json.dumps(quote.author, ensure_ascii=False)
    return "\n".join([f"{lead} this, by {author}:", *(f"> {line}" for line in lines)])
