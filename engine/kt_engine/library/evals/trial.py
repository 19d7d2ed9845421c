"""A trial is one turn that changes nothing. This is what goes into one, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Literal

import pydantic
from pydantic import JsonValue

from kt_engine.config.fields import typed
from kt_engine.errors import KTError
from kt_engine.models.messages import Image, ToolCall, Usage
from kt_engine.session import events
from kt_engine.session.events import LogEntry, Outcome
from kt_engine.session.inputs import Citation, Message, Note
from kt_engine.session.parties import Audience, SessionId
from kt_engine.session.silence import chose_silence, final_answer
from kt_engine.tools.context import Location
from kt_engine.tools.knowledge.citations import read_citations

Handling = Literal["recorded", "ran", "not run", "invalid"]


class TrialError(KTError):
    """The trial says nothing of the creature: its budget was used up, or its model was down."""


@dataclass(frozen=True, slots=True)
class RecordedResult:
    """The result that a tool call is given in place of running."""

    name: str
    arguments: Mapping[str, JsonValue]
    text: str
    outcome: Outcome = Outcome.OK
    images: tuple[Image, ...] = ()
    is_exact: bool = True
    """If not, it also fits a call that has further arguments."""

    def fits(self, name: str, arguments: Mapping[str, JsonValue]) -> bool:
        if self.is_exact:
            return name == self.name and arguments == self.arguments
        # Whoever writes `number: 4471` need not know whether the tool takes it as text.
        return name == self.name and all(
            key in arguments
            and (arguments[key] == typed(value) or str(arguments[key]) == str(value))
            for key, value in self.arguments.items()
        )


@dataclass(frozen=True, slots=True)
class Trial:
    messages: Sequence[Message]
    history: Sequence[LogEntry] = ()
    notes: Sequence[Note] = ()
    """What is said between that history and the messages."""
    recordings: Sequence[RecordedResult] = ()
    recalled: Sequence[str] = ()
    """For each message, the records that it gets from memory."""
    model: str | None = None
    """The model that the conversation had chosen, in place of the creature's own."""
    is_fork: bool = False
    """Whether it is in a side thread, where only tools that change nothing may run."""
    location: Location = field(default_factory=Location)
    audience: Audience = field(default_factory=lambda: Audience("person", "(trial)"))
    session: SessionId = field(default=SessionId("trial"))
    workspace: Path | None = None
    """These three say whose real data a tool may read, if its call has no recording."""


@pydantic.dataclasses.dataclass(frozen=True, slots=True)
class CallMade:
    name: str
    arguments: str
    handling: Handling


@pydantic.dataclasses.dataclass(frozen=True, slots=True)
class CitedSource:
    title: str
    url: str


@pydantic.dataclasses.dataclass(frozen=True, slots=True)
class TurnSummary:
    """What came of a real turn or a trial. It is stored: add fields only with defaults."""

    answer: str
    """What people are shown, without the list of sources. It is blank for silence."""
    calls: tuple[CallMade, ...]
    sources: tuple[CitedSource, ...]
    failure: str
    """Why the turn failed, if it did."""
    usage: Usage
    seconds: float
    """The time spent waiting for the model, which leaves out tools and approvals."""


def result_of(
    entries: Sequence[LogEntry],
    citations: Mapping[int, Citation],
    handling: Mapping[ToolCall, Handling] | None = None,
) -> TurnSummary:
    """Sums up a turn's events. Without `handling` it was a real turn, whose calls all ran."""
    texts: list[str] = []
    calls: list[CallMade] = []
    cited: list[Citation] = []
    requests: dict[str, ToolCall] = {}
    usage, seconds, failure = Usage(), 0.0, ""
    for before, entry in pairwise(entries):
        match event := entry.event:
            case events.ModelAnswered():
                usage += event.cost
                if not isinstance(before.event, events.TurnSuspended):
                    seconds += entry.at - before.at
                requests |= {call.id: call for call in event.message.calls}
                text, its_own = read_citations(event.message.text, citations)
                if not event.withheld:
                    texts.append(text if its_own else event.text)
                    cited += its_own if event.shown else ()
            case events.Relayed(to=()):
                texts.append(event.text)
            case events.ToolFinished() if request := requests.get(event.call):
                how = "ran" if handling is None else handling.get(request, "not run")
                how = "invalid" if event.outcome is Outcome.INVALID else how
                calls.append(CallMade(request.name, request.arguments, how))
            case events.TurnFinished():
                usage += event.unreported
                if event.status == "failed":
                    failure = failure or event.error or event.notice
    own = {(call.name, call.arguments) for call in calls}
    for request, how in (handling or {}).items():
        if how == "not run" and (request.name, request.arguments) not in own:  # A sub-agent's.
            calls.append(CallMade(request.name, request.arguments, how))
    sources = tuple(dict.fromkeys(CitedSource(each.title, each.url) for each in cited))
    return TurnSummary(_as_shown(texts, entries), tuple(calls), sources, failure, usage, seconds)


def _as_shown(texts: Sequence[str], entries: Sequence[LogEntry]) -> str:
    asked = next(e.event.message for e in entries if isinstance(e.event, events.MessageHeard))
    if texts and not asked.addressed and chose_silence(texts[-1]):
        return ""
    return final_answer("\n\n".join(filter(None, map(str.strip, texts))), asked.sender).strip()
