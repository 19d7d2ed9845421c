"""Creatures, sessions and turns: `import kt_engine as kt`.

Each name is imported when it is first used, so that importing any one module stays quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kt_engine import compose, errors, packages, testing, validate
    from kt_engine.creature.plugins import PluginBlockError
    from kt_engine.library.agent import Agent
    from kt_engine.library.live_team import EngineEvent, EventFilter, EventKind, Teammate
    from kt_engine.library.reader import SessionReader
    from kt_engine.library.results import Activity, TurnEnded, TurnResult
    from kt_engine.library.terrarium import Terrarium
    from kt_engine.library.typed_output import OutputError
    from kt_engine.models.messages import (
        AssistantMessage,
        Image,
        ToolCall,
        ToolMessage,
        Usage,
        UserMessage,
    )
    from kt_engine.models.model import Completion, Model, ModelRequest, Restart, TextChunk
    from kt_engine.models.settings import ModelSettings
    from kt_engine.session.events import File
    from kt_engine.store.teams import ChannelMessage
    from kt_engine.tools.context import TurnContext
    from kt_engine.tools.function import FunctionTool, tool
    from kt_engine.tools.options import Options
    from kt_engine.tools.setup import ToolSetup, ToolUnavailableError
    from kt_engine.tools.tool import ToolContext, ToolError, ToolResult
    from kt_engine.tools.web.settings import SearchSettings

__all__ = [
    "Activity",
    "Agent",
    "AssistantMessage",
    "ChannelMessage",
    "Completion",
    "EngineEvent",
    "EventFilter",
    "EventKind",
    "File",
    "FunctionTool",
    "Image",
    "Model",
    "ModelRequest",
    "ModelSettings",
    "Options",
    "OutputError",
    "PluginBlockError",
    "Restart",
    "SearchSettings",
    "SessionReader",
    "Teammate",
    "Terrarium",
    "TextChunk",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolMessage",
    "ToolResult",
    "ToolSetup",
    "ToolUnavailableError",
    "TurnContext",
    "TurnEnded",
    "TurnResult",
    "Usage",
    "UserMessage",
    "compose",
    "errors",
    "packages",
    "testing",
    "tool",
    "validate",
]

_MODULES = ("compose", "errors", "packages", "testing", "validate")
_HOMES = {
    "library.agent": ("Agent",),
    "creature.plugins": ("PluginBlockError",),
    "models.messages": (
        "AssistantMessage",
        "Image",
        "ToolCall",
        "ToolMessage",
        "Usage",
        "UserMessage",
    ),
    "models.model": ("Completion", "Model", "ModelRequest", "Restart", "TextChunk"),
    "models.settings": ("ModelSettings",),
    "library.reader": ("SessionReader",),
    "library.results": ("Activity", "TurnEnded", "TurnResult"),
    "session.events": ("File",),
    "store.teams": ("ChannelMessage",),
    "library.live_team": ("EngineEvent", "EventFilter", "EventKind", "Teammate"),
    "library.terrarium": ("Terrarium",),
    "tools.context": ("TurnContext",),
    "tools.function": ("FunctionTool", "tool"),
    "tools.options": ("Options",),
    "tools.setup": ("ToolSetup", "ToolUnavailableError"),
    "tools.tool": ("ToolContext", "ToolError", "ToolResult"),
    "tools.web.settings": ("SearchSettings",),
    "library.typed_output": ("OutputError",),
}


def _find(name: str) -> object:
    if name in _MODULES:
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            found = globals()[name] = getattr(import_module(f"{__name__}.{home}"), name)
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # or type checkers would let any misspelt name pass
    __getattr__ = _find
