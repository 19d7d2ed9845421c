"""What a Python caller gets from a turn."""

from dataclasses import dataclass, field
from typing import Any, Generic, Literal

from typing_extensions import TypeVar

from kt_engine.models.messages import Usage
from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.replay import ToolUse

Out = TypeVar("Out", default=None)

_NO_OUTPUT: Any = None


@dataclass(frozen=True, slots=True)
class Activity:
    kind: Literal["tool_start", "tool_done", "tool_error"]
    detail: str
    """The tool's name."""


@dataclass(frozen=True, slots=True)
class TurnResult(Generic[Out]):
    status: Literal["ok", "error", "timeout", "interrupted"]
    text: str = ""
    """All that the model said in the turn, also before its tool calls."""
    error: str | None = None
    tool_calls: tuple[ToolUse, ...] = ()
    usage: Usage = field(default_factory=Usage)
    duration_s: float = 0.0
    answer: str = ""
    """The last thing that the model said."""
    output: Out = _NO_OUTPUT
    """The answer as the `output_type`, if one was asked for and the status is ok."""
    activities: tuple[Activity, ...] = ()

    @property
    def ok(self) -> bool:
        return self.status == "ok"


@dataclass(frozen=True, slots=True)
class TurnEnded:
    result: TurnResult


StreamEvent = TextChunk | Restart | Activity | TurnEnded
