"""The Tool seam."""

import re
from abc import ABC, abstractmethod
from asyncio import Future
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from pydantic import JsonValue

from kt_engine.errors import ConfigError, KTError
from kt_engine.models.messages import Image, ToolSchema
from kt_engine.session.events import File, WaitEnded
from kt_engine.session.inputs import Citation, Input
from kt_engine.session.outputs import Choice
from kt_engine.session.parties import Address, SessionId
from kt_engine.store.journal import Journal
from kt_engine.store.store import Store
from kt_engine.tools.context import TurnContext

if TYPE_CHECKING:
    from kt_engine.tools.mcp.credentials import Credentials


@dataclass(frozen=True, slots=True)
class EngineAccess:
    """For built-in tools that work on the session itself."""

    store: Store
    tools: Mapping[str, "Tool"]
    send: Callable[[SessionId, Input], None]
    """Stores an input together with the call's result."""
    journal: Journal | None = None
    file_versions: dict[str, str] = field(default_factory=dict)
    """For a file tool: what the session last saw of each file. The call keeps it up to date."""
    read_only: bool = False
    """Whether only what changes nothing may run, as in a side thread."""
    wait: Callable[["Wait", Future[Any]], Awaitable[WaitEnded]] | None = None
    """Waits with the call still running. It ends early once the future is done."""


@dataclass(frozen=True, slots=True)
class ToolContext(TurnContext):
    """All that a tool knows of the turn that called it. There is no global current chat."""

    address: Address | None
    ref: str
    """The host's mark on the message that opened the turn."""
    working_dir: Path
    """The audience's workspace. Sandboxed code can change anything in it, at any time."""
    media_dir: Path
    """For the files that results refer to, where no tool can change them. It may not exist yet."""
    ticket: str
    """Names this call. An `Answer` to a `Wait` must quote it."""
    engine: EngineAccess
    waited: WaitEnded | None = None
    """Set when the call is made again, after it returned `Wait` or `Delegate`."""
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """A custom tool's own keys in the creature's config, unless it has a class for them."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    output: str = ""
    error: str | None = None
    images: tuple[Image, ...] = ()
    """For the model to look at."""
    files: tuple[File, ...] = ()
    """To be sent to the conversation."""
    reaction: str = ""
    """An emoji to put on the message that is being answered."""
    citations: tuple[Citation, ...] = ()
    """The numbered passages in the output."""

    def __post_init__(self) -> None:
        """A mistake is raised here, inside the tool, so that only its own call fails."""
        _require_list(self.images, Image, "images=[kt.Image(path, mime)]")
        _require_list(self.files, File, "files=[kt.File(path, name, mime)]")


def _require_list(items: object, kind: type, form: str) -> None:
    if not isinstance(items, Collection) or not all(isinstance(item, kind) for item in items):
        raise TypeError(f"ToolResult takes {form}, not {items!r:.200}")


@dataclass(frozen=True, slots=True)
class Wait:
    """Suspends the turn. The call is made again when an answer comes, or the time is up."""

    seconds: float
    question: str = ""
    """Put to the turn's principal, whose next message is then the answer."""
    choices: tuple[Choice, ...] = ()
    state: str = ""
    """The tool's own note, which is logged and comes back as `waited.state`."""


@dataclass(frozen=True, slots=True)
class Delegate:
    """Has a child session do a task, and waits for it as `Wait` does."""

    creature: str | None
    """None for a fork of this very session."""
    task: str
    seconds: float


ToolReturn = ToolResult | Wait | Delegate


@dataclass(frozen=True, slots=True)
class Action:
    name: str
    """A tool's name, or `server.tool`."""
    read_only: bool | None
    """None if that shows only as it runs. The tool must then heed `engine.read_only` itself."""
    uses_credentials: bool = False
    """Whether it acts under someone's sign-in to another service."""


class ToolError(KTError):
    """An expected failure. The model reads the message, and nothing is logged."""


class ArgumentError(KTError):
    """The tool did nothing, since its arguments were wrong. The message is for the model."""


@dataclass(frozen=True, kw_only=True)
class Tool(ABC):
    schema: ToolSchema
    manual: str = ""
    """What `info` says of it, beyond the description that every request pays for."""
    read_only: bool = False
    delegates: bool = False
    """Whether it is a sub-agent, and so draws on the step pool."""
    always_asks: bool = False
    """Whether each single call needs approval, whatever the rules and grants say."""
    may_background: bool = False
    """Whether the model is offered a `background` argument, which the engine takes care of."""
    repeatable: bool = False
    """Whether a call that a crash cut off may simply be made again."""
    timeout: float = 600
    max_output: int = 30_000

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", self.name):
            raise ConfigError(f"tool {self.name!r}: name it with up to 64 of A-Z a-z 0-9 _ -")

    @property
    def name(self) -> str:
        return self.schema.name

    def resolve(self, arguments: Mapping[str, JsonValue]) -> Action:
        """What a call would really do. Rules and grants go by this. May raise `ArgumentError`."""
        return Action(self.name, self.read_only)

    @abstractmethod
    async def run(self, arguments: Mapping[str, JsonValue], context: ToolContext) -> ToolReturn:
        """Any exception becomes a result that the model reads."""


class Toolset(Protocol):
    """Tools that come and go, and need something to be running."""

    def tools(self) -> Sequence[Tool]:
        """Those on offer now. The same object is returned until they change."""

    def namespaces(self) -> Sequence[str]:
        """What may stand before the dot in its actions' names."""

    async def start(self, credentials: "Credentials | None" = None) -> None:
        """Returns within seconds, and does not raise for a part that is not working yet."""

    async def stop(self) -> None: ...
