"""The MCP server, which offers each creature as a tool."""

import re
from collections.abc import Collection
from importlib.metadata import version
from typing import Any

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server

from kt_engine.config.hints import nearest
from kt_engine.errors import InvalidRequestError, KTError, NotFoundError, TurnError
from kt_engine.util.text import Text, redact
from kt_gateway.config.descriptions import Described
from kt_gateway.web.api.questions import CallerMessage, Question
from kt_gateway.web.api.route import parse
from kt_gateway.web.api.shapes import Given, Name
from kt_gateway.web.mcp.run_client import RunClient


class Arguments(Given):
    message: Text
    """What to ask or tell it. It knows nothing of your conversation but this."""
    session: Name | None = None
    """A name of your choice. Calls with one name are one conversation; with none, each is new."""


def build_server(client: RunClient) -> Server[Any]:
    hosted = client.services.engine.creatures
    creatures = _by_tool_name(hosted)
    schema = Arguments.model_json_schema(schema_generator=Described)

    async def list_tools(*_: object) -> types.ListToolsResult:
        tools = [
            types.Tool(
                name=tool,
                description=f"Ask the agent {name}. {hosted[name].description}".strip(),
                input_schema=schema,
            )
            for tool, name in creatures.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if (tool := params.name) not in creatures:
                raise NotFoundError(f"there is no tool `{tool}`. {nearest(tool, creatures)}")
            arguments = parse(Arguments, params.arguments or {})
            text, failed = await _answer(client, creatures[tool], arguments), False
        except KTError as error:
            text, failed = redact(str(error)), True
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    return Server(
        "kt-gateway",
        version=version("kt-gateway"),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def _answer(client: RunClient, creature: str, arguments: Arguments) -> str:
    if (said := CallerMessage(arguments.message)).is_empty:
        raise InvalidRequestError("`message` is blank. Say what the agent is to do")
    with anyio.CancelScope(shield=True):  # or it might be stored, and its id be lost
        id = await client.ask(
            Question(creature=creature, said=said, session_name=arguments.session)
        )
    run = None
    try:
        run = await client.result(id)
    finally:
        if not run:  # the call was cancelled, and no one will read the answer
            with anyio.CancelScope(shield=True):
                await client.services.runs.stop(id)
    if not run or run.status == "stopped":
        raise TurnError("the turn was stopped. Ask again if need be")
    if run.status == "failed":
        raise TurnError(f"the turn failed: {client.caller.error(run.error)}")
    return run.reply or "(It had nothing to say.)"


def _by_tool_name(creatures: Collection[str]) -> dict[str, str]:
    """Clients hand tools' names on to models, which take only these characters."""
    named: dict[str, str] = {}
    for creature in creatures:
        tool = re.sub(r"[^A-Za-z0-9_-]", "_", creature)[:56]
        while tool in named or (tool != creature and tool in creatures):
            tool += "_"
        named[tool] = creature
    return named
