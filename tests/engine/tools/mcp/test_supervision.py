"""Servers that fail, and the processes of those on stdio."""

import asyncio
import logging
import os
import signal
import sys

import pytest

from kt_engine.tools.tool import ToolError
from tests.manual import ROOT
from tests.samples import TOY
from tests.waiting import until

WRAPPED = {"command": "sh", "args": ["-c", f'"{sys.executable}" -S "{TOY}"; true']}


async def test_a_server_that_exits_is_reported_once_and_joins_later(rig, caplog):
    (rig.folder / "broken").touch()
    server = await rig.start(expose="direct")
    with pytest.raises(ToolError, match="the database is missing; exited with status 1"):
        await rig.call("look")
    assert caplog.text.count("MCP server toy is down") == 1
    (rig.folder / "broken").unlink()
    await rig.clock.skip_until(lambda: server.connected)
    assert "toy__look" in rig.tools


async def test_a_missing_command_or_folder_is_named_and_spares_the_others(rig):
    missing, good = rig.server("missing", command="./nowhere"), rig.server()
    folder, rig.folder = rig.folder, rig.folder / "gone"
    homeless, rig.folder = rig.server("homeless"), folder
    await rig.start(missing, homeless, good)
    await until(lambda: good.connected and "cannot run ./nowhere" in missing.status)
    assert "FileNotFoundError" in homeless.status


async def test_a_server_that_never_answers_holds_up_neither_start_nor_stop(rig):
    (rig.folder / "mute").touch()
    server = rig.server(connect_timeout=600)
    starting = asyncio.create_task(rig.start(server))
    await until(rig.processes)
    await rig.clock.skip_until(starting.done)
    assert server.status == "connecting"
    await rig.stop()
    assert rig.processes() == []


@pytest.mark.slow
async def test_a_server_that_never_answers_is_given_up_on_and_tried_again(rig):
    (rig.folder / "mute").touch()
    server = await rig.start(connect_timeout=1)
    await until(lambda: server.status.startswith("down: no answer within 1 s"))
    (rig.folder / "mute").unlink()
    await rig.clock.skip_until(lambda: server.connected)


@pytest.mark.slow
async def test_a_call_that_hangs_or_is_cancelled_fails_alone(rig):
    await rig.start(timeout=1)
    before = await rig.about()
    hung, cancelled = (asyncio.create_task(rig.call("hang")) for _ in range(2))
    await until(lambda: rig.calls().count("hang") == 2)
    cancelled.cancel()
    assert await rig.about() == before
    with pytest.raises(ToolError, match="Timed out after 1 s"):
        await hung
    assert cancelled.cancelled()
    assert await rig.about() == before


@pytest.mark.slow
async def test_a_frozen_server_is_replaced_by_the_next_call(rig):
    await rig.start(timeout=0.5, connect_timeout=1.5)
    with pytest.raises(ToolError, match="Timed out"):
        await rig.call("freeze")
    await rig.call("look")
    assert rig.calls() == ["freeze", "look"]


async def test_a_call_that_kills_the_server_is_not_sent_again(rig, caplog):
    await rig.start()
    with pytest.raises(ToolError, match="may or may not have taken effect"):
        await rig.call("die")
    await asyncio.gather(rig.call("look"), rig.call("look"))
    assert rig.calls() == ["die", "look", "look"]
    assert "exited with status 7" in caplog.text


async def test_cancelling_one_who_waits_for_a_connection_spares_the_rest(rig):
    await rig.start()
    await rig.run("mcp_disconnect", server="toy")
    first, second = (asyncio.create_task(rig.call("look")) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert (await second).output == "look {}"


async def test_disconnecting_breaks_nobody(rig):
    server = await rig.start()
    other = asyncio.create_task(rig.call("hang"))
    await until(rig.calls)
    assert "stays connected" in (await rig.run("mcp_disconnect", server="toy")).output
    other.cancel()
    await asyncio.wait([other])
    await rig.run("mcp_disconnect", server="toy")
    await until(lambda: not rig.processes())
    assert server.status.startswith("disconnected")
    assert (await rig.call("look")).output == "look {}"


async def test_a_shared_server_runs_once_and_until_its_last_user_stops(rig):
    server = await rig.start()
    before = await rig.about()
    await rig.start(server)
    await rig.toolsets[0].stop()
    assert await rig.about() == before
    await rig.stop()
    assert rig.processes() == []
    with pytest.raises(ToolError, match="is stopped"):
        await rig.call("look")
    await rig.start(server)
    assert await rig.about() != before


async def test_a_child_gets_and_logs_no_secret_of_ours(rig, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "kt_engine")
    monkeypatch.setenv("BOT_SECRET", "planted-in-ours")
    await rig.start(env={"API_TOKEN": "planted-for-it"})
    env = (await rig.about())["env"]
    assert (env["API_TOKEN"], env["PATH"]) == ("planted-for-it", os.environ["PATH"])
    assert "BOT_SECRET" not in env
    await until(lambda: "MCP server toy: starting with [redacted]" in caplog.text)


@pytest.mark.slow
async def test_no_process_is_left_by_thirty_reconnects_or_by_stopping(rig):
    await rig.start(**WRAPPED)
    baseline = len(rig.processes())
    for round_ in range(30):
        await rig.call("fork")
        if round_ % 2:
            os.kill((await rig.about())["pid"], signal.SIGKILL)
        else:
            await rig.run("mcp_disconnect", server="toy")
    await rig.call("look")
    assert len(rig.processes()) == baseline
    await rig.call("fork")
    (rig.folder / "lingers").touch()
    await rig.stop()
    assert rig.processes() == []


@pytest.mark.slow
async def test_no_process_outlives_a_kill_of_ours(rig):
    code = f"""
import asyncio, pathlib
from kt_engine.tools.mcp.server import Server, ServerSettings
from tests.engine.tools.calling import context_in
async def main():
    server = Server(ServerSettings(name="toy", **{WRAPPED!r}), pathlib.Path({str(rig.folder)!r}))
    await server.start()
    context = context_in(pathlib.Path({str(rig.folder)!r}))
    await server.call("fork", {{}}, context)
    await server.call("freeze", {{}}, context)
asyncio.run(main())
"""
    engine = await asyncio.create_subprocess_exec(sys.executable, "-c", code, cwd=ROOT)
    try:
        await until(lambda: "freeze" in rig.calls() and len(rig.processes()) >= 7)
    finally:
        engine.kill()
        await engine.wait()
    await until(lambda: not rig.processes())


async def test_a_program_installed_beside_us_needs_no_activated_environment(rig, monkeypatch):
    monkeypatch.setenv("PATH", str(rig.folder))
    server = await rig.start(command="python3", args=["-S", TOY])
    assert server.connected and (await rig.about())["env"]["PATH"] == str(rig.folder)


async def test_each_line_of_noise_on_stdout_is_one_line_in_the_log(rig, caplog):
    (rig.folder / "noisy").touch()
    await rig.start()
    assert (await rig.call("look")).output == "look {}"
    assert [record.getMessage().partition(": ")[2] for record in caplog.records] == [
        "'Listening on stdio'",
        "\"{'level': 'info'}\"",
    ]
    assert "MCP server toy wrote" in caplog.text and "Traceback" not in caplog.text
