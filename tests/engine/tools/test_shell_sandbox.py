"""What the sandbox shows and withholds. Every secret here is planted by the test."""

import sys

import pytest
from aiohttp import web

from kt_engine.tools.setup import Containment, Folder, ToolSetup
from kt_engine.tools.shell import bash, python
from tests.emulators.server import Server
from tests.engine.tools.calling import context_in
from tests.engine.tools.shell_helpers import Sleepers, need_bubblewrap, start_host
from tests.waiting import until

SECRET = "fake-secret"


@pytest.fixture(autouse=True)
def _bubblewrap():
    need_bubblewrap()


@pytest.fixture
def workspace(tmp_path):
    return tmp_path / "site/data/workspaces/ana"


@pytest.fixture
def run(workspace):
    async def run(command=None, *, code=None, folders=(), hidden=(), **options):
        setup = ToolSetup(options, tuple(folders), Containment("auto", tuple(hidden)))
        tool, arguments = (python, {"code": code}) if code else (bash, {"command": command})
        return (await tool(setup).run(arguments, context_in(workspace))).output

    return run


def plant(path, text=SECRET):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


async def test_nothing_shows_but_the_workspace_even_through_a_link(run, tmp_path, workspace):
    outside = [plant(tmp_path / "gateway.yaml"), plant(workspace.with_name("bob") / "notes")]
    plant(workspace / "mine", "mine")
    (workspace / "link").symlink_to(outside[0])
    assert await run(f"cat mine link {outside[0]} {outside[1]} 2>/dev/null") == "mine"


async def test_folders_are_read_only_unless_they_say_write(run, tmp_path):
    outer, inner = plant(tmp_path / "a/file", "old"), plant(tmp_path / "a/b/file", "old")
    folders = [Folder(inner.parent), Folder(outer.parent, write=True), Folder(tmp_path / "gone")]
    output = await run(f"cat {inner}; printf new > {outer}; printf new > {inner}", folders=folders)
    assert output.startswith("old")
    assert (outer.read_text(), inner.read_text()) == ("new", "old")


@pytest.mark.parametrize("write", [False, True])
async def test_hidden_paths_do_not_show_in_a_folder(run, tmp_path, workspace, write):
    site = tmp_path / "site"
    config, data = plant(site / "conf/gateway.yaml"), site / "data"
    plant(data / "workspaces/bob/notes")
    plant(data / "pack/prompt")
    plant(site / "readme", "public")
    output = await run(
        f"echo mine > note; grep -rhs . {site} | sort",
        folders=[Folder(site, write), Folder(data / "pack")],
        hidden=[config, data, site / "absent"],
    )
    assert output == "mine\npublic\n"
    assert (workspace / "note").exists()
    assert not (site / "absent").exists()


async def test_a_hidden_file_cannot_be_moved_out_of_hiding(run, tmp_path):
    site = tmp_path / "site"
    config = plant(site / "conf/gateway.yaml")
    view = {"folders": [Folder(site, write=True)], "hidden": [config]}
    await run(f"cd {site}; mv conf moved; mv {config} moved; echo x > {config}; touch ran", **view)
    assert (site / "ran").exists()
    assert config.read_text() == SECRET


async def test_a_hidden_path_does_not_show_among_the_systems_files(run, tmp_path, monkeypatch):
    prefix = tmp_path / "prefix"
    config = plant(prefix / "lib/gateway.yaml")
    plant(prefix / "lib/module", "public")
    plant(prefix / ".env")
    (tmp_path / "alias").symlink_to(prefix)
    monkeypatch.setattr(sys, "prefix", str(tmp_path / "alias"))
    output = await run(f"grep -rhs . {prefix} {tmp_path}/alias/lib/", hidden=[config])
    assert output == "public\npublic\n"


async def test_a_home_does_not_show_except_for_folders_in_it(run, tmp_path, monkeypatch):
    home = tmp_path / "homes/ana"
    plant(home / ".netrc")
    plant(home / "shared/file", "public")
    monkeypatch.setenv("HOME", str(home))
    folders = [Folder(home.parent), Folder(home / "shared")]
    assert await run(f"grep -rhs . {home}", folders=folders) == "public\n"


async def test_a_folder_that_became_a_link_is_left_out(run, tmp_path):
    plant(tmp_path / "private/file")
    (folder := tmp_path / "folder").symlink_to(tmp_path / "private")
    assert (
        await run(f"cat {folder}/file 2>/dev/null; echo ran", folders=[Folder(folder)]) == "ran\n"
    )


@pytest.mark.slow
async def test_the_hosts_process_and_environment_do_not_show(workspace):
    command = (
        "grep -ah -o -e 'PLANTE[D]' -e 'TER[M]=dumb' -e 'asynci[o]' /proc/[0-9]*/{environ,cmdline}"
    )
    host = await start_host("required", workspace, command, PLANTED=SECRET)
    output, _ = await host.communicate()
    assert {line for line in output.decode().splitlines() if line[:5] != "grep:"} == {
        "TERM=dumb",
        "",
    }


async def test_there_is_no_network_unless_it_is_granted(run):
    async def hello(_):
        return web.Response(text="hello")

    server = Server()
    server.app.router.add_get("/", hello)
    async with server:
        code = f"import urllib.request as r; print(r.urlopen('{server.url}').read())"
        assert "Connection refused" in await run(code=code)
        assert await run(code=code, network=True) == "b'hello'\n"


async def test_the_system_is_read_only_and_there_are_no_capabilities(run):
    paths = ["/", "/usr", "/etc", "/dev", "/proc/sys", f"{sys.prefix}/lib", "/tmp"]
    code = f"import os; print([p for p in {paths} if not os.statvfs(p).f_flag & os.ST_RDONLY])"
    assert await run(code=code) == "['/tmp']\n"
    status = await run("grep -E '^(Cap(Eff|Prm|Bnd)|NoNewPrivs)' /proc/self/status | cut -f2")
    assert [int(value, 16) for value in status.split()] == [0, 0, 0, 1]


async def test_memory_is_limited(run):
    code = "print(len(bytes(200 * 2**20)))"
    assert "MemoryError" in await run(code=code, memory_mb=100)
    assert await run(code=code) == f"{200 * 2**20}\n"


@pytest.mark.parametrize("folder", ["/tmp", "/dev/shm"])
async def test_scratch_space_is_limited(run, folder):
    assert "No space left" in await run(f"head -c 2M /dev/zero > {folder}/big", tmp_mb=1)


async def test_the_limit_on_processes_is_set_for_good(run):
    assert await run("ulimit -Hu", processes=17) == "17\n"


@pytest.mark.parametrize(("limit", "all_started"), [(10, False), (100, True)])
async def test_processes_are_limited(run, limit, all_started):
    script = "for n in $(seq 20); do sleep 9 & done; echo all started"
    output = await run(f"exec sh -c '{script}'", processes=limit)
    assert ("all started" in output) == all_started
    assert ("fork" in output) != all_started


async def test_a_child_that_leaves_the_process_group_dies_too(run):
    sleepers = Sleepers()
    assert await run(f"set -m; {sleepers.start}; echo done") == "done\n"
    await until(lambda: not sleepers.alive())
