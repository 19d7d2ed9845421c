"""A tool call on its way through the gates, and how it begins and ends a wait."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any

from pydantic import JsonValue

from kt_engine.creature.creature import Creature
from kt_engine.models.messages import CallId, ToolCall
from kt_engine.session.events import (
    LogEntry,
    Outcome,
    ToolFinished,
    ToolWaiting,
    TurnSuspended,
    WaitEnded,
)
from kt_engine.session.inputs import Answer, Stop
from kt_engine.session.outputs import Output
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Journal
from kt_engine.tools.tool import Action, Tool, ToolContext, Wait
from kt_engine.turn.host import Host
from kt_engine.turn.intake import own_messages
from kt_engine.util.text import redact

_WINDING_UP = 60


@dataclass(frozen=True, slots=True)
class Call:
    journal: Journal
    creature: Creature
    host: Host
    request: ToolCall
    """As the model made it. Plugins may since have changed the tool and the arguments."""
    tool: Tool
    arguments: dict[str, JsonValue]
    background: bool
    action: Action
    context: ToolContext

    def deadline(self, seconds: float) -> float:
        return self.journal.store.clock.now() + seconds


def finished(call: ToolCall, outcome: Outcome, text: str, steps: int = 0) -> ToolFinished:
    return ToolFinished(call.id, call.name, outcome, redact(text), steps=steps)


def begin_wait(journal: Journal, call: CallId, ticket: str, wait: Wait) -> ToolWaiting:
    turn, now = journal.turn, journal.store.clock.now()
    asked_at = now if wait.question else None
    event = ToolWaiting(call, ticket, now + wait.seconds, asked_at=asked_at, state=wait.state)
    journal.write(*journal.store.waits.add(journal.session.id, turn, event))
    if wait.question and turn.address:
        journal.say(turn.address, Output(wait.question, turn.ref, choices=wait.choices))
    return event


async def wait_in_place(
    journal: Journal, call: CallId, ticket: str, wait: Wait, work: asyncio.Future[Any]
) -> WaitEnded:
    """Waits while the call goes on running, for a tool whose `work` holds something open."""
    store, started = journal.store, journal.turn.steps[-1].running[call]
    journal.listeners.append(wakeup := asyncio.Event())
    work.add_done_callback(lambda _: wakeup.set())
    await journal.commit(event := begin_wait(journal, call, ticket, wait))
    try:
        while not (answer := _take_answer(journal, event)):
            if work.done() or (left := event.deadline - store.clock.now()) <= 0:
                break
            await store.clock.wait(wakeup, left)
            wakeup.clear()
            await journal.commit()  # This brings the journal's inbox up to date.
    finally:
        journal.write(store.waits.end(ticket))
    await journal.commit(ended := WaitEnded(call, answer, wait.state), started)
    return ended


async def end_waits(journal: Journal) -> None:
    for wait in list(journal.turn.steps[-1].waiting.values()):
        answer, now = _take_answer(journal, wait), journal.store.clock.now()
        if not answer and wait.deadline > now:
            continue
        if not answer and wait.child and (later := await _model_wait(journal, wait.child)) > now:
            journal.add(replace(wait, deadline=later + _WINDING_UP))  # the delay is not its fault
        elif not answer and wait.child:  # stopped, it still reports what it did and spent
            journal.send(wait.child, Stop(notice="It timed out."))
            journal.add(replace(wait, deadline=now + _WINDING_UP))
        else:
            journal.write(journal.store.waits.end(wait.ticket))
            journal.add(WaitEnded(wait.call, answer, wait.state))


def interrupt(journal: Journal) -> None:
    """Give each open call its result, in a turn that is ending early."""
    for call in journal.turn.open_calls:
        step = journal.turn.steps[-1]
        if wait := step.waiting.get(call.id):
            journal.write(journal.store.waits.end(wait.ticket))
            if wait.child:
                journal.send(wait.child, Stop(notice=""))
        began = call.id in step.running or call.id in step.waited or (wait and not wait.proposal)
        text = "Interrupted: it may have partly run." if began else "Interrupted before it ran."
        journal.add(ToolFinished(call.id, call.name, Outcome.INTERRUPTED, text))


def _take_answer(journal: Journal, wait: ToolWaiting) -> Answer | None:
    for pending in journal.inbox:
        if isinstance(pending.input, Answer) and pending.input.ticket == wait.ticket:
            journal.take(pending)
            return pending.input
    for pending, message in own_messages(journal.turn, journal.inbox):
        if wait.asked_at is not None and pending.accepted_at >= wait.asked_at and not message.hops:
            if message.attachments or message.images:  # these only a message can bring in
                return Answer(wait.ticket, "(See their next message.)", message.sender)
            journal.take(pending)
            return Answer(wait.ticket, message.text, message.sender, quoted=message.quoted)
    return None


async def _model_wait(journal: Journal, child: SessionId) -> float:
    """Until when a child, or any that works for it, waits for a model. 0 if none does."""
    deadlines = [0.0]
    for session in await journal.store.sessions.busy_family(child):
        match await journal.store.log.read(session.id, first=session.head):
            case [LogEntry(event=TurnSuspended() as suspended)] if suspended.model:
                deadlines.append(suspended.deadline)
    return max(deadlines)
