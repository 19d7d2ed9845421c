"""What a sandboxed command may use up, and whom it runs as. Every loop here has an end."""

import asyncio
import os
import stat

import pytest

from kt_engine.tools import files
from kt_engine.tools.quota import Quota, disk_usage
from kt_engine.tools.setup import Containment, ToolSetup
from kt_engine.tools.shell import bash, python
from kt_engine.tools.tool import ToolError
from tests.emulators.models import calls
from tests.engine.tools.calling import context_in
from tests.engine.tools.shell_helpers import Sleepers, need_bubblewrap
from tests.waiting import until
from tests.world import results

MB = 2**20
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="It is about a host that is root.")


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "workspaces/ana"


@pytest.fixture
def call(workspace):
    need_bubblewrap()

    async def call(factory, arguments, *, mode="required", folder=workspace, **options):
        containment = Containment(mode, quota=Quota(workspace.parent, 4))
        result = await factory(ToolSetup(options, (), containment)).run(
            arguments, context_in(folder)
        )
        return result.output + (result.error or "")

    return call


@pytest.fixture
def run(call):
    return lambda command, **options: call(bash, {"command": command}, **options)


@pytest.fixture
def write(call):
    return lambda path, content, **keys: call(
        files.write, {"path": path, "content": content}, **keys
    )


@pytest.mark.slow
async def test_the_cpu_time_of_all_processes_counts_together(call):
    code = """
import os, time
for _ in range(10):
    if not os.fork():
        while time.process_time() < 0.4: pass
        os._exit(0)
    os.wait()
"""
    said = await call(python, {"code": code}, cpu_seconds=1)
    assert said == "Killed: it used more than 1 s of CPU time."


@pytest.mark.parametrize(
    "taking",
    [
        "m = mmap.mmap(-1, 80 << 20)\nfor _ in range(80): m.write(bytes(1 << 20))",
        "os.fork(); os.fork(); own = b'x' * (20 << 20)",
    ],
    ids=["shared", "several processes"],
)
async def test_the_memory_limit_holds_for_all_that_a_call_uses(call, taking):
    code = f"import mmap, os, time\n{taking}\ntime.sleep(20)"
    said = await call(python, {"code": code}, memory_mb=50)
    assert said == "Killed: it used more than 50 MB of memory."


async def test_memory_that_is_only_reserved_or_inherited_does_not_count(call):
    code = """
import mmap, os, time
reserved, inherited = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE, 0), b'x' * (20 << 20)
os.fork(); os.fork(); time.sleep(0.5)
"""
    assert await call(python, {"code": code}, memory_mb=50) == ""


async def test_a_file_is_limited(run, workspace):
    said = await run("head -c 3M /dev/zero > big", file_mb=1)
    assert "A file cannot be larger than 1 MB" in said
    assert (workspace / "big").stat().st_size == MB


async def test_a_command_that_fills_the_workspace_is_killed(run):
    said = await run("for n in 1 2 3 4 5 6; do head -c 1M /dev/zero > $n; done; sleep 20")
    assert said.startswith("Killed: it filled the workspace. The workspace is over its limit of 4")


async def test_a_full_workspace_takes_nothing_more_until_files_are_deleted(run, write, workspace):
    workspace.mkdir(parents=True)
    for name in "ab":
        (workspace / name).write_bytes(b"x" * 5 * MB)
    assert "over its limit" in await run("echo more > c")
    assert (workspace / "c").read_text() == ""
    with pytest.raises(ToolError, match="over its limit of 4 MB"):
        await write("d", "more")
    await write("a", "")
    assert await run("sleep 0.3; rm b && echo gone") == "gone\n"
    await write("d", "more")
    assert await run("cp d e; cat e") == "more"


async def test_a_write_cannot_take_the_workspace_over_its_total(write, workspace):
    await write("a", "x" * 3 * MB)
    await write("a", "y" * 3 * MB)
    with pytest.raises(ToolError, match="over its limit"):
        await write("deep/b", "x" * 2 * MB, mode="off")
    assert list(workspace.iterdir()) == [workspace / "a"]


async def test_a_persons_own_folder_has_no_total(run, write, tmp_path):
    await write("a", "x" * 5 * MB, folder=tmp_path / "own")
    assert await run("cp a b; echo copied", folder=tmp_path / "own") == "copied\n"


def test_links_are_not_followed_or_counted_twice(tmp_path, workspace):
    workspace.mkdir(parents=True)
    (tmp_path / "outside").write_bytes(b"x" * MB)
    (workspace / "file").write_bytes(b"x" * MB)
    (workspace / "twin").hardlink_to(workspace / "file")
    (workspace / "up").symlink_to(tmp_path)
    assert MB <= disk_usage(workspace) < 2 * MB


@pytest.mark.parametrize(("limit", "answer"), [(1, "over its limit of 1 MB"), (0, "Wrote")])
async def test_the_gateway_sets_the_total(world, model, limit, answer):
    (world.folder / "scribe").mkdir()
    (world.folder / "scribe/config.yaml").write_text("tools: [write]")
    await world.start(creatures={"worker": "./scribe"}, workspace_mb=limit)
    model.script(calls("write", path="a", content="x" * (MB + 1)))
    await world.dm(world.ben, "write")
    assert answer in results(model.requests[-1])[0]


async def test_files_pass_between_the_file_tools_and_commands(run, write, call, workspace):
    workspace.mkdir(parents=True, mode=0o700)
    await write("bin/tool", "echo one")
    assert await run("umask 077; chmod 700 bin/tool; mkdir out; bin/tool > out/a") == ""
    await call(files.edit, {"path": "out/a", "old": "one", "new": "two"})
    assert await run("echo three >> out/a; cat out/a; rm -r bin") == "two\nthree\n"
    assert {path.stat().st_uid for path in (workspace, *workspace.rglob("*"))} == {os.geteuid()}


async def test_a_command_is_never_the_hosts_root(run):
    sleepers = Sleepers()
    running = asyncio.create_task(run(f"{sleepers.start}; wait"))
    try:
        process, *_ = await until(sleepers.alive)
        assert 0 not in process.uids()
        assert os.geteuid() or 0 not in process.gids()
    finally:
        running.cancel()
        await asyncio.wait([running])
    await until(lambda: not sleepers.alive())


@as_root
async def test_a_command_leaves_no_setuid_file_of_roots(call, run, workspace):
    assert "not permitted" in await run("touch a; chmod u+s a")
    assert "not permitted" in await run("chmod g+s a")
    code = "import os; os.open('b', os.O_CREAT, 0o4755)"
    assert "PermissionError" in await call(python, {"code": code})
    assert not any(p.stat().st_mode & (stat.S_ISUID | stat.S_ISGID) for p in workspace.iterdir())


async def test_a_closed_pipe_still_ends_its_writer_quietly(run):
    assert await run("seq 1000000 | head -1") == "1\n"
