"""The two ways to call a server's tool. Both resolve to the same `server.tool`."""

from collections.abc import Mapping
from dataclasses import dataclass

from pydantic import JsonValue

from kt_engine.config.hints import nearest
from kt_engine.models.messages import ToolSchema
from kt_engine.tools.function import FunctionTool
from kt_engine.tools.mcp.server import Server
from kt_engine.tools.tool import Action, ArgumentError, Tool, ToolContext, ToolReturn

_CALL = ToolSchema(
    "mcp_call",
    "Call a tool on an MCP server. Look up its name and args with mcp_list first.",
    {
        "type": "object",
        "properties": {
            "server": {"type": "string"},
            "tool": {"type": "string"},
            "args": {"type": "object", "additionalProperties": True},
        },
        "required": ["server", "tool"],
    },
)


@dataclass(frozen=True, kw_only=True)
class DirectCall(Tool):
    server: Server
    remote_name: str

    def resolve(self, arguments: Mapping[str, JsonValue]) -> Action:
        return self.server.action(self.remote_name)

    async def run(self, arguments: Mapping[str, JsonValue], context: ToolContext) -> ToolReturn:
        return await self.server.call(self.remote_name, arguments, context)


@dataclass(frozen=True, kw_only=True)
class MetaCall(Tool):
    servers: Mapping[str, Server]
    schema: ToolSchema = _CALL

    def resolve(self, arguments: Mapping[str, JsonValue]) -> Action:
        server, tool, _ = self._read(arguments)
        return server.action(tool)

    async def run(self, arguments: Mapping[str, JsonValue], context: ToolContext) -> ToolReturn:
        server, tool, args = self._read(arguments)
        return await server.call(tool, args, context)

    def _read(self, arguments: Mapping[str, JsonValue]) -> tuple[Server, str, dict[str, JsonValue]]:
        match {"args": None, **arguments}:
            case {"server": str(name), "tool": str(tool), "args": dict() | None as args, **rest}:
                if not rest:
                    return named(self.servers, name), tool, args or {}
        raise ArgumentError("give `server`, `tool`, and the tool's arguments as an object, `args`")


@dataclass(frozen=True, kw_only=True)
class ServerTool(FunctionTool):
    """A function that asks something of the server which one of its arguments names."""

    servers: Mapping[str, Server]

    def resolve(self, arguments: Mapping[str, JsonValue]) -> Action:
        server = self.servers.get(str(arguments.get("server", arguments.get("name"))))
        return Action(self.name, self.read_only, bool(server and server.settings.auth))


def named(servers: Mapping[str, Server], name: str) -> Server:
    if name not in servers:
        hint = nearest(name, servers)
        raise ArgumentError(f"no MCP server is configured as {name!r}. {hint}".rstrip("."))
    return servers[name]
