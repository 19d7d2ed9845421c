"""What can be put in a session's inbox. These are stored: add fields only with defaults."""

from typing import Literal

from pydantic import JsonValue
from pydantic.dataclasses import dataclass

from kt_engine.models.messages import Image, ToolCall, ToolMessage, ToolSchema, Usage
from kt_engine.session.parties import Address, Principal, PrincipalId, SessionId
from kt_engine.util.text import ChatText, Text


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file that the host will fetch when its message's turn has come."""

    name: Text
    mime: str
    size: int | None
    handle: Text


@dataclass(frozen=True, slots=True)
class Handoff:
    """Marks a child's turn, whose outcome goes to the call that began it and not to the chat."""

    parent: SessionId
    ticket: str
    steps: int
    """Its share of the parent's step pool."""
    kind: Literal["call", "job", "merge", "summary"] = "call"
    """The parent gets the outcome as an `Answer`, a `Message`, a `Note` or a `Summary`."""
    heading: Text = ""
    """For that message or note."""


@dataclass(frozen=True, slots=True)
class Citation:
    """A passage that the model was shown, and may cite by its number."""

    number: int
    title: Text
    url: str


@dataclass(frozen=True, slots=True)
class JsonFormat:
    schema: dict[str, JsonValue]
    request: Text
    """The words that ask a model for it."""


@dataclass(frozen=True, slots=True)
class ClientOptions:
    """What a calling program asks of the turn that its message opens."""

    instructions: Text = ""
    tools: tuple[ToolSchema, ...] = ()
    """The tools that the program runs itself."""
    strict: tuple[str, ...] = ()
    """The names of those whose arguments must fit their schema."""
    must_call: bool = False
    """Whether the turn must end in a call of one of them."""
    parallel: bool = True
    """Whether the program takes several calls at once."""
    own_tools: bool = True
    """Whether the creature's own tools are offered."""
    format: JsonFormat | None = None


@dataclass(frozen=True, slots=True)
class Message:
    text: ChatText
    sender: Principal
    address: Address | None = None
    """None for a caller who listens to the turn instead."""
    ref: str = ""
    """The host's own mark, which comes back on the outputs of the turn that this opens."""
    heading: ChatText = ""
    signature: Text = ""
    """The model is shown these above and below the text."""
    steers: bool = True
    """Whether it joins its sender's running turn, or waits for one of its own."""
    group: str | None = None
    """Messages of one group were sent as one, and share a turn."""
    images: tuple[Image, ...] = ()
    attachments: tuple[Attachment, ...] = ()
    handoff: Handoff | None = None
    hops: int = 0
    """How many messages that no person wrote have led to this one, itself included."""
    continues: bool = False
    """Whether it is a further part of its sender's last message, whose turn it then joins."""
    unfinished: bool = False
    """Whether a further part is likely, and so worth a short wait."""
    not_before: float = 0
    """It waits in the inbox until this time, and its sender's later messages wait behind it."""
    addressed: bool = True
    """False in a room where the creature is given every message, unless this one names it."""
    records: ChatText = ""
    """What was looked up for it, which the model is shown after the text."""
    citations: tuple[Citation, ...] = ()
    quoted: int = 0
    """How many characters at the start of the text are what it replies to."""
    missed: str = ""
    """The host's own mark of what was said before it that the session has not heard."""
    client: ClientOptions | None = None
    results: tuple[ToolMessage, ...] = ()
    """The results of the calls that the last turn handed to a calling program."""


@dataclass(frozen=True, slots=True)
class Stop:
    """Ends the running turn, and those that wait ahead of this, if they match."""

    principal: PrincipalId | None = None
    ref: str | None = None
    notice: Text = "Stopped."


@dataclass(frozen=True, slots=True)
class Answer:
    """What a waiting tool call has been waiting for: an approval, say."""

    ticket: str
    text: Text
    sender: Principal
    failed: bool = False
    steps: int = 0
    """What a child took from the step pool."""
    quoted: int = 0
    """How many characters at the start of the text are what it replies to."""


@dataclass(frozen=True, slots=True)
class Rewind:
    """Sets aside the log from the start of a turn onwards."""

    to: int


@dataclass(frozen=True, slots=True)
class Note:
    """Something for the model to know. It joins any running turn, and starts none."""

    text: Text
    heading: Text = ""
    is_own: bool = False
    """Whether the model is to take it for its own words, as in a history that a caller brings."""
    images: tuple[Image, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolMessage, ...] = ()
    """The calls that went with those own words, and what came of them."""


@dataclass(frozen=True, slots=True)
class Compact:
    """Asks for all but the last turn to be summarised, and to be told when it is."""

    sender: Principal
    address: Address | None = None
    ref: str = ""
    upto: int | None = None
    """Settled when it is taken up, so that it ends although the conversation goes on."""


@dataclass(frozen=True, slots=True)
class Summary:
    """What a summarising child reports. It has no text if it failed, and no error either if it
    was stopped."""

    child: SessionId
    text: Text
    usage: Usage
    error: Text
    ceilings: dict[str, int]
    truncated: bool = False
    refusal: Text | None = None
    """The host's notice, if it would not pay."""


Input = Message | Note | Stop | Answer | Rewind | Compact | Summary
