"""Arranges a stretch of a log for reading: turn by turn, and each call with what became of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from kt_engine.models.messages import CallId, Usage
from kt_engine.session import events
from kt_engine.session.events import LogEntry
from kt_engine.session.parties import SessionId
from kt_engine.session.replay import Logged, Unreadable
from kt_engine.store.codec import EVENTS


@dataclass(frozen=True, slots=True)
class EventRow:
    """An event that is shown by itself. The template has a look for most kinds."""

    position: int
    at: float
    kind: str
    event: events.Event | None
    """None if this release cannot read it."""


@dataclass(slots=True)
class ToolRow:
    name: str
    arguments: str
    position: int
    began: float
    number: int = 0
    """Among the calls of its answer."""
    state: str = "queued"
    """`queued`, `running`, `needs approval`, `waiting`, or else its outcome."""
    child: SessionId | None = None
    decided_by: str = ""
    result: events.ToolFinished | None = None
    result_position: int = 0
    seconds: float = 0.0
    kind: Literal["tool"] = "tool"


@dataclass(slots=True)
class TurnBlock:
    """A turn, or what lies between two."""

    position: int
    at: float
    is_turn: bool
    undone: bool = False
    is_whole: bool = False
    """Whether the turn began within this stretch."""
    items: list[EventRow | ToolRow] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    models: list[str] = field(default_factory=list)
    end: events.TurnFinished | None = None
    last_position: int = 0
    last_at: float = 0.0


_UNSHOWN = (
    events.ContextChanged
    | events.TurnStarted
    | events.TurnSuspended
    | events.TurnFinished
    | events.Forked
)


def arrange(log: Iterable[Logged], undone: Sequence[range]) -> list[TurnBlock]:
    blocks: list[TurnBlock] = []
    uses: dict[CallId, ToolRow] = {}
    for entry in log:
        event = entry.event if isinstance(entry, LogEntry) else None
        begins = isinstance(event, events.TurnStarted)
        in_turn = begins or isinstance(event, events.TurnEvent)
        if begins or not blocks or blocks[-1].end or in_turn > blocks[-1].is_turn:
            set_aside = in_turn and any(entry.position in stretch for stretch in undone)
            blocks.append(TurnBlock(entry.position, entry.at, in_turn, set_aside, begins))
        block = blocks[-1]
        block.last_position, block.last_at = entry.position, entry.at
        if isinstance(entry, Unreadable):
            block.items.append(EventRow(entry.position, entry.at, entry.kind, None))
        else:
            _add(block, entry, uses)
    return blocks


def _add(block: TurnBlock, entry: LogEntry, uses: dict[CallId, ToolRow]) -> None:
    event = entry.event
    if isinstance(event, events.ToolEvent):
        if event.call not in uses:  # it was made before this stretch
            name = event.name if isinstance(event, events.ToolStarted | events.ToolFinished) else ""
            uses[event.call] = ToolRow(name, "", entry.position, entry.at)
            block.items.append(uses[event.call])
        return _follow(uses[event.call], entry)
    if not isinstance(event, _UNSHOWN):
        block.items.append(EventRow(entry.position, entry.at, EVENTS.encode(event)[0], event))
    if isinstance(event, events.ModelAnswered):
        block.usage += event.cost
        block.models = list(dict.fromkeys([*block.models, event.model]))
        for number, call in enumerate(event.message.calls):
            uses[call.id] = ToolRow(call.name, call.arguments, entry.position, entry.at, number)
            block.items.append(uses[call.id])
    elif isinstance(event, events.TurnFinished):
        block.usage += event.unreported
        block.end = event
    return None


def _follow(use: ToolRow, entry: LogEntry) -> None:
    match event := entry.event:
        case events.ToolStarted():
            use.state = "running"
        case events.ToolWaiting(proposal=None):
            use.child = event.child or use.child
            use.state = "running" if use.child else "waiting"
        case events.ToolWaiting():
            use.state = "needs approval"
        case events.WaitEnded(answer=answer) if use.state == "needs approval":
            use.state, use.began = "queued", entry.at
            use.decided_by = answer.sender.name if answer else ""
        case events.ToolFinished():
            use.name, use.state, use.seconds = event.name, event.outcome, entry.at - use.began
            use.result, use.result_position = event, entry.position
            use.child = event.job or use.child
