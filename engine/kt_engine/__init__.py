"""Creatures, sessions and turns: `import kt_engine as kt`."""

from kt_engine import errors
from kt_engine.agent import Agent
from kt_engine.creature.plugins import PluginBlockError
from kt_engine.models.messages import AssistantMessage, Image, ToolCall, Usage
from kt_engine.models.model import Completion, Model, ModelRequest, Restart, TextChunk
from kt_engine.models.settings import ModelSettings
from kt_engine.results import Activity, TurnEnded, TurnResult
from kt_engine.session.events import File
from kt_engine.tools.function import FunctionTool, tool
from kt_engine.tools.tool import ToolContext, ToolError, ToolResult

__all__ = [
    "Activity",
    "Agent",
    "AssistantMessage",
    "Completion",
    "File",
    "FunctionTool",
    "Image",
    "Model",
    "ModelRequest",
    "ModelSettings",
    "PluginBlockError",
    "Restart",
    "TextChunk",
    "ToolCall",
    "ToolContext",
    "ToolError",
    "ToolResult",
    "TurnEnded",
    "TurnResult",
    "Usage",
    "errors",
    "tool",
]
