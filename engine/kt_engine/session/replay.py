"""A log as people read it, turn by turn."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from kt_engine.models.messages import CallId, ToolCall, Usage
from kt_engine.session import events
from kt_engine.session.events import LogEntry, Outcome
from kt_engine.session.history import in_effect


@dataclass(frozen=True, slots=True)
class ToolUse:
    name: str
    arguments: str
    outcome: Outcome
    output: str

    @classmethod
    def of(cls, result: events.ToolFinished, calls: Sequence[ToolCall]) -> Self:
        return cls(result.name, arguments_of(result.call, calls), result.outcome, result.text)


def arguments_of(id: CallId, calls: Sequence[ToolCall]) -> str:
    """Of the latest call with that id, since a later step may use it again."""
    return next((call.arguments for call in reversed(calls) if call.id == id), "")


@dataclass(frozen=True, slots=True)
class Unreadable:
    """An event from a later release, or a damaged one, as it is stored."""

    position: int
    at: float
    kind: str
    body: str


Logged = LogEntry | Unreadable


@dataclass(frozen=True, slots=True)
class PastTurn:
    index: int
    ts: float
    source: str
    """The kind of its principal: `person`, `schedule`, `webhook` or `caller`."""
    sender: str
    user_text: str = ""
    assistant_text: str = ""
    tool_calls: tuple[ToolUse, ...] = ()
    usage: Usage = field(default_factory=Usage)
    status: Literal["open", "done", "failed", "stopped"] = "open"


def readable(log: Iterable[Logged]) -> list[LogEntry]:
    return [entry for entry in log if isinstance(entry, LogEntry)]


def turns_in(log: Iterable[Logged]) -> list[PastTurn]:
    """Those that were not undone, whether or not they have been summarised."""
    turns: list[PastTurn] = []
    calls: Sequence[ToolCall] = ()
    for entry in in_effect(readable(log)):
        if isinstance(event := entry.event, events.TurnStarted):
            who = event.principal
            turns.append(PastTurn(len(turns), entry.at, who.kind, who.name))
        elif turns:
            if isinstance(event, events.ModelAnswered):
                calls = event.message.calls
            turns[-1] = _after(turns[-1], event, calls)
    return turns


def _after(turn: PastTurn, event: events.Event, calls: Sequence[ToolCall]) -> PastTurn:
    match event:
        case events.MessageHeard(message=message):
            return replace(turn, user_text=_joined(turn.user_text, message.text))
        case events.ModelAnswered():
            text = _joined(turn.assistant_text, "" if event.withheld else event.text)
            return replace(turn, assistant_text=text, usage=turn.usage + event.usage)
        case events.ToolFinished():
            return replace(turn, tool_calls=(*turn.tool_calls, ToolUse.of(event, calls)))
        case events.TurnFinished():
            text = _joined(turn.assistant_text, event.partial)
            return replace(turn, assistant_text=text, status=event.status)
    return turn


def _joined(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text.strip())
