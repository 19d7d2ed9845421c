"""A session's state, which is a reading of its log and nothing else."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import assert_never

from kt_engine.models.messages import (
    AssistantMessage,
    CallId,
    ModelMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from kt_engine.session import events
from kt_engine.session.events import Entry, Outcome, ToolFinished, ToolWaiting, WaitEnded
from kt_engine.session.inputs import Handoff, Message
from kt_engine.session.parties import Address, Principal, SessionId

_STOPPED = "[The work above was stopped. Do not take it up again unless asked.]"
_BRANCHED = "(I leave that to the main conversation.)"
_IN_A_FORK = (
    "[This is a side conversation. The main one goes on without it, so do none of its work."
    " Answer what is asked here. Only tools that change nothing will run.]"
)
_STILL_RUNNING = "Still running in the main conversation."


@dataclass(slots=True)
class Step:
    """One answer of the model, and what has become of the calls in it."""

    position: int
    message: AssistantMessage
    running: dict[CallId, events.ToolStarted] = field(default_factory=dict)
    waiting: dict[CallId, ToolWaiting] = field(default_factory=dict)
    waited: dict[CallId, WaitEnded] = field(default_factory=dict)
    verdicts: dict[CallId, tuple[events.Proposal, WaitEnded]] = field(default_factory=dict)
    results: dict[CallId, ToolFinished] = field(default_factory=dict)
    jobs: set[SessionId] = field(default_factory=set)
    """Those that this worker has begun for it, which the store may not show yet."""

    @property
    def open_calls(self) -> list[ToolCall]:
        return [call for call in self.message.calls if call.id not in self.results]

    @property
    def outcomes(self) -> set[Outcome]:
        return {result.outcome for result in self.results.values()}

    @property
    def is_empty(self) -> bool:
        return not self.message.calls and not self.message.text.strip()


@dataclass(slots=True)
class Turn:
    position: int
    principal: Principal
    address: Address | None
    ref: str
    handoff: Handoff | None
    heard: list[Message] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    crashes: int = 0
    """Since the turn last made progress."""
    suspended_until: float | None = None

    @property
    def open_calls(self) -> list[ToolCall]:
        return self.steps[-1].open_calls if self.steps else []

    @property
    def hops(self) -> int:
        return min((message.hops for message in self.heard), default=0)

    def steps_left(self, max_steps: int) -> int:
        limit = min(max_steps, self.handoff.steps) if self.handoff else max_steps
        return limit - self.steps_spent

    @property
    def steps_spent(self) -> int:
        """Its own model calls, and its children's."""
        return sum(1 + sum(r.steps for r in step.results.values()) for step in self.steps)


def in_effect(entries: Iterable[Entry]) -> list[Entry]:
    """The entries that no rewind has set aside."""
    kept: list[Entry] = []
    for entry in entries:
        if isinstance(entry.event, events.Rewound):
            to = entry.event.to  # a note is no part of any exchange, and stays
            kept = [e for e in kept if e.position < to or isinstance(e.event, events.Noted)]
        else:
            kept.append(entry)
    return kept


class History:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.messages: list[ModelMessage] = []
        """Valid for a model whenever no call is open."""
        self.context_hash: str | None = None
        self.model_name = ""
        """Of the model that answered last."""
        self.inherited_model = ""
        """In a fork, the same as it was in the parent."""
        self.turn: Turn | None = None
        """The turn that has not finished, if there is one."""
        self.last_turn: Turn | None = None
        for entry in in_effect(entries):
            self.apply(entry.position, entry.event)

    def apply(self, position: int, event: events.Event) -> None:
        match event:
            case events.ContextChanged():
                self.context_hash = event.hash
                self.messages = [_unbound(message) for message in self.messages]
            case events.TurnStarted():
                self.turn = self.last_turn = Turn(
                    position, event.principal, event.address, event.ref, event.handoff
                )
            case events.Noted(note=note) if note.is_own:
                self.messages.append(AssistantMessage(note.text))
            case events.Noted(note=note):
                self.messages.append(UserMessage(note.text, note.images, note.heading))
            case events.Forked():
                self._branch_off()
            case events.Rewound():
                pass  # it takes effect when the log is next read
            case _:
                assert self.turn, "all other events lie within a turn"
                self._apply_to_turn(self.turn, position, event)

    def _branch_off(self) -> None:
        """Close the parent's turn, in this reading alone, adding only to the end of its request."""
        if self.turn and self.turn.open_calls:
            self._add_results(self.turn.steps[-1])
        if self.turn and not self.turn.steps:
            self.model_name = ""  # its last request is the one under way, to the model it has now
        if self.messages and not isinstance(self.messages[-1], AssistantMessage):
            self.messages.append(AssistantMessage(_BRANCHED))
        self.messages.append(UserMessage(_IN_A_FORK))
        self.inherited_model = self.model_name
        self.turn = self.last_turn = None

    def _apply_to_turn(self, turn: Turn, position: int, event: events.TurnEvent) -> None:
        turn.suspended_until = None
        match event:
            case events.MessageHeard(message=message):
                turn.heard.append(message)
                if message.text or message.images:
                    self.messages.append(
                        UserMessage(
                            message.text, message.images, message.heading, message.signature
                        )
                    )
            case events.ModelAnswered():
                self.model_name = event.model_name
                turn.crashes = 0
                turn.steps.append(step := Step(position, event.message))
                if not step.is_empty:
                    self.messages.append(event.message)
            case events.ToolStarted() | ToolWaiting() | WaitEnded() | ToolFinished():
                self._apply_to_step(turn, turn.steps[-1], event)
            case events.TurnSuspended():
                turn.suspended_until = event.deadline
            case events.TurnRecovered():
                turn.crashes += 1
            case events.TurnFinished():
                self.turn = None
                if event.partial.strip():
                    self.messages.append(AssistantMessage(event.partial))
                if event.status == "stopped":
                    self.messages.append(UserMessage(_STOPPED))
            case _:
                assert_never(event)

    def _apply_to_step(self, turn: Turn, step: Step, event: events.ToolEvent) -> None:
        step.running.pop(event.call, None)
        wait = step.waiting.pop(event.call, None)
        match event:
            case events.ToolStarted():
                step.running[event.call] = event
            case ToolWaiting():
                step.waiting[event.call] = event
            case WaitEnded() if wait and wait.proposal:
                step.verdicts[event.call] = wait.proposal, event
            case WaitEnded():
                step.waited[event.call] = event
            case ToolFinished():
                step.results[event.call] = event
                if event.outcome is not Outcome.UNKNOWN:
                    turn.crashes = 0
                if not step.open_calls:
                    self._add_results(step)
            case _:
                assert_never(event)

    def _add_results(self, step: Step) -> None:
        for call in step.message.calls:
            if result := step.results.get(call.id):
                failed = result.outcome is not Outcome.OK
                self.messages.append(ToolMessage(call.id, result.text, failed, result.images))
            else:
                self.messages.append(ToolMessage(call.id, _STILL_RUNNING))


def _unbound(message: ModelMessage) -> ModelMessage:
    """Reasoning that is bound to an old context would have the whole request refused."""
    if isinstance(message, AssistantMessage) and message.reasoning and message.reasoning.bound:
        return replace(message, reasoning=None)
    return message
