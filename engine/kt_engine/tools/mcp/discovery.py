"""Asking a server for its tools, such that a bad one costs only itself."""

import asyncio
import logging
from typing import Any

import mcp_types as types
from mcp import Client
from mcp.client import MCPMessage, SendNext
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from kt_engine.tools.mcp.direct import UnfitSchemaError, direct_schema
from kt_engine.tools.mcp.listing import RemoteTool
from kt_engine.tools.mcp.settings import ServerSettings

log = logging.getLogger(__name__)

_MOST_PAGES = 100


class Discovery:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._version = ""
        self._reported: set[str] = set()

    async def tools(self, client: Client) -> list[RemoteTool]:
        """Those that the filter allows, sorted so that the prompt survives a reshuffle."""
        if client.server_capabilities.tools is None:
            return []
        self._version = client.protocol_version
        found: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(_MOST_PAGES):
            page = await client.list_tools(cursor=cursor)
            found |= {tool.name: tool for tool in page.tools if self._settings.allows(tool.name)}
            if not (cursor := page.next_cursor):
                break
        return await asyncio.to_thread(lambda: [self._read(found[name]) for name in sorted(found)])

    async def drop_malformed(self, message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
        """Client middleware. The SDK would reject a whole list for one entry."""
        result = await send(message)
        if message.method != "tools/list" or not isinstance(result.get("tools"), list):
            return result
        return {**result, "tools": [t for t in result["tools"] if self._is_valid(t, result)]}

    def _is_valid(self, entry: object, page: dict[str, Any]) -> bool:
        try:
            validate_server_result("tools/list", self._version, {**page, "tools": [entry]})
        except ValidationError as error:
            faults = [fault for fault in error.errors() if fault["loc"][:1] == ("tools",)]
            if faults:
                name = entry.get("name") if isinstance(entry, dict) else entry
                where = ".".join(map(str, faults[0]["loc"][2:]))
                self._report(f"tool {name!r} is left out. {where}: {faults[0]['msg']}")
            return not faults
        return True

    def _read(self, tool: types.Tool) -> RemoteTool:
        description, direct = tool.description or tool.title or "", None
        if self._settings.expose == "direct":
            try:
                direct = direct_schema(
                    self._settings.name, tool.name, description, tool.input_schema
                )
            except UnfitSchemaError as error:
                self._report(f"tool {tool.name!r} can be called only through mcp_call: {error}")
        read_only = bool(tool.annotations and tool.annotations.read_only_hint)
        return RemoteTool(tool.name, description, tool.input_schema, read_only, direct)

    def _report(self, problem: str) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            log.warning("MCP server %s: %.500s", self._settings.name, problem)
