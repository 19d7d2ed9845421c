"""Reads a real turn from the log, as a trial that asks the same again."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from kt_engine.library.evals.gate import OWN_FILES
from kt_engine.library.evals.trial import RecordedResult, Trial, TurnSummary, result_of
from kt_engine.models.messages import ToolCall
from kt_engine.session import events
from kt_engine.session.events import LogEntry, Outcome
from kt_engine.session.history import History
from kt_engine.session.inputs import Message
from kt_engine.session.parties import Principal, SessionId
from kt_engine.store import trials
from kt_engine.store.store import Store

# A message's records are the host's, then those from knowledge, and then those from memory.
_KNOWLEDGE = re.compile(r"(?m)^\[(?:From your documents\.|No passage of your|Your documents are)")
_MEMORY = re.compile(r"(?m)^\[(?:Your notes\.|From earlier conversations\.)")
_END = re.compile(r"\[End of the records\.[^\n]*\Z")
_RESULTS = (Outcome.OK, Outcome.ERROR, Outcome.DENIED)


@dataclass(frozen=True, slots=True)
class RecordedTurn:
    position: int
    at: float
    principal: Principal
    trial: Trial
    result: TurnSummary
    model_calls: int
    context_hash: str | None
    """Names the prompt and tools that it had."""

    @property
    def question(self) -> str:
        return "\n\n".join(message.text for message in self.trial.messages)


async def recorded_turn(store: Store, id: SessionId, position: int) -> RecordedTurn | None:
    """Returns None for a turn that is deleted, unfinished, stopped, refused, or a sub-agent's."""
    sessions, own = await store.sessions.get_many([id]), await trials.read_turn(store, id, position)
    if not (sessions and own):
        return None
    session, start, end = sessions[0], own[0].event, own[-1].event
    if not (isinstance(start, events.TurnStarted) and isinstance(end, events.TurnFinished)):
        return None
    heard = [entry.event.message for entry in own if isinstance(entry.event, events.MessageHeard)]
    if not heard or start.handoff or end.status == "stopped" or end.refused:
        return None
    before = await trials.read_before(store, id, position)
    history, age = History([*before, *own]), store.clock.now() - own[0].at
    trial = Trial(
        messages=[_asked_again(message) for message in heard],
        history=list(_as_history(before, age)),
        recordings=list(_recordings(own)),
        recalled=[_parts(message.records)[1] for message in heard],
        model=session.model if session.model == history.model_name else None,
        is_fork=bool(session.forked_from),
        audience=session.audience,
        session=id,
    )
    calls = sum(isinstance(entry.event, events.ModelAnswered) for entry in own)
    result, context = result_of(own, history.citations), history.context_hash
    return RecordedTurn(position, own[0].at, start.principal, trial, result, calls, context)


def _as_history(entries: Sequence[LogEntry], age: float) -> Iterator[LogEntry]:
    """No time has passed, no summariser is at work, and a fork keeps to no parent's model."""
    for entry in entries:
        match event := entry.event:
            case events.CompactionBegan():
                continue
            case events.ModelAnswered():
                event = replace(event, model_name="")
            case events.Compacted():
                event = replace(event, inherited_model="")
        yield LogEntry(entry.position, entry.at + age, event)


def _asked_again(message: Message) -> Message:
    """Its files have been fetched, and all the parts of its turn are there from the start."""
    return replace(
        message,
        records=_parts(message.records)[0],
        citations=(),
        attachments=(),
        missed="",
        steers=True,
        group=None,
        continues=False,
        unfinished=False,
        not_before=0,
    )


def _parts(records: str) -> tuple[str, str]:
    """Returns the host's records and memory's. Knowledge is left out, to be searched anew."""
    records = _END.sub("", records)
    first = found.start() if (found := _MEMORY.search(records)) else len(records)
    return _KNOWLEDGE.split(records[:first])[0].removesuffix("\n\n"), records[first:].rstrip("\n")


def _recordings(entries: Sequence[LogEntry]) -> Iterator[RecordedResult]:
    requests: dict[str, ToolCall] = {}
    for entry in entries:
        match event := entry.event:
            case events.ModelAnswered():
                requests = {call.id: call for call in event.message.calls}
            case events.ToolFinished() if event.outcome in _RESULTS and event.name not in OWN_FILES:
                with suppress(KeyError, ValueError):  # A plugin may have refused it unread.
                    arguments = json.loads(requests[event.call].arguments)
                    yield RecordedResult(
                        event.name, arguments, event.text, event.outcome, event.images
                    )
