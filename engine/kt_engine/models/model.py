"""The Model seam: one streaming call, with typed deltas and classified errors."""

from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol, runtime_checkable

from kt_engine.errors import LLMError
from kt_engine.models.messages import AssistantMessage, Context, ModelMessage, Usage

Admit = Callable[[Usage], AbstractAsyncContextManager[None]]
"""Is given an estimate of the prompt."""


@dataclass(frozen=True, slots=True)
class ModelRequest:
    context: Context
    messages: Sequence[ModelMessage]
    """Each call is followed by one result, in the calls' order, and no assistant message is
    empty. User messages may follow each other. All else is for the model to adapt."""
    cache_key: str = ""
    """The same for requests that share a prefix."""
    estimate: int = field(default=0, compare=False)
    """Our estimate of the request's tokens."""
    admit: Admit | None = field(default=None, compare=False, repr=False)
    """Each call that costs something is made within this. What it raises ends the turn."""
    charge: Callable[[Usage], None] | None = field(default=None, compare=False, repr=False)
    """Is given an estimate for each call that cost something and ended with no `Completion`."""
    background: bool = field(default=False, compare=False)
    """Whether no person waits for it, so that it yields to others when the model is limited."""
    retries: bool = field(default=True, compare=False)
    """Whether a failed call is made again. It goes to the fallbacks in any case."""
    for_owner: bool = field(default=True, compare=False)
    """Whether a subscription may answer it. If not, such a model is passed over."""


@dataclass(frozen=True, slots=True)
class TextChunk:
    """More of the visible answer."""

    text: str


@dataclass(frozen=True, slots=True)
class Thinking:
    """A sign of life with nothing to show: reasoning, or part of a tool call."""

    characters: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Restart:
    """The call is being tried again: forget the text so far."""


@dataclass(frozen=True, slots=True)
class Completion:
    """The whole answer. It is the last delta of every stream that does not raise."""

    message: AssistantMessage
    model: str
    usage: Usage = field(default_factory=Usage)
    truncated: bool = False
    """Whether the output limit cut it short."""
    name: str = field(default="", compare=False)
    """What the config calls the model that answered, which may be a fallback."""


Delta = TextChunk | Thinking | Restart | Completion


class Fault(StrEnum):
    """Why a call failed. Decided once, where the status and error code are at hand."""

    RATE_LIMIT = "rate_limit"
    UNAVAILABLE = "unavailable"  # no connection, a 5xx, or a stream that broke off
    TIMEOUT = "timeout"
    QUOTA = "quota"
    AUTH = "auth"
    OVERFLOW = "overflow"
    REJECTED = "rejected"  # any other 4xx, or a refusal to answer
    BAD_ANSWER = "bad_answer"  # it could not be read, or did not end as an answer should


class ModelError(LLMError):
    def __init__(self, fault: Fault, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.fault = fault
        self.retry_after = retry_after


class OwnersOnlyError(LLMError):
    """The model and all its fallbacks are subscriptions, and the request is not an owner's."""


@runtime_checkable
class Model(Protocol):
    def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        """Answer, or raise `ModelError`. Closing the generator must end the provider's work."""

    async def close(self) -> None:
        """Release connections."""


def length_of(delta: Delta) -> int:
    if isinstance(delta, TextChunk):
        return len(delta.text.encode(errors="replace"))
    return delta.characters if isinstance(delta, Thinking) else 0
