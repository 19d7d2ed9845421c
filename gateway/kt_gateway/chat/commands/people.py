"""Commands about a person's identity and data: `/pair`, `/link` and `/erase`."""

from dataclasses import replace

from kt_engine.errors import ConflictError
from kt_engine.session.outputs import Choice, Output
from kt_engine.session.parties import Audience
from kt_engine.util.text import well_formed
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.chat.inbound.pairing import let_in
from kt_gateway.config.schema import WEB
from kt_gateway.core.notices import literal
from kt_gateway.core.services import Services
from kt_gateway.db import cursors
from kt_gateway.db.addresses import Origin, address_of, dm_address
from kt_gateway.db.erasures import Erasures
from kt_gateway.db.people import LINK_MINUTES, LinkOffer, new_code
from kt_gateway.maintenance.deletion import Eraser
from kt_gateway.maintenance.erasing import erasure_of

_BUTTON_SECONDS = 600  # a button stays in the chat for good, and one slip must not cost everything

_QUESTION = (
    "This deletes, for good, our private conversations{linked}, my notes about you, your files and"
    " all your schedules. Work in hand is stopped, and any service that you have connected is"
    " disconnected.\n\n"
    "What you said in groups and channels is theirs, and stays. So do the count of what you have"
    " spent, any backups that my operator has made, and the chat service's own copy of this chat."
    "\n\nTo go ahead, send `/erase yes`."
)
_BEGUN = "I am erasing it, and will tell you when that is done."


async def pair(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    # An owner is one account's. Only the operator, in the browser, speaks for them all.
    for_all = inbound.account.name == WEB and inbound.is_owner
    waiting = [
        pairing
        for pairing in await services.people.pairings()
        if pairing.expires_at and (for_all or pairing.account == inbound.account.name)
    ]
    if not argument and inbound.message.private:
        lines = [f"- `/pair {p.code}` for {literal(p.name)} (id {p.user})" for p in waiting]
        return inbound.answer("\n".join(lines) or "No one is waiting.")
    for pairing in waiting:
        if pairing.code == argument.strip("` ").upper():
            try:
                plan = let_in(pairing, services.people, services.config)
            except ConflictError as error:
                return inbound.answer(f"Not let in: {error}.")
            plan.posts += inbound.answer(f"{literal(pairing.name)} may now talk to me.").posts
            return plan
    return inbound.answer("No one is waiting with that code. Write `/pair CODE`.")


async def link(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    people, author = services.people, inbound.message.author
    code, *confirmation = well_formed(argument).replace("`", " ").upper().split() or [""]
    if not inbound.message.private:
        text = "Use `/link` in a direct message to me. A code that is shown here stops working."
        return inbound.answer(text, people.withdraw_link(code))
    if not code:
        own = LinkOffer(inbound.person, inbound.account.name, author.id, well_formed(author.name))
        return inbound.answer(
            f"Within {LINK_MINUTES} minutes, send me `/link {(code := new_code())}` from your other"
            " account. Show the code to no one: it opens your conversations and connections.",
            *people.offer_link(code, own),
        )
    offer = await people.link_offer(code)
    if offer is None:
        return inbound.answer("That code is wrong or has expired. `/link` gives a new one.")
    if offer.person == inbound.person:
        return inbound.answer("Send that from your other account. This one is you already.")
    if confirmation != ["YES"]:  # the code may have come from someone who wants to read along
        return inbound.answer(
            f"{literal(offer.name)} (id {offer.user} on {offer.account}) will be able to read your"
            " private conversations with me, and use the services that you connect."
            f" If that is you, send `/link {code} yes`.",
            choices=(Choice("That is me", f"/link {code} yes"),),
        )
    return _join(inbound, offer, services)


def _join(inbound: InboundMessage, offer: LinkOffer, services: Services) -> Plan:
    text = "The two accounts are now one person. `/sessions` lists the conversations of both."
    workspace, author = services.engine.host.workspace, inbound.message.author
    if (old := workspace(inbound.audience)).exists():
        (new := workspace(Audience("person", offer.person))).mkdir(exist_ok=True)
        old.rename(new / (folder := f"from-{inbound.account.name}-{new_code().lower()}"))
        text += f" This account's files are now in `{folder}`."
    plan = inbound.answer(text, *services.people.merge(inbound.person, offer.person))
    other = f"{literal(author.name)} (id {author.id} on {inbound.account.name})"
    told = Output(f"This account is now linked with {other}.")
    plan.posts.append((dm_address(offer.account, offer.user), told))
    return plan


async def erase(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    if not inbound.message.private:
        return inbound.answer("Use `/erase` in a direct message to me. It is for what is private.")
    now, users = services.store.clock.now(), await services.people.users_of(inbound.person)
    if not _confirms(argument, now):
        text = _QUESTION.format(linked=" on all your linked accounts" if len(users) > 1 else "")
        return inbound.answer(text, choices=(Choice("Erase it all", f"/erase yes {now:.0f}"),))
    await _begin(inbound, users, services)
    return Plan()


def _confirms(argument: str, now: float) -> bool:
    match argument.replace("`", " ").lower().split():
        case ["yes" | "confirm"]:
            return True
        case ["yes", asked_at] if asked_at.isdecimal():
            return abs(now - float(asked_at)) < _BUTTON_SECONDS
    return False


async def _begin(inbound: InboundMessage, users: list[str], services: Services) -> None:
    """Unlike other commands it commits by itself, since the chat's next message must wait until
    the old turns, notes and files are out of its way."""
    store, erasures, place = services.store, Erasures(services.store), inbound.conversation.place
    account = inbound.account.name
    if account == WEB:  # its threads are about to go
        place = replace(place, thread=None)
    users = users or [f"{account}:{inbound.message.author.id}"]
    erasure = await erasure_of(inbound.person, users, store, services.config)
    address = address_of(account, place)
    erasure = replace(erasure, address=address, ref=Origin(inbound.subject).ref)
    rows = await erasures.begin(erasure)
    rows.append(store.outbox.post(address, Output(_BEGUN, erasure.ref)))
    if cursor := inbound.message.cursor:
        rows.append(cursors.advance(account, cursor))
    if await store.inbox.accept(inbound.key, *rows):
        await Eraser.serving(services).clear(erasure)
