"""`/erase`."""

import secrets
from dataclasses import replace

from kt_engine.session.outputs import Choice, Output
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.config.schema import WEB
from kt_gateway.core.services import Services
from kt_gateway.db import cursors
from kt_gateway.db.addresses import Origin, address_of
from kt_gateway.db.erasures import Erasure, Erasures
from kt_gateway.maintenance.erasing import Eraser

_BUTTON_SECONDS = 600  # a button stays in the chat for good, and one slip must not cost everything

_QUESTION = (
    "This deletes, for good, our private conversations{linked}, my notes about you, your files and"
    " all your schedules. Work in hand is stopped.\n\n"
    "What you said in groups and channels is theirs, and stays. So do the count of what you have"
    " spent, any backups that my operator has made, and the chat service's own copy of this chat."
    "\n\nTo go ahead, send `/erase yes`."
)
_BEGUN = "I am erasing it, and will tell you when that is done."


async def erase(inbound: InboundMessage, argument: str, services: Services) -> Plan:
    if not inbound.message.private:
        return inbound.answer("Use `/erase` in a direct message to me. It is for what is private.")
    now, users = services.store.clock.now(), await services.people.users_of(inbound.person)
    if not _confirms(argument, now):
        text = _QUESTION.format(linked=" on all your linked accounts" * (len(users) > 1))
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
    erasure = Erasure(
        id=secrets.token_hex(8),
        person=inbound.person,
        former_ids=tuple(await services.people.former_ids(inbound.person)),
        users=tuple(users or [f"{account}:{inbound.message.author.id}"]),
        last_output=await store.outbox.last_id(),
        address=address_of(account, place),
        ref=Origin(inbound.subject).ref,
    )
    rows = await erasures.begin(erasure)
    rows.append(store.outbox.post(erasure.address, Output(_BEGUN, erasure.ref)))
    if cursor := inbound.message.cursor:
        rows.append(cursors.advance(account, cursor))
    if await store.inbox.accept(inbound.key, *rows):
        await Eraser(store, services.folder, services.runs).clear(erasure)
