"""Creatures, sessions and turns: `import kt_engine as kt`."""

from kt_engine import errors
from kt_engine.agent import Agent
from kt_engine.models.messages import Image, Usage
from kt_engine.models.model import Model, Restart, TextChunk
from kt_engine.models.settings import ModelSettings
from kt_engine.results import Activity, TurnEnded, TurnResult
from kt_engine.session.events import File
from kt_engine.tools.function import FunctionTool, tool
from kt_engine.tools.tool import ToolContext, ToolResult

__all__ = [
    "Activity",
    "Agent",
    "File",
    "FunctionTool",
    "Image",
    "Model",
    "ModelSettings",
    "Restart",
    "TextChunk",
    "ToolContext",
    "ToolResult",
    "TurnEnded",
    "TurnResult",
    "Usage",
    "errors",
    "tool",
]
