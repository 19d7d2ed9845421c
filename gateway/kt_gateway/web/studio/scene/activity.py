"""What a turn is doing, in terms that hold nothing of what was said."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum

from kt_engine.models.messages import CallId
from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import (
    Event,
    Proposal,
    ToolFinished,
    ToolStarted,
    ToolWaiting,
    WaitEnded,
)


class State(StrEnum):
    """Of several at once, the first here is shown: what needs a person, then what is rarest."""

    APPROVAL = "approval"
    ASKING = "asking"
    SPEAKING = "speaking"
    TOOL = "tool"
    WRITING = "writing"
    THINKING = "thinking"
    FAILED = "failed"
    AWAKE = "awake"
    ASLEEP = "asleep"


_LONGEST_NAME = 80
_RANK = {state: rank for rank, state in enumerate(State)}
_WORDS = {
    State.APPROVAL: "Waiting for approval to use {}",
    State.ASKING: "Waiting for an answer",
    State.SPEAKING: "Speaking to {}",
    State.TOOL: "Using {}",
    State.WRITING: "Writing",
    State.THINKING: "Thinking",
    State.FAILED: "Its turn failed",
    State.AWAKE: "Just finished",
    State.ASLEEP: "Asleep",
}


@dataclass(frozen=True, slots=True)
class Activity:
    state: State
    names: tuple[str, ...] = ()
    """The tool, or those who are spoken to."""

    def __str__(self) -> str:
        return _WORDS[self.state].format(", ".join(self.names))


def foremost(activities: Iterable[Activity], otherwise: State = State.ASLEEP) -> Activity:
    """Ties go by name, so that a picture does not flicker between equals."""
    return min(
        activities, key=lambda one: (_RANK[one.state], one.names), default=Activity(otherwise)
    )


@dataclass(slots=True)
class Progress:
    """Of one turn. It goes by events alone, since a signal from another node has no steps."""

    calls: dict[CallId, Activity] = field(default_factory=dict)
    writing: bool = False

    @property
    def activity(self) -> Activity:
        return foremost(self.calls.values(), State.WRITING if self.writing else State.THINKING)

    def apply(self, event: Event | TextChunk | Restart) -> None:
        self.writing = isinstance(event, TextChunk)
        match event:
            case ToolStarted():
                self.calls[event.call] = Activity(State.TOOL, (event.name,))
            case ToolWaiting(proposal=Proposal(action=action)):
                self.calls[event.call] = Activity(State.APPROVAL, (action[:_LONGEST_NAME],))
            case ToolWaiting() if event.asked_at is not None:
                self.calls[event.call] = Activity(State.ASKING)
            case ToolWaiting() if event.child and event.call in self.calls:
                # A sub-agent's tool has its name.
                self.calls[event.call] = Activity(State.SPEAKING, self.calls[event.call].names)
            case WaitEnded() | ToolFinished():
                self.calls.pop(event.call, None)
