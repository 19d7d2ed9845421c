"""The Tool seam."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from kt_engine.errors import KTError
from kt_engine.models.messages import Image, ToolSchema
from kt_engine.session.events import File, WaitEnded
from kt_engine.session.parties import Address, Audience, Principal, SessionId


@dataclass(frozen=True, slots=True)
class ToolContext:
    """All that a tool knows of the turn that called it. There is no global current chat."""

    agent_name: str
    session: SessionId
    audience: Audience
    sender: Principal
    address: Address | None
    working_dir: Path
    """The audience's workspace."""
    ticket: str
    """Names this call within its session. An `Answer` to a `Wait` must quote it."""
    waited: WaitEnded | None = None
    """Set when the call is made again, after it returned `Wait`."""


@dataclass(frozen=True, slots=True)
class ToolResult:
    output: str = ""
    error: str | None = None
    images: tuple[Image, ...] = ()
    """For the model to look at."""
    files: tuple[File, ...] = ()
    """To be sent to the conversation."""


@dataclass(frozen=True, slots=True)
class Wait:
    """Suspends the turn. The call is made again when an answer comes, or the time is up."""

    seconds: float


class ArgumentError(KTError):
    """The tool did nothing, since its arguments were wrong. The message is for the model."""


@dataclass(frozen=True, kw_only=True)
class Tool(ABC):
    schema: ToolSchema
    repeatable: bool = False
    """Whether a call that a crash cut off may simply be made again."""
    timeout: float = 600
    max_output: int = 262_144

    @property
    def name(self) -> str:
        return self.schema.name

    @abstractmethod
    async def run(
        self, arguments: Mapping[str, JsonValue], context: ToolContext
    ) -> ToolResult | Wait:
        """Any exception becomes a result that the model reads."""
