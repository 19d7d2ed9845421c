"""A creature's own chat commands, and the way in which those that are functions run.

A function runs as the one tool call of a session of its own. So it is stored before it starts,
holds up nothing else, can be stopped, and is not repeated after a crash.
"""

import json
import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from dataclasses import dataclass, replace

from pydantic import JsonValue

from kt_engine.models.messages import AssistantMessage, CallId, ToolCall, ToolMessage
from kt_engine.models.model import Completion, Delta, ModelRequest
from kt_engine.session.silence import MARKER
from kt_engine.tools.tool import ArgumentError, Tool, ToolContext, ToolError, ToolResult, ToolReturn

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CreatureCommand:
    """It has either `expand` or `function`."""

    description: str
    expand: Callable[[str], str] | None = None
    """Turns what follows the command into the asker's message. It may raise `ArgumentError`."""
    function: "CommandFunction | None" = None
    owners_only: bool = False
    is_implied: bool = False
    """Whether it is a skill that the config does not name under `commands`."""


@dataclass(frozen=True, kw_only=True)
class CommandFunction(Tool):
    """Wraps a command's function, since people read its result and no model does."""

    inner: Tool

    async def run(self, arguments: Mapping[str, JsonValue], context: ToolContext) -> ToolReturn:
        try:
            result = await self.inner.run(self._wanted(arguments), context)
        except ArgumentError as error:
            raise ToolError(f"The command {self.name} cannot use that: {error}.") from None
        except ToolError:
            raise
        except Exception:
            log.exception("The command %s failed", self.name)
            raise ToolError(
                f"The command {self.name} failed. Please tell whoever runs me."
            ) from None
        if isinstance(result, ToolResult) and not (
            str(result.output or "").strip() or result.error
        ):
            return replace(result, output=MARKER if result.files or result.reaction else "Done.")
        return result

    def _wanted(self, arguments: Mapping[str, JsonValue]) -> Mapping[str, JsonValue]:
        """A function need not take `args`, and its default stands in for a blank."""
        schema = self.inner.schema.parameters
        return arguments if schema.get("properties" if arguments["args"] else "required") else {}


class CommandModel:
    """Stands in for a model: it makes the call that `/name args` asks for, and says the result."""

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        if isinstance(last := request.messages[-1], ToolMessage):
            message = AssistantMessage(last.text)
        else:
            name, _, args = last.text.removeprefix("/").partition(" ")
            call = ToolCall(CallId("command"), name, json.dumps({"args": args}))
            message = AssistantMessage(calls=(call,))
        yield Completion(message, model="")

    async def close(self) -> None:
        pass
