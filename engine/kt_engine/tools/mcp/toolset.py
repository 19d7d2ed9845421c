"""A creature's MCP servers, as tools."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from kt_engine.tools.function import tool
from kt_engine.tools.mcp.calls import DirectCall, MetaCall, named
from kt_engine.tools.mcp.listing import RemoteTool, describe_tool, describe_tools
from kt_engine.tools.mcp.server import Server
from kt_engine.tools.tool import Tool

log = logging.getLogger(__name__)

_MOST_DIRECT = 96  # OpenAI refuses every request that has over 128 tools


class McpTools:
    """Offers the tools of some MCP servers to a creature."""

    def __init__(self, servers: Sequence[Server]) -> None:
        self._servers = {server.name: server for server in servers}
        self._direct = [s for s in self._servers.values() if s.settings.expose == "direct"]
        self._started: list[Server] = []
        self._meta: tuple[Tool, ...] = (
            tool(name="mcp_list", read_only=True, repeatable=True)(self._list),
            MetaCall(servers=self._servers, timeout=max(map(_patience, servers), default=1)),
            tool(name="mcp_connect")(self._connect),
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

    async def start(self) -> None:
        for server in self._servers.values():
            await server.start()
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

    async def _list(self, server: str = "", tool: str = "") -> str:
        """List the MCP servers; with server, its tools; with tool too, that tool's args."""
        if not server:
            return "\n".join(f"{s.name}: {s.status[:200]}" for s in self._servers.values())
        found = named(self._servers, server)
        note = await found.refresh()
        if tool and (tool in found.tools or "*" not in tool):
            return note + describe_tool(found.find(tool))
        tools = [t for t in found.tools.values() if fnmatchcase(t.name, tool or "*")]
        return note + (describe_tools(tools) or "No tools.")

    async def _connect(self, name: str) -> str:
        """Retry a configured MCP server that is down."""
        server = named(self._servers, name)
        await server.connect()
        return f"{name}: {server.status}"

    async def _disconnect(self, server: str) -> str:
        """Close the connection to an MCP server. Its next use opens a new one."""
        found = named(self._servers, server)
        if not found.disconnect():
            return f"{server} stays connected, since a call to it is under way."
        return f"{server}: {found.status}"


def _patience(server: Server) -> float:
    """Enough to find a connection dead, close it, open another and make the call."""
    return 2 * server.settings.connect_timeout + server.settings.timeout + 10
