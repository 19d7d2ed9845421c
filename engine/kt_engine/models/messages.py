"""A conversation as models see it, in no provider's form."""

from typing import NewType

from pydantic import JsonValue
from pydantic.dataclasses import dataclass

from kt_engine.util.text import PathText, Text

CallId = NewType("CallId", str)


@dataclass(frozen=True, slots=True)
class Image:
    """A picture on disk. Its bytes are read for each request and never stored in the log."""

    path: PathText
    mime: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    id: CallId
    """Not empty, and unique within its message. It may recur in another message."""
    name: Text
    arguments: Text
    """What the model wrote, which need not be valid JSON."""


@dataclass(frozen=True, slots=True)
class Reasoning:
    """What a provider wants back with a message: signed thinking, say. Opaque to all others."""

    origin: str
    """The API and model that made it. Only they are sent it."""
    data: JsonValue
    bound: bool = False
    """Whether it is valid only after the very prompt, tools and history that it was made with."""


@dataclass(frozen=True, slots=True)
class UserMessage:
    text: Text
    images: tuple[Image, ...] = ()
    heading: Text = ""
    """What the host has to say first: what was overheard, say."""
    signature: Text = ""
    """Who wrote it and when. It comes last, since small models take a first line for a pattern
    to copy, and then call no tools."""
    records: Text = ""
    """What was looked up for it."""

    @property
    def full_text(self) -> str:
        headed = "\n".join(part for part in (self.heading, self.text) if part)
        return "\n\n".join([headed, *filter(None, (self.records, self.signature))])


@dataclass(frozen=True, slots=True)
class AssistantMessage:
    text: Text = ""
    calls: tuple[ToolCall, ...] = ()
    reasoning: Reasoning | None = None


@dataclass(frozen=True, slots=True)
class ToolMessage:
    call: CallId
    text: Text
    is_error: bool = False
    images: tuple[Image, ...] = ()


ModelMessage = UserMessage | AssistantMessage | ToolMessage


@dataclass(frozen=True, slots=True)
class ToolSchema:
    name: str
    description: Text
    parameters: dict[str, JsonValue]


@dataclass(frozen=True, slots=True)
class Context:
    """What comes before the history in every request."""

    system: Text
    tools: tuple[ToolSchema, ...] = ()


@dataclass(frozen=True, slots=True)
class Usage:
    prompt_tokens: int = 0
    """All input, whether cached or not."""
    completion_tokens: int = 0
    cached_tokens: int = 0
    """The part of `prompt_tokens` that was read from the provider's cache."""
    cache_write_tokens: int = 0
    """The part of `prompt_tokens` that was written to it."""
    usd: float = 0.0
    """The cost, where the provider or the model's `price` gives one."""

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.usd + other.usd,
        )
