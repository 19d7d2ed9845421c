"""A creature's MCP servers, as tools."""

import asyncio
import logging
from collections.abc import Mapping, Sequence

from kt_engine.tools.function import tool
from kt_engine.tools.mcp.calls import DirectCall, MetaCall, ServerTool, named
from kt_engine.tools.mcp.credentials import Credentials
from kt_engine.tools.mcp.listing import RemoteTool
from kt_engine.tools.mcp.server import Server
from kt_engine.tools.tool import Tool, ToolContext, ToolResult, ToolReturn

log = logging.getLogger(__name__)

_MOST_DIRECT = 96  # OpenAI refuses every request that has over 128 tools
_ASKING_SECONDS = 3600


class McpTools:
    """Offers the tools of some MCP servers to a creature."""

    def __init__(self, servers: Sequence[Server]) -> None:
        self._servers = {server.name: server for server in servers}
        self._direct = [s for s in self._servers.values() if s.settings.expose == "direct"]
        self._started: list[Server] = []
        listing = tool(name="mcp_list", read_only=True, repeatable=True)(self._list)
        self._meta: tuple[Tool, ...] = (
            ServerTool(**vars(listing), servers=self._servers),
            MetaCall(servers=self._servers, timeout=max(map(_patience, servers), default=1)),
            ServerTool(**vars(tool(name="mcp_connect")(self._connect)), servers=self._servers),
            tool(name="mcp_disconnect")(self._disconnect),
        )
        self._tools: Sequence[Tool] = self._meta
        self._listings: list[Mapping[str, RemoteTool]] = [{} for _ in self._direct]

    def tools(self) -> Sequence[Tool]:
        if (listings := [server.tools for server in self._direct]) != self._listings:
            self._listings, self._tools = listings, (*self._meta, *self._direct_tools())
        return self._tools

    def namespaces(self) -> Sequence[str]:
        return list(self._servers)

    async def start(self, credentials: Credentials | None = None) -> None:
        for server in self._servers.values():
            await server.start(credentials)
            self._started.append(server)
        for server in self._servers.values():
            await server.started()

    async def stop(self) -> None:
        started, self._started = self._started, []
        await asyncio.gather(*(server.stop() for server in started))

    def _direct_tools(self) -> list[Tool]:
        tools: list[Tool] = [
            DirectCall(
                schema=remote.direct,
                read_only=remote.read_only,
                timeout=_patience(server),
                server=server,
                remote_name=remote.name,
            )
            for server in self._direct
            for remote in server.tools.values()
            if remote.direct
        ]
        if len(tools) > _MOST_DIRECT:
            warning = "Only %d of %d MCP tools are offered by name. Choose them with `tools`"
            log.warning(warning, _MOST_DIRECT, len(tools))
        return tools[:_MOST_DIRECT]

    async def _list(self, context: ToolContext, server: str = "", tool: str = "") -> ToolReturn:
        """List the MCP servers; with server, its tools; with tool too, that tool's args."""
        if server:
            return await named(self._servers, server).describe(tool, context)
        return ToolResult("\n".join(f"{s.name}: {s.status[:200]}" for s in self._servers.values()))

    async def _connect(self, context: ToolContext, name: str) -> ToolReturn:
        """Retry a configured MCP server that is down."""
        server = named(self._servers, name)

        async def report(connection: object) -> ToolResult:
            return ToolResult(f"{name}: {'connected' if server.is_personal else server.status}")

        return await server.use(context, report)

    async def _disconnect(self, server: str) -> str:
        """Close the connection to an MCP server. Its next use opens a new one."""
        found = named(self._servers, server)
        if not found.disconnect():
            return f"{server} stays connected, since a call to it is under way."
        return f"{server}: {found.status}"


def _patience(server: Server) -> float:
    """Enough to find a connection dead, open another, make the call and ask a person."""
    return 2 * server.settings.connect_timeout + server.settings.timeout + _ASKING_SECONDS
