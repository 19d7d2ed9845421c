"""`/approve`, `/deny`, `/grants` and `/answer`. Buttons say these too."""

import re
from datetime import UTC, datetime

from kt_engine.errors import ConflictError
from kt_engine.store.waits import Verdict, WaitingCall, Waits, denial
from kt_engine.util.text import well_formed
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.config.schema import WEB
from kt_gateway.core.notices import literal
from kt_gateway.core.services import Services
from kt_gateway.db.posts import Posts
from kt_gateway.members.audit import AuditLog, verdict_on

_NOT_AN_APPROVER = "Only an approver can answer that."
_NOT_OPEN = "That is no longer waiting for an answer."


async def approve(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    words = argument.replace("`", " ").lower().split()[:2]  # Any more are a remark.
    verdict = Verdict.ALWAYS if "always" in words else Verdict.ONCE
    ticket = next((word for word in words if word not in ("always", "once")), "")
    return await _decide(inbound, ticket, verdict, services)


async def deny(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    ticket, _, reason = argument.replace("`", "").partition(" ")
    if not re.fullmatch(r"[0-9a-fA-F]{8}", ticket):
        ticket, reason = "", argument
    return await _decide(inbound, ticket.lower(), denial(reason), services)


async def _decide(inbound: InboundMessage, ticket: str, verdict: str, services: Services) -> Plan:
    if not inbound.is_approver:
        return inbound.answer(_NOT_AN_APPROVER)
    waits = [w for w in await services.store.waits.open() if w.action and _reaches(inbound, w)]
    # Without a ticket, only what was asked in this very place can be meant.
    run = await Posts(services.store).opener_of(inbound.account.name, inbound.conversation.place)
    here = [w for w in waits if w.address == inbound.address or (run and w.session == run[0])]
    found = [w for w in waits if w.ticket == ticket] if ticket else here
    if len(found) > 1 or (waits and not found and not ticket and inbound.message.private):
        found = found or waits
        return inbound.answer(f"Say which: {', '.join(f'`{w.ticket}` {w.action}' for w in found)}")
    if not found:
        return inbound.answer(await _too_late(inbound, ticket, services.store.waits))
    wait, action = found[0], literal(found[0].action or "")
    try:
        rows = services.store.waits.answering(wait, verdict, inbound.sender)
    except ConflictError:
        return inbound.answer(
            f"{action} has no sandbox here, so it is allowed only once each time."
        )
    outcome = await verdict_on(wait, verdict, services.people)
    rows += AuditLog(services.store).writing(
        inbound.message.author.id, inbound.account.name, f"decide {wait.ticket} in a chat", outcome
    )
    days = services.settings.approvals.grant_days
    outcomes: dict[str, str] = {
        Verdict.ONCE: "allowed once",
        Verdict.ALWAYS: f"allowed there for {days:g} days",
    }
    by = literal(inbound.message.author.name)
    return inbound.answer(f"{action} was {outcomes.get(verdict, 'denied')} by {by}.", *rows)


async def _too_late(inbound: InboundMessage, ticket: str, waits: Waits) -> str:
    late = await waits.find(well_formed(ticket))
    if not (late and late.action and late.answer and _reaches(inbound, late)):
        return _NOT_OPEN if ticket else "Nothing here waits for approval."
    by = literal(late.answered_by or "")
    return f"{_NOT_OPEN} {literal(late.action)} was {late.decision} by {by}."


async def answer(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    ticket, _, choice = argument.partition(" ")
    wait = await services.store.waits.find(well_formed(ticket))
    if not wait or wait.action or wait.answer or not choice:
        return inbound.answer(_NOT_OPEN)
    if wait.principal != inbound.person:
        return inbound.answer("That question is for someone else.")
    return Plan(services.store.waits.answering(wait, choice, inbound.sender))


async def grants(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    if not inbound.is_approver:
        return inbound.answer(_NOT_AN_APPROVER)
    store = services.store
    # In private, an approver also sees what they have allowed elsewhere: in someone's DM, say.
    own = inbound.person if inbound.message.private else None
    here = [
        grant
        for grant in await store.grants.in_force()
        if grant.permit.audience == inbound.audience or grant.granted_by == own
    ]
    verb, _, which = argument.replace("`", "").partition(" ")
    if verb.lower() == "revoke":
        chosen = [g.permit for g in here if which in (g.permit.action, "all")]
        revoked = ", ".join(literal(permit.action) for permit in chosen) or "nothing"
        return inbound.answer(f"I have revoked {revoked}.", *map(store.grants.revoke, chosen))
    lines = [
        f"- {literal(g.permit.action)} until {datetime.fromtimestamp(g.expires_at, UTC):%d %b %Y}"
        + (" (elsewhere)" if g.permit.audience != inbound.audience else "")
        for g in here
    ]
    how = "\n\n`/grants revoke NAME` ends one, and `/grants revoke all` ends them all."
    return inbound.answer("\n".join(lines) + how if lines else "Nothing is always allowed here.")


def _reaches(inbound: InboundMessage, wait: WaitingCall) -> bool:
    """An approver is one account's. Only the operator, in the browser, speaks for them all."""
    return wait.address is None or inbound.account.name in (wait.address.outlet, WEB)
