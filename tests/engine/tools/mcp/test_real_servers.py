"""Servers whose protocol code is not ours."""

import asyncio
import json
import os
import shlex
import socket
import sys

import pytest
import uvicorn

from kt_engine.tools.tool import ArgumentError, ToolError
from tests.engine.tools.mcp import modern
from tests.waiting import until


@pytest.fixture(params=["stdio", "streamable_http", "sse", "http"])
async def settings(request, rig):
    if request.param == "stdio":
        yield {"command": sys.executable, "args": [modern.__file__]}
        return
    server, streamable = modern.build(), request.param == "streamable_http"
    app, path = (server.streamable_http_app(), "mcp") if streamable else (server.sse_app(), "sse")
    site = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        serving = asyncio.create_task(site.serve([listener]))
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/{path}"
        yield {"transport": request.param, "url": url}
        await rig.stop()
        site.should_exit = True
        await serving


async def test_the_sdks_server_is_called_and_followed_on_every_transport(rig, settings):
    await rig.start(expose="direct", **settings)
    assert (await rig.call("add", a=1, b=2)).output == "3"
    assert "b" in (await rig.run("toy__add", a=1)).error
    await rig.call("learn")
    await until(lambda: "toy__learnt" in rig.tools)


@pytest.mark.slow
@pytest.mark.parametrize("settings", ["streamable_http"], indirect=True)
async def test_resources_and_prompts_are_reached_through_the_same_four_tools(rig, settings):
    await rig.start(expose="direct", **settings)
    assert list(rig.tools)[4:] == ["toy__add", "toy__learn"]
    assert "resources/read (read-only)" in (await rig.run("mcp_list", server="toy")).output

    async def output(method, **args):
        return (await rig.call(method, **args)).output

    assert await output("resources/list") == "notes://today (today): What is planned."
    assert await output("resources/templates/list") == "notes://day/{day}"
    assert await output("resources/read", uri="notes://day/5") == "notes://day/5:\nnothing on 5"
    assert await output("prompts/list") == "review(text, tone?): Reviews a text."
    prompt = await output("prompts/get", name="review", arguments={"text": "it"})
    assert prompt == "[user]\nBe kind about it."
    with pytest.raises(ToolError, match="notes://nowhere"):
        await output("resources/read", uri="notes://nowhere")
    with pytest.raises(ArgumentError):
        await output("resources/read")

    await rig.start(tools=["add"], **settings)
    with pytest.raises(ArgumentError):
        await output("resources/read", uri="notes://today")


@pytest.mark.skipif(
    not os.environ.get("KT_TEST_MCP_SERVER"),
    reason="set KT_TEST_MCP_SERVER to the command that runs mcp-server-time",
)
async def test_the_time_server_is_listed_called_and_recovers_from_a_kill(rig):
    command, *args = shlex.split(os.environ["KT_TEST_MCP_SERVER"])
    await rig.start(name="time", command=command, args=args, expose="direct")
    assert "convert_time" in (await rig.run("mcp_list", server="time")).output
    noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    before = await rig.run("mcp_call", server="time", tool="convert_time", args=noon)
    assert "T21:00" in json.loads(before.output)["target"]["datetime"]
    assert (await rig.run("time__get_current_time", timezone="Nowhere/Land")).error

    [victim] = [process for process in rig.processes() if not process.children()]
    victim.kill()
    assert "T21:00" in (await rig.run("time__convert_time", **noon)).output
    assert not victim.is_running()
