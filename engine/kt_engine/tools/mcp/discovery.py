"""Asks a server for its tools, and gives each a name and a schema that providers accept.

A provider refuses the whole request for one tool that it does not like.
"""

import asyncio
import hashlib
import logging
import re
from typing import Any
from urllib.parse import unquote

import mcp_types as types
from jsonschema import Draft202012Validator, SchemaError  # type: ignore[import-untyped]
from mcp import Client
from mcp.client import MCPMessage, SendNext
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from kt_engine.models.messages import ToolSchema
from kt_engine.tools.mcp.content import method_tools
from kt_engine.tools.mcp.listing import RemoteTool
from kt_engine.tools.mcp.settings import ServerSettings

log = logging.getLogger(__name__)

_MOST_PAGES = 100
Schema = dict[str, Any]

_CHOICES = ("allOf", "anyOf", "oneOf")
_NOT_AT_THE_TOP = (*_CHOICES, "enum", "const", "not", "$ref")
_HOLD_SCHEMAS = (*_CHOICES, "items", "prefixItems", "additionalProperties", "not")
_NAME_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")


class Discovery:
    def __init__(self, settings: ServerSettings) -> None:
        self._settings = settings
        self._version = ""
        self._reported: set[str] = set()

    async def tools(self, client: Client) -> dict[str, RemoteTool]:
        """Those that the filter allows, sorted so that the prompt survives a reshuffle."""
        tools = {tool.name: tool for tool in await self._own_tools(client)}
        for method in method_tools(client.server_capabilities):
            if self._settings.allows(method.name):
                tools.setdefault(method.name, method)
        return tools

    async def _own_tools(self, client: Client) -> list[RemoteTool]:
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
            server = self._settings.name
            try:
                direct = direct_schema(server, tool.name, description, tool.input_schema)
            except UnfitSchemaError as error:
                self._report(f"tool {tool.name!r} can be called only through mcp_call: {error}")
        read_only = bool(tool.annotations and tool.annotations.read_only_hint)
        return RemoteTool(tool.name, description, tool.input_schema, read_only, direct)

    def _report(self, problem: str) -> None:
        if problem not in self._reported:
            self._reported.add(problem)
            log.warning("MCP server %s: %.500s", self._settings.name, problem)


class UnfitSchemaError(ValueError):
    """It cannot be mended."""


def direct_schema(server: str, tool: str, description: str, parameters: Schema) -> ToolSchema:
    schema = _mended(_flattened(parameters), parameters)
    try:
        Draft202012Validator.check_schema(schema, format_checker=None)
    except SchemaError as error:
        raise UnfitSchemaError(f"its schema is invalid at {error.json_path}") from error
    for key in schema["properties"]:
        if not re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", key):
            raise UnfitSchemaError(f"providers refuse an argument named {key!r}")
    return ToolSchema(_name(server, tool), description[:1024] or tool, schema)


def _name(server: str, tool: str) -> str:
    """Depends on no other tool, so it never changes hands. A hash keeps the odd ones apart."""
    name = f"{server}__{tool}"
    legal = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)[:64]
    looks_hashed = re.search(r"_[0-9a-f]{8}$", name)
    if legal == name and name.index("__") == len(server) and not looks_hashed:
        return name
    return f"{legal[:55]}_{hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:8]}"


def _flattened(root: Schema) -> Schema:
    """The top must be a plain object, so it takes in the properties of its alternatives."""
    branches = [b for key in _CHOICES if isinstance(root.get(key), list) for b in root[key]]
    properties: Schema = {}
    for branch in (*branches, root):
        if isinstance(branch, dict):
            for part in (_target(branch["$ref"], root) if "$ref" in branch else {}, branch):
                if isinstance(part, dict) and isinstance(part.get("properties"), dict):
                    properties |= part["properties"]
    top = {key: value for key, value in root.items() if key not in _NOT_AT_THE_TOP}
    return {**top, "type": "object", "properties": properties}


def _mended(schema: Any, root: Schema) -> Any:
    if isinstance(schema, list):
        return [_mended(item, root) for item in schema]
    if not isinstance(schema, dict):
        return schema
    mended = {key: value for key, value in schema.items() if key not in ("$schema", "$id")}
    if "$ref" in mended:
        _target(mended["$ref"], root)
    if isinstance(mended.get("items"), list):  # a tuple, as older drafts write it
        mended["prefixItems"] = mended.pop("items")
    kinds = mended.get("type")
    if "array" in (kinds if isinstance(kinds, list) else [kinds]):
        mended.setdefault("items", {})
    if not isinstance(mended.get("required", []), list):
        del mended["required"]
    for key, value in mended.items():
        if key in _HOLD_SCHEMAS:
            mended[key] = _mended(value, root)
        elif key in _NAME_SCHEMAS and isinstance(value, dict):
            mended[key] = {name: _mended(item, root) for name, item in value.items()}
    return mended


def _target(reference: object, root: Schema) -> object:
    start, *steps = unquote(str(reference)).split("/")
    node: Any = root if start == "#" else None
    if steps and steps[0] in _NOT_AT_THE_TOP:
        node = None
    for step in steps:
        if isinstance(node, list):
            node = {str(index): item for index, item in enumerate(node)}
        key = step.replace("~1", "/").replace("~0", "~")
        node = node.get(key) if isinstance(node, dict) else None
    if node is None:
        raise UnfitSchemaError(f"its schema refers to {reference!r}, which is not in it")
    return node
