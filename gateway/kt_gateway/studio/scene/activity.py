"""What a turn is doing, in terms that hold nothing of what was said."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from kt_engine.session.events import ToolWaiting
from kt_engine.session.turn import Turn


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
    return min(activities, key=lambda one: _RANK[one.state], default=Activity(otherwise))


def activity_of(turn: Turn) -> Activity:
    if not turn.open_calls:
        return Activity(State.THINKING)
    step = turn.steps[-1]
    tools = {call.id: call.name for call in step.message.calls}
    running = [Activity(State.TOOL, (started.name,)) for started in step.running.values()]
    waiting = [_waiting(wait, tools[call]) for call, wait in step.waiting.items()]
    return foremost([*running, *waiting], otherwise=State.THINKING)


def _waiting(wait: ToolWaiting, tool: str) -> Activity:
    if wait.proposal:
        return Activity(State.APPROVAL, (tool,))
    if wait.child:  # a sub-agent's tool has its name
        return Activity(State.SPEAKING, (tool,))
    return Activity(State.TOOL, (tool,)) if wait.asked_at is None else Activity(State.ASKING)
