"""The gates that decide whether a call may run. They go by the config as it is now."""

import hashlib
import json
from fnmatch import fnmatchcase

from kt_engine.session.events import Outcome, Proposal, ToolFinished, ToolWaiting
from kt_engine.session.inputs import Answer
from kt_engine.session.outputs import Output
from kt_engine.store.grants import Permit
from kt_engine.store.waits import Verdict
from kt_engine.turn.call import Call, finished


async def require_read_only(call: Call) -> ToolFinished | None:
    if call.creature.read_only and call.action.read_only is False:
        return _denied(call, "only tools that change nothing may run here")
    return None


async def require_approval(call: Call) -> ToolFinished | ToolWaiting | None:
    journal, creature, action = call.journal, call.creature, call.action.name
    rules = creature.require_approval
    gated = call.tool.always_asks or any(fnmatchcase(action, rule) for rule in rules)
    decided = journal.turn.steps[-1].verdicts.get(call.request.id)
    if creature.is_job or not (gated or decided):  # a job's one call passed here in its parent
        return None
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    proposal = Proposal(action, arguments, grantable=not call.tool.always_asks)
    permit = Permit(journal.session.audience, creature.family_name, action)
    if decided and decided[0] == proposal:
        return _follow(decided[1].answer, call, proposal, permit)
    if proposal.grantable and await journal.store.grants.holds(permit):
        return None
    return _ask(call, proposal)


def _ask(call: Call, proposal: Proposal) -> ToolFinished | ToolWaiting:
    journal, approvals = call.journal, call.host.approvals
    # A new proposal gets a new ticket, so that no old button can answer it.
    ticket = hashlib.sha256(f"{call.context.ticket} {proposal}".encode()).hexdigest()[:8]
    if (posts := approvals.ask(journal.turn, ticket, proposal)) is None:
        return _denied(call, "it needs approval, and there is no one to ask")
    wait = ToolWaiting(call.request.id, ticket, call.deadline(approvals.wait_seconds), proposal)
    journal.write(*journal.store.waits.add(journal.session.id, journal.turn, wait))
    for address, output in posts:
        journal.say(address, output)
    return wait


def _follow(
    answer: Answer | None, call: Call, proposal: Proposal, permit: Permit
) -> ToolFinished | None:
    journal, turn = call.journal, call.journal.turn
    if answer is None:
        if turn.address:
            notice = f"The request to run `{proposal.action}` has expired, so it did not run."
            journal.say(turn.address, Output(notice, turn.ref))
        return _denied(call, "no one approved it in time")
    if answer.text == Verdict.ALWAYS and proposal.grantable:
        seconds = call.host.approvals.grant_seconds
        journal.write(*journal.store.grants.give(permit, answer.sender, seconds))
    if answer.text in (Verdict.ONCE, Verdict.ALWAYS):
        return None
    reason = "" if answer.text == Verdict.DENY else f" ({answer.text})"
    return _denied(call, f"an approver denied it{reason}. Do not try to get round that")


def _denied(call: Call, why: str) -> ToolFinished:
    return finished(call.request, Outcome.DENIED, f"{call.action.name} was not run: {why}.")
