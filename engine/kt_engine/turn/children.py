"""Child sessions: sub-agents and background jobs.

A child begins in the commit that records its parent's call, and reports in the commit that ends
its own turn. So no crash can lose or double either.
"""

import json
from dataclasses import replace

from kt_engine.models.messages import Usage
from kt_engine.session.events import Outcome, ToolFinished, ToolWaiting, TurnFinished
from kt_engine.session.inputs import Answer, Handoff, Message, Note, Summary
from kt_engine.session.outputs import Output
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Journal
from kt_engine.store.sessions import new_session_id
from kt_engine.tools.tool import Delegate
from kt_engine.turn.call import Call, finished

_MOST_HOPS = 8  # a job's result wakes a turn that starts a job, and so on
_MOST_JOBS = 8
_JOB_STEPS = 2  # one to make its call and one to pass the result on. Neither calls a model
_LONGEST_SUMMARY = 2000
_NO_STEPS = "There are no steps left for a sub-agent. Answer with what you have."


def delegate(call: Call, task: Delegate) -> ToolWaiting | ToolFinished:
    if (steps := _share(call)) < 1:
        return finished(call.request, Outcome.ERROR, _NO_STEPS)
    child = _spawn(call, task.creature, task.task, steps)
    deadline = call.deadline(task.seconds)
    return ToolWaiting(call.request.id, call.context.ticket, deadline, child=child)


async def send_to_background(call: Call) -> ToolFinished | None:
    if not call.background:
        return None
    journal = call.journal
    running = await journal.store.sessions.busy_children(journal.session.id)
    begun = journal.turn.steps[-1].jobs
    if journal.turn.hops >= _MOST_HOPS or len(begun | {job.id for job in running}) >= _MOST_JOBS:
        return finished(call.request, Outcome.ERROR, "Too many background jobs. Report back first.")
    steps = _share(call) // 2 if call.tool.delegates else 0  # the parent goes on with the rest
    order = json.dumps({"name": call.tool.name, "arguments": call.arguments})
    journal.write(journal.store.inbox.unless_stopped(journal.session.id, journal.inbox))
    job = _spawn(call, call.creature.job_name, order, steps + _JOB_STEPS)
    begun.add(job)
    text = f"Started as job {job}. Its result will come as a message, so do not wait for it."
    return replace(finished(call.request, Outcome.OK, text, steps), job=job)


def report_to_parent(journal: Journal, end: TurnFinished) -> None:
    turn = journal.turn
    if not (handoff := turn.handoff):
        return
    said = next((step.text for step in turn.steps[::-1] if step.text), "")
    text = said
    if end.status != "done":
        last_words = f" Its last words: {end.partial or said}" if end.partial or said else ""
        text = f"It {end.status} before it had finished. {end.notice}{last_words}".strip()
    done, sender = end.status == "done", turn.principal
    if handoff.kind == "call":
        answer = Answer(handoff.ticket, text, sender, not done, turn.steps_spent)
        journal.send(handoff.parent, answer)
    elif handoff.kind == "job" and end.status != "stopped":
        message = Message(text, sender, turn.address, turn.ref, handoff.heading, hops=turn.hops + 1)
        journal.send(handoff.parent, message)
    elif handoff.kind == "summary":
        usage = sum((step.usage for step in turn.steps), Usage())
        ceilings, child = journal.history.transcript.ceilings, journal.session.id
        truncated, refusal = done and bool(end.notice), end.notice if end.refused else None
        written = said if done else ""
        summary = Summary(child, written, usage, end.error, ceilings, truncated, refusal)
        journal.send(handoff.parent, summary)
    elif handoff.kind == "merge":
        if done:
            journal.send(handoff.parent, Note(text[:_LONGEST_SUMMARY], handoff.heading))
        if turn.address:
            told = f"Merged:\n\n{text}" if done else f"Nothing was merged. {end.notice}"
            journal.say(turn.address, Output(told, turn.ref))


def _share(call: Call) -> int:
    """The pool is divided among a step's sub-agents, less one step for the parent's answer."""
    turn, tools = call.journal.turn, call.creature.tools
    names = (made.name for made in turn.steps[-1].message.calls)
    siblings = sum(name in tools and tools[name].delegates for name in names)
    return max(turn.steps_left(call.creature.max_steps) - 1, 0) // max(siblings, 1)


def _spawn(call: Call, creature: str | None, task: str, steps: int) -> SessionId:
    journal, turn, parent = call.journal, call.journal.turn, call.journal.session
    child, sessions = new_session_id(), journal.store.sessions
    if creature:
        journal.write(sessions.create(child, creature, parent.host, parent.audience, parent.id))
        if _shares_model(call):
            journal.write(sessions.choose_model(child, parent.model))
    else:
        journal.write(*sessions.fork(child, parent.id))
    handoff = Handoff(parent.id, call.context.ticket, steps)
    if call.background:
        heading = f"[Background job {child} has ended. This is its output:]"
        handoff = replace(handoff, kind="job", heading=heading)
    message = Message(task, turn.principal, turn.address, turn.ref, handoff=handoff, hops=turn.hops)
    journal.send(child, message)
    return child


def _shares_model(call: Call) -> bool:
    """Whether it calls a sub-agent that follows `/model`. A job passes on what it was given."""
    own = call.creature
    called = (each for each in own.subagents if each.name.endswith(f"/{call.tool.name}"))
    return own.is_job or any(each.model == own.model for each in called)
