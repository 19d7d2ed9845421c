"""What servers offer, and how `mcp_list` words it."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from pydantic import JsonValue

from kt_engine.config.hints import nearest
from kt_engine.models.messages import ToolSchema
from kt_engine.tools.tool import ArgumentError

_ROOM = 28_000  # a result is cut at 30,000 characters


@dataclass(frozen=True, slots=True)
class RemoteTool:
    name: str
    """Exactly as the server spells it."""
    description: str
    parameters: dict[str, JsonValue]
    read_only: bool
    direct: ToolSchema | None = None
    """How it is offered to the model by name, if it is."""
    is_method: bool = False
    """Whether it stands for one of the protocol's methods for resources and prompts."""


def find_tool(server: str, tools: Mapping[str, RemoteTool], name: str) -> RemoteTool:
    """Takes only the exact name. A server may be laxer, which would let a call slip past a rule."""
    if name not in tools:
        hint = nearest(name, tools)[:1000]
        raise ArgumentError(f"MCP server {server} has no tool {name!r}. {hint}".rstrip("."))
    return tools[name]


def describe(server: str, tools: Mapping[str, RemoteTool], pattern: str) -> str:
    """Describes the one tool of that name, or else lists those that match."""
    if pattern and (pattern in tools or "*" not in pattern):
        return _describe_tool(find_tool(server, tools, pattern))
    matching = [tool for tool in tools.values() if fnmatchcase(tool.name, pattern or "*")]
    return _describe_tools(matching) or "No tools."


def _describe_tools(tools: Collection[RemoteTool]) -> str:
    """A line for each. Descriptions shrink until every name fits."""
    for width in (200, 80, 30, 0):
        text = "\n".join(_line(tool, width) for tool in tools)
        if len(text) <= _ROOM:
            return text
    shown = text[:_ROOM].splitlines()[:-1]
    more = f"[{len(tools) - len(shown)} more. Give `tool` a pattern, such as *search*.]"
    return "\n".join([*shown, more])


def _describe_tool(tool: RemoteTool) -> str:
    schema = json.dumps(tool.parameters, ensure_ascii=False, separators=(",", ":"))
    description = tool.description[: max(_ROOM - len(schema), 500)]
    return f"{_line(tool, 0)}\n{description}\nSchema of args: {schema}"


def _line(tool: RemoteTool, width: int) -> str:
    name = f"{tool.name} (read-only)" if tool.read_only else tool.name
    summary = " ".join(tool.description.split())
    if not width or not summary:
        return name
    return f"{name}: {summary[:width]}{'…' if len(summary) > width else ''}"
