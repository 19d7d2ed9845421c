"""The events of which a session consists. These are stored: add fields only with defaults."""

from dataclasses import field
from enum import StrEnum
from typing import Literal

from pydantic.dataclasses import dataclass

from kt_engine.models.messages import AssistantMessage, CallId, Image, ToolCall, Usage
from kt_engine.session.inputs import Answer, Citation, Compact, Handoff, Message, Note
from kt_engine.session.parties import Address, Principal, SessionId
from kt_engine.util.text import PathText, Text


@dataclass(frozen=True, slots=True)
class File:
    """A file on disk, for the people in the conversation."""

    path: PathText
    name: Text
    mime: str


@dataclass(frozen=True, slots=True)
class ContextChanged:
    """From here on, requests begin with the system prompt and tools stored under this hash."""

    hash: str


@dataclass(frozen=True, slots=True)
class TurnStarted:
    principal: Principal
    address: Address | None
    ref: str
    handoff: Handoff | None = None
    muted: bool = False
    """Whether its answers reach the chat only by being relayed."""
    received_at: float = 0
    """When its message entered the inbox."""


@dataclass(frozen=True, slots=True)
class MessageHeard:
    message: Message
    notice: Text = ""
    """For the sender: what of the message could not be taken in."""


@dataclass(frozen=True, slots=True)
class ModelAnswered:
    message: AssistantMessage
    model: str
    usage: Usage
    truncated: bool = False
    model_name: str = ""
    """What the config called it."""
    estimate: int = 0
    """Our own count of the request's tokens."""
    withheld: bool = False
    """Whether it is not shown, since another model is to reword it or a rule has rejected it."""
    unreported: Usage = field(default_factory=Usage)
    """An estimate for the tries before it that broke off."""
    shown: Text = ""
    """Set if people are shown other than what the model wrote: with its sources, say."""

    @property
    def text(self) -> str:
        """For people."""
        return self.shown or self.message.text

    @property
    def cost(self) -> Usage:
        return self.usage + self.unreported


@dataclass(frozen=True, slots=True)
class ToolStarted:
    call: CallId
    name: Text
    repeatable: bool = False


@dataclass(frozen=True, slots=True)
class Proposal:
    """Exactly what is to be approved."""

    action: Text
    arguments: Text
    """As JSON."""
    grantable: bool
    """Whether it may be approved for the future too."""


@dataclass(frozen=True, slots=True)
class ToolWaiting:
    call: CallId
    ticket: str
    deadline: float
    proposal: Proposal | None = None
    """Set if it waits for approval."""
    asked_at: float | None = None
    """Set if it has asked a question, which the principal's next message then answers."""
    child: SessionId | None = None
    state: Text = ""
    """The tool's own note, for when it goes on."""


@dataclass(frozen=True, slots=True)
class WaitEnded:
    call: CallId
    answer: Answer | None
    """None if the deadline came first."""
    state: Text = ""

    @property
    def words(self) -> str | None:
        """What a person answered, without the message that they replied to."""
        answer = self.answer
        return answer.text[answer.quoted :].strip() if answer and not answer.failed else None


class Outcome(StrEnum):
    OK = "ok"
    ERROR = "error"
    INVALID = "invalid"  # it was not run, since the call made no sense
    DENIED = "denied"  # a person, a rule or a plugin did not let it run
    INTERRUPTED = "interrupted"  # the turn ended first
    UNKNOWN = "unknown"  # a crash cut it off


@dataclass(frozen=True, slots=True)
class ToolFinished:
    call: CallId
    name: Text
    outcome: Outcome
    text: Text
    images: tuple[Image, ...] = ()
    files: tuple[File, ...] = ()
    steps: int = 0
    """What its child took from the step pool."""
    job: SessionId | None = None
    """The background job that it began."""
    citations: tuple[Citation, ...] = ()


@dataclass(frozen=True, slots=True)
class Relayed:
    """A team's member has passed something on."""

    sender: str
    channel: str
    """Blank for its own output."""
    to: tuple[str, ...]
    """The members who will each take a turn on it. With none, it is for whoever asked the team."""
    text: Text
    ticket: str = ""
    """The ticket of the call that sent it."""
    held: tuple[str, ...] = ()
    """Those of them who are stopped, so that no one should wait for their turns."""

    @property
    def turns(self) -> int:
        return len(self.to) - len(self.held)


@dataclass(frozen=True, slots=True)
class TurnSuspended:
    deadline: float
    working: bool = False
    """Whether it waits only for its children."""
    model: str = ""
    """Set if it waits for this model to come back."""
    relapses: int = 0
    """How often that model has come back, only to fail this turn again."""


@dataclass(frozen=True, slots=True)
class TurnRecovered:
    """A worker found the turn cut off, and took it up."""


@dataclass(frozen=True, slots=True)
class TurnFinished:
    status: Literal["done", "failed", "stopped"]
    notice: Text = ""
    """For the people in the conversation."""
    error: Text = ""
    """For the operator."""
    partial: Text = ""
    """What the model had written of an answer that was cut off."""
    unreported: Usage = field(default_factory=Usage)
    """An estimate for the calls that ended with no answer."""
    refused: bool = False
    """Whether the host would not pay for it."""
    calls: tuple[ToolCall, ...] = ()
    """The calls that it hands to a calling program, which runs those tools itself."""


@dataclass(frozen=True, slots=True)
class Noted:
    note: Note


@dataclass(frozen=True, slots=True)
class Rewound:
    to: int


@dataclass(frozen=True, slots=True)
class Forked:
    """A fork's first event. All before it are its parent's."""


@dataclass(frozen=True, slots=True)
class CompactionBegan:
    """A child session is summarising all that came before a position."""

    child: SessionId
    upto: int
    floor: int
    """Where the turn that holds that position began."""
    at: float
    request: Compact | None = None


@dataclass(frozen=True, slots=True)
class Compacted:
    """From here on, the summary stands for all before `upto`. The log is read from `floor`."""

    summary: Text
    upto: int
    floor: int
    usage: Usage
    context_hash: str | None
    inherited_model: str
    ceilings: dict[str, int]
    """These three are as they were, for a reader who starts at the floor."""


@dataclass(frozen=True, slots=True)
class CompactionFailed:
    error: Text
    retry_at: float | None
    """None if the summariser was not at fault: its budget was used up, say."""


@dataclass(frozen=True, slots=True)
class Overflowed:
    """A model refused a request of so many tokens, by our estimate, as too long."""

    model: str
    tokens: int


@dataclass(frozen=True, slots=True)
class Trimmed:
    """Until there is a summary, requests leave out as much of the oldest as they must."""


CompactionEvent = CompactionBegan | Compacted | CompactionFailed | Overflowed | Trimmed
ToolEvent = ToolStarted | ToolWaiting | WaitEnded | ToolFinished
TurnEvent = (
    MessageHeard
    | ModelAnswered
    | ToolEvent
    | Relayed
    | TurnSuspended
    | TurnRecovered
    | TurnFinished
)
Event = ContextChanged | TurnStarted | TurnEvent | Noted | Rewound | Forked | CompactionEvent


@dataclass(frozen=True, slots=True)
class LogEntry:
    position: int
    at: float
    event: Event
