"""The events of which a session consists. These are stored: add fields only with defaults."""

from enum import StrEnum
from typing import Literal

from pydantic.dataclasses import dataclass

from kt_engine.models.messages import AssistantMessage, CallId, Image, Usage
from kt_engine.session.inputs import Answer, Message
from kt_engine.session.parties import Address, Principal
from kt_engine.text import Text


@dataclass(frozen=True, slots=True)
class File:
    """A file on disk, for the people in the conversation."""

    path: str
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


@dataclass(frozen=True, slots=True)
class ToolStarted:
    call: CallId
    name: Text


@dataclass(frozen=True, slots=True)
class ToolWaiting:
    call: CallId
    ticket: str
    deadline: float


@dataclass(frozen=True, slots=True)
class WaitEnded:
    call: CallId
    answer: Answer | None
    """None if the deadline came first."""


class Outcome(StrEnum):
    OK = "ok"
    ERROR = "error"
    INVALID = "invalid"  # it was not run, since the call made no sense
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


@dataclass(frozen=True, slots=True)
class TurnSuspended:
    deadline: float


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


@dataclass(frozen=True, slots=True)
class Rewound:
    to: int


@dataclass(frozen=True, slots=True)
class Forked:
    """A fork's first event. All before it are its parent's."""


ToolEvent = ToolStarted | ToolWaiting | WaitEnded | ToolFinished
TurnEvent = MessageHeard | ModelAnswered | ToolEvent | TurnSuspended | TurnRecovered | TurnFinished
Event = ContextChanged | TurnStarted | TurnEvent | Rewound | Forked


@dataclass(frozen=True, slots=True)
class Entry:
    position: int
    at: float
    event: Event
