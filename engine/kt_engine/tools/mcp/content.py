"""A server's resources and prompts. They are offered as more of its tools, named as the protocol
names their methods, so the model needs no other way to reach them."""

from collections.abc import Iterator, Mapping

import mcp_types as types
from mcp import Client
from pydantic import JsonValue

from kt_engine.tools.mcp.listing import RemoteTool
from kt_engine.tools.tool import ArgumentError

_TEXT: JsonValue = {"type": "string"}


def _tool(name: str, description: str, *required: str, **others: JsonValue) -> RemoteTool:
    properties = dict.fromkeys(required, _TEXT) | others
    schema: dict[str, JsonValue] = {"type": "object", "properties": properties}
    return RemoteTool(name, description, schema | {"required": [*required]}, True, is_method=True)


_FOR_RESOURCES = (
    _tool("resources/list", "Lists its resources, which are documents to read.", cursor=_TEXT),
    _tool("resources/templates/list", "Lists the URI templates of more resources.", cursor=_TEXT),
    _tool("resources/read", "Reads the resource at a `uri`.", "uri"),
)
_FOR_PROMPTS = (
    _tool("prompts/list", "Lists its prompts, which are instructions for tasks.", cursor=_TEXT),
    _tool("prompts/get", "Gets a prompt by its `name`.", "name", arguments={"type": "object"}),
)


def method_tools(capabilities: types.ServerCapabilities) -> Iterator[RemoteTool]:
    yield from _FOR_RESOURCES if capabilities.resources is not None else ()
    yield from _FOR_PROMPTS if capabilities.prompts is not None else ()


async def call_method(
    client: Client,
    method: str,
    args: Mapping[str, JsonValue],
    responses: types.InputResponses | None,
    state: str | None,
) -> types.CallToolResult:
    cursor = str(args.get("cursor") or "") or None
    match method, {"arguments": None, **args}:
        case "resources/list", _:
            resources = await client.list_resources(cursor=cursor)
            lines = [_line(f"{r.uri} ({r.name})", r.description) for r in resources.resources]
            return _page(lines, resources.next_cursor)
        case "resources/templates/list", _:
            templates = await client.list_resource_templates(cursor=cursor)
            lines = [_line(t.uri_template, t.description) for t in templates.resource_templates]
            return _page(lines, templates.next_cursor)
        case "prompts/list", _:
            prompts = await client.list_prompts(cursor=cursor)
            return _page([*map(_prompt_line, prompts.prompts)], prompts.next_cursor)
        case "resources/read", {"uri": str(uri)}:
            read = await client.read_resource(uri, input_responses=responses, request_state=state)
            parts = [types.EmbeddedResource(resource=part) for part in read.contents]
            return types.CallToolResult(content=[*parts])
        case "prompts/get", {"name": str(name), "arguments": dict() | None as given}:
            values = {key: str(value) for key, value in (given or {}).items()}
            prompt = await client.get_prompt(
                name, values, input_responses=responses, request_state=state
            )
            pairs = ((types.TextContent(text=f"[{m.role}]"), m.content) for m in prompt.messages)
            return types.CallToolResult(content=[block for pair in pairs for block in pair])
    raise ArgumentError(f"those are not the args of {method}. mcp_list shows them")


def _prompt_line(prompt: types.Prompt) -> str:
    arguments = (a.name if a.required else f"{a.name}?" for a in prompt.arguments or ())
    return _line(f"{prompt.name}({', '.join(arguments)})", prompt.description)


def _line(name: str, description: str | None) -> str:
    return f"{name}: {' '.join(description.split())}" if description else name


def _page(lines: list[str], cursor: str | None) -> types.CallToolResult:
    more = [f"[There are more. Call again with the cursor {cursor}]"] if cursor else []
    text = "\n".join([*lines, *more]) or "There are none."
    return types.CallToolResult(content=[types.TextContent(text=text)])
