"""Creatures as tools, through the MCP SDK's own client."""

import asyncio
import io
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx2
import mcp
import pytest
from mcp.client.stdio import StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from kt_gateway.config.load import load_config
from kt_gateway.db.storage import open_store
from tests.emulators.models import fails
from tests.end_to_end.process import COMMAND
from tests.gateway.web.api.client import BEARER, talk
from tests.waiting import until
from tests.world import WORKER


@asynccontextmanager
async def over_http(api, **options):
    async with httpx2.AsyncClient(headers=BEARER, timeout=20) as http:
        transport = streamable_http_client(f"{api.url}/mcp", http_client=http)
        async with mcp.Client(transport, **options) as client:
            yield client


def over_stdio(world):
    config = str(world.folder / "gateway.yaml")
    return mcp.Client(StdioServerParameters(command=COMMAND, args=["mcp", "--config", config]))


async def said(client, tool="worker", error=False, **arguments):
    result = await client.call_tool(tool, arguments)
    assert result.is_error == error, result
    return result.content[0].text


async def converse(client, model):
    [tool, *_] = (await client.list_tools()).tools
    assert (tool.name, "Has a tool for each" in tool.description) == ("worker", True)
    assert "one conversation" in tool.input_schema["properties"]["session"]["description"]
    assert await said(client, message="one", session="s") == "re one"
    assert await said(client, message="two", session="s") == "re two"
    assert [text for _, text in talk(model.requests[-1])] == ["one", "re one", "two"]
    model.script(fails(400, "No such luck."))
    assert "No such luck" in await said(client, message="three", error=True)


async def cancel_a_call(client, world, model):
    model.script(world.work.call)
    call = asyncio.create_task(said(client, message="dig"))
    await world.work.begun()
    call.cancel()
    async with open_store(load_config(world.folder / "gateway.yaml")) as store:
        await until(lambda: store.database.query("SELECT 1 FROM runs WHERE status = 'stopped'"))


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_client_calls_a_creature_over_http(api, world, model, mode):
    await api.start(http={"mcp": True}, creatures={"worker": WORKER, "the café": WORKER})
    async with over_http(api, mode=mode) as client:
        await converse(client, model)
        assert await said(client, "the_caf_", message="hello") == "re hello"
        assert "Did you mean `worker`" in await said(client, "wroker", True, message="hello")
        assert "Did you mean `message`" in await said(client, error=True, mesage="hello")
        assert "blank" in await said(client, error=True, message=" ")
        if mode == "auto":  # the old protocol cancels by a message, which needs a stored session
            await cancel_a_call(client, world, model)


async def test_a_body_that_the_sdk_would_not_take_is_refused_with_the_limit(api):
    await api.start(http={"mcp": True})
    refusal = await api.call("POST", "/mcp", 413, data=io.BytesIO(b" " * (4 * 2**20 + 1)))
    assert "limit of 4 MB" in refusal["error"]["message"]


@pytest.mark.slow
@pytest.mark.sqlite
async def test_over_stdio_the_running_gateway_takes_the_turns(api, world, model):
    await api.start()
    async with over_stdio(world) as client:
        await converse(client, model)
        await cancel_a_call(client, world, model)
        async with api.request("GET", "/metrics") as response:
            assert 'kt_turns_total{source="caller",status="done"} 2' in await response.text()
        await world.stop()
        assert "kt-gateway serve" in await said(client, message="hello", error=True)


@pytest.mark.sqlite
@pytest.mark.slow
async def test_with_no_gateway_it_runs_them_itself_until_one_starts(api, world, model):
    world.configure()
    async with over_stdio(world) as client:
        await converse(client, model)
        await cancel_a_call(client, world, model)
        await api.start()
        assert await said(client, message="four", session="s") == "re four"
    assert len(model.requests[-1].messages) == 5
    async with api.request("GET", "/metrics") as response:
        assert 'kt_turns_total{source="caller",status="done"} 1' in await response.text()


@pytest.mark.slow
def test_the_gateway_loads_neither_sdk_until_it_is_used():
    check = (
        "import sys, kt_gateway.app.gateway; print({'mcp', 'prometheus_client'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
