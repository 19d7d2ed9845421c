"""What holds for bash and python with the sandbox and without."""

import asyncio

import pytest
from pydantic import ValidationError

from kt_engine.errors import ConfigError
from kt_engine.tools.setup import Containment, ToolSetup
from kt_engine.tools.shell import bash, python
from kt_engine.tools.tool import ToolError, ToolResult
from tests.engine.tools.calling import context_in
from tests.engine.tools.shell_helpers import (
    Sleepers,
    need_bubblewrap,
    start_host,
)
from tests.waiting import until


@pytest.fixture(params=["off", "required"])
def mode(request):
    if request.param == "required":
        need_bubblewrap()
    return request.param


@pytest.fixture
def call(mode, tmp_path):
    def call(factory, options=None, **arguments):
        tool = factory(ToolSetup(options or {}, containment=Containment(mode)))
        return tool.run(arguments, context_in(tmp_path))

    return call


async def test_a_command_runs_in_the_workspace_with_no_input(call, tmp_path):
    result = await call(bash, command="cat; pwd; echo warning >&2; echo kept > note")
    assert result == ToolResult(f"{tmp_path}\nwarning\n")
    assert (tmp_path / "note").read_text() == "kept\n"


async def test_a_failure_keeps_its_output(call):
    assert await call(bash, command=r"printf 'a\377'; exit 3") == ToolResult("a�", "Exit status 3.")


async def test_another_shell_can_be_chosen(call):
    assert (await call(bash, command="echo $0", type="sh")).output == "sh\n"


async def test_python_has_the_hosts_packages_and_the_workspaces_modules(call, tmp_path):
    (tmp_path / "mine.py").write_text("answer = 42")
    result = await call(python, code="import mine, pydantic, ssl; print(mine.answer); 1 / 0")
    assert result.output.startswith("42\nTraceback")
    assert result.error == "Exit status 1."


async def test_long_output_keeps_its_head_and_tail(call):
    command = "echo first; head -c 3000000 /dev/zero | tr '\\0' x; echo last"
    result = await call(bash, {"max_output": 20}, command=command)
    *head, note, tail = result.output.splitlines()
    assert (head, tail) == (["first", "xxxx"], "xxxxxlast")
    assert note.startswith("[2999991 bytes left out.")


async def test_only_listed_variables_reach_a_child(call, monkeypatch):
    monkeypatch.setenv("PLANTED", "fake-secret")
    monkeypatch.setenv("PASSED", "by-name")
    options = {"env": ["PASSED", "NEVER_SET", {"GIVEN": 7}]}
    command = "echo ${PLANTED-no} $PASSED ${NEVER_SET-no} $GIVEN"
    assert (await call(bash, options, command=command)).output == "no by-name no 7\n"


async def test_a_background_child_neither_holds_the_call_nor_outlives_it(call):
    sleepers = Sleepers()
    result = await call(bash, command=f"{sleepers.start}; echo done", timeout=30)
    assert result == ToolResult("done\n")
    await until(lambda: not sleepers.alive())


@pytest.mark.parametrize(("cap", "asked"), [(0.3, 500), (500, 0.3)])
async def test_a_command_is_killed_at_the_shorter_of_its_timeout_and_the_cap(call, cap, asked):
    sleepers = Sleepers()
    result = await call(bash, {"timeout": cap}, command=f"{sleepers.start}; wait", timeout=asked)
    assert result.error == "Killed: it ran for more than 0.3 s."
    await until(lambda: not sleepers.alive())


async def test_cancelling_a_call_kills_its_children(call):
    sleepers = Sleepers()
    task = asyncio.create_task(call(bash, command=f"{sleepers.start}; wait"))
    await until(sleepers.alive)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(lambda: not sleepers.alive())


@pytest.mark.slow
async def test_children_die_with_a_host_that_is_killed(mode, tmp_path):
    sleepers = Sleepers()
    host = await start_host(mode, tmp_path, f"{sleepers.start}; wait")
    try:
        await until(sleepers.alive)
    finally:
        host.kill()
        await host.communicate()
    await until(lambda: not sleepers.alive())


@pytest.mark.parametrize(
    ("code", "fault"), [("\0", "NUL"), ("#" * 3_000_000, "too long")], ids=["nul", "long"]
)
async def test_code_that_cannot_be_passed_is_explained(call, code, fault):
    with pytest.raises(ToolError, match=fault):
        await call(python, code=code)


def test_the_engines_limits_leave_room_for_the_tools_own(mode):
    tool = bash(ToolSetup({"timeout": "900", "max_output": "50000"}, (), Containment(mode)))
    assert tool.timeout > 900
    assert tool.max_output > 50_000
    assert tool.may_background
    assert not (tool.always_asks or tool.read_only or tool.repeatable)


def test_a_misspelt_option_is_an_error():
    with pytest.raises(ValidationError, match="network"):
        bash(ToolSetup({"netwrok": True}))


def test_without_bubblewrap_auto_asks_and_warns_once(tmp_path, monkeypatch, caplog):
    broken = tmp_path / "bwrap"
    broken.write_text(f"#!/bin/sh\necho probed >> {tmp_path}/log; echo no room in $0 >&2; exit 1")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    setup = ToolSetup(containment=Containment("auto"))
    assert bash(setup).always_asks
    assert python(setup).always_asks
    (warning,) = caplog.messages
    assert "no room" in warning
    assert "apt install bubblewrap" in warning
    assert (tmp_path / "log").read_text() == "probed\n"


def test_without_bubblewrap_required_refuses_to_start(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ConfigError, match="not installed"):
        bash(ToolSetup(containment=Containment("required")))
