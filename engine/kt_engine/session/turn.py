"""A turn and its steps, as far as the log tells of them."""

from dataclasses import dataclass, field

from kt_engine.models.messages import AssistantMessage, CallId, ToolCall, Usage
from kt_engine.session import events
from kt_engine.session.events import Outcome, ToolFinished, ToolWaiting, WaitEnded
from kt_engine.session.inputs import Handoff, Message
from kt_engine.session.parties import Address, Principal, SessionId


@dataclass(slots=True)
class Step:
    """One answer of the model, and what has become of the calls in it."""

    position: int
    message: AssistantMessage
    usage: Usage = field(default_factory=Usage)
    withheld: bool = False
    text: str = ""
    """The answer as people are shown it."""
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

    def made(self, call: CallId) -> bool:
        return any(each.id == call for each in self.message.calls)


@dataclass(slots=True)
class Turn:
    position: int
    principal: Principal
    address: Address | None
    ref: str
    handoff: Handoff | None
    muted: bool = False
    relays: list[events.Relayed] = field(default_factory=list)
    heard: list[Message] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    crashes: int = 0
    """How often the turn has been cut off since it last made progress."""
    suspended_until: float | None = None
    delay: events.TurnSuspended | None = None
    """Set from when it began to wait for a model until one answers."""
    was_delayed: bool = False
    overflows: int = 0
    """How many requests were refused as too long since the model last answered."""

    @classmethod
    def of(cls, position: int, start: events.TurnStarted) -> "Turn":
        return cls(position, start.principal, start.address, start.ref, start.handoff, start.muted)

    @property
    def open_calls(self) -> list[ToolCall]:
        return self.steps[-1].open_calls if self.steps else []

    @property
    def calls(self) -> list[ToolCall]:
        return [call for step in self.steps for call in step.message.calls]

    @property
    def hops(self) -> int:
        return min((message.hops for message in self.heard), default=0)

    def suspend(self, event: events.TurnSuspended) -> None:
        self.suspended_until = event.deadline
        if event.model:
            self.delay, self.was_delayed = event, True

    def steps_left(self, max_steps: int) -> int:
        limit = min(max_steps, self.handoff.steps) if self.handoff else max_steps
        return limit - self.steps_spent

    @property
    def steps_spent(self) -> int:
        """Its own model calls, and its children's."""
        return sum(
            (not step.withheld) + sum(result.steps for result in step.results.values())
            for step in self.steps
        )
