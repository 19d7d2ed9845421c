"""Where and how approval is asked for."""

import json
import re
from collections.abc import Mapping

from kt_engine.session.events import Proposal
from kt_engine.session.outputs import Choice, Output
from kt_engine.session.parties import Address
from kt_engine.session.turn import Turn
from kt_engine.util.text import escaped, redact
from kt_gateway.config.who import users_in
from kt_gateway.core.account import Account
from kt_gateway.core.notices import literal
from kt_gateway.db.addresses import Origin, describe, dm_address


def ask_approval(
    accounts: Mapping[str, Account], turn: Turn, ticket: str, proposal: Proposal
) -> list[tuple[Address, Output]] | None:
    """Asks in the turn's own chat if an approver can see that, or else in the approvers' DMs."""
    account = accounts.get(turn.address.outlet) if turn.address else None
    origin = Origin.from_ref(turn.ref)
    if origin and origin.unasked:  # the room must not be held up for what no one asked for
        return None
    if turn.address and account and (approvers := account.policy.who_approves):
        if not (origin and origin.standing.private) or origin.standing.matches(approvers):
            return [(turn.address, _request(account, "", turn.ref, ticket, proposal))]
        candidates = [account]
    else:
        candidates = [] if turn.address else list(accounts.values())
    asker = literal(turn.principal.name)
    about = f" for {asker} in {describe(turn.address)}" if turn.address else f" for {asker}"
    posts = [
        (dm_address(candidate.name, user), _request(candidate, about, "", ticket, proposal))
        for candidate in candidates
        for user in users_in(candidate.policy.who_approves)
    ]
    if posts and turn.address:
        notice = f"I need approval to run {literal(proposal.action)}, and have asked for it."
        posts.append((turn.address, Output(notice, turn.ref)))
    return posts or None


def _request(account: Account, about: str, ref: str, ticket: str, proposal: Proposal) -> Output:
    mark = account.adapter.limits.command_mark
    always = [Choice("Always here", f"/approve {ticket} always")] if proposal.grantable else []
    choices = (
        Choice("Allow once", f"/approve {ticket}"),
        *always,
        Choice("Deny", f"/deny {ticket}"),
    )
    parts = [
        f"May I run {literal(proposal.action)}{about}?",
        *(shown_argument(name, value) for name, value in json.loads(proposal.arguments).items()),
        " or ".join(f"`{mark}{choice.command.removeprefix('/')}`" for choice in choices),
    ]
    return Output(redact("\n\n".join(parts)), ref, choices=choices, verbatim=True)


def shown_argument(name: str, value: object) -> str:
    """Shows an argument in a code fence that it cannot close, with invisible text escaped."""
    text = (
        value if isinstance(value, str) and value.strip() else json.dumps(value, ensure_ascii=False)
    )
    text = escaped(text, keep="\n\t")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{literal(ascii(name)[1:-1])}:\n{fence}\n{text}\n{fence}"
