"""Pairing: a stranger's DM gets a code, and an owner lets them in with it."""

import logging

from kt_adapters import Place
from kt_engine.errors import ConflictError
from kt_engine.session.outputs import Choice, Output
from kt_gateway.chat.inbound.message import InboundMessage, Plan
from kt_gateway.config.load import Config
from kt_gateway.config.who import AccessSubject
from kt_gateway.core.notices import literal, owner_addresses
from kt_gateway.db.addresses import address_of
from kt_gateway.db.people import PAIRING_HOURS, Pairing, People, new_code

log = logging.getLogger(__name__)

_MOST_WAITING = 50  # so that a flood of strangers is no flood for the owners


async def offer_pairing(inbound: InboundMessage, people: People) -> Plan:
    account, author = inbound.account, inbound.message.author
    waiting = [p for p in await people.pairings() if p.account == account.name and p.expires_at]
    if len(waiting) >= _MOST_WAITING or any(pairing.user == author.id for pairing in waiting):
        return Plan()
    code, chat = new_code(), inbound.conversation.place.chat
    log.info(
        "%s: user %s asks to talk. To let them: kt-gateway pair %s", account.name, author.id, code
    )
    rows = people.ask_to_pair(account.name, author.id, author.name, chat, code)
    if not account.adapter.limits.answers_strangers:
        return Plan([*rows])
    plan = inbound.answer(
        f"I do not know you yet. Give my owner the pairing code `{code}`, which is good for"
        f" {PAIRING_HOURS} hours. I ignore messages until you are let in, and will say when.",
        *rows,
    )
    request = Output(
        f"{literal(author.name)} (id {author.id}) asks to talk to me. To let them: `!pair {code}`",
        choices=(Choice("Let them in", f"/pair {code}"),),
    )
    plan.posts += [(address, request) for address in owner_addresses(account)]
    return plan


def let_in(pairing: Pairing, people: People, config: Config) -> Plan:
    if (policy := config.policies.get(pairing.account)) and _subject(pairing).matches(policy.block):
        raise ConflictError(
            f"user {pairing.user} is under `platforms.{pairing.account}.block`, and would still be"
            " ignored. Take them off that list first"
        )
    address = address_of(pairing.account, Place(pairing.chat))
    welcome = Output("You have been let in. What can I do for you?")
    return Plan([people.approve(pairing)], posts=[(address, welcome)] if pairing.expires_at else [])


async def unpair(pairing: Pairing, people: People, config: Config) -> str:
    """Ends a pairing, or a request for one, and says what that leaves them with."""
    await people.revoke(pairing)
    who, policy = f"{pairing.account}:{pairing.user}", config.policies.get(pairing.account)
    if policy and policy.allows(_subject(pairing), paired=False):
        return (
            f"{who} is not paired now, but can still talk, by `allow` or `owners`."
            f" To shut them out, add them to `platforms.{pairing.account}.block`."
        )
    return f"{who} is {'dismissed' if pairing.expires_at else 'no longer paired'}."


def _subject(pairing: Pairing) -> AccessSubject:
    return AccessSubject(pairing.user, (pairing.chat,), private=True)
