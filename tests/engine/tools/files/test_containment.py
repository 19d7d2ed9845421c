import json
import os

import pytest

from kt_engine.tools import files
from kt_engine.tools.files.scope import FileScope, write_in_workspace
from kt_engine.tools.setup import Folder, ToolSetup
from kt_engine.tools.tool import ToolError

PLANTED = '{"cells": [], "planted": 1}'
READS = {
    "read": {},
    "grep": {"pattern": "."},
    "query_table": {"sql": "SELECT 1"},
    "json_read": {},
    "notebook_read": {},
    "send_file": {},
}
WRITES = {
    "write": {"content": "x"},
    "edit": {"old": "planted", "new": "x"},
    "multi_edit": {"edits": [{"old": "planted", "new": "x"}]},
    "json_write": {"value": 2, "query": "planted"},
    "notebook_edit": {"cell": 0, "source": "x", "action": "insert"},
}


@pytest.fixture
def outside(tmp_path, workspace, monkeypatch):
    folder = tmp_path / "outside"
    folder.mkdir()
    (folder / "a.json").write_text(PLANTED)
    monkeypatch.setenv("HOME", str(folder))
    (workspace / "to-file").symlink_to(folder / "a.json")
    (workspace / "to-folder").symlink_to(folder)
    (workspace / "dangling").symlink_to(folder / "new")
    (workspace / "loop").symlink_to("loop")
    yield folder
    assert {file.name: file.read_text() for file in folder.iterdir()} == {"a.json": PLANTED}


@pytest.mark.parametrize("name", [*READS, *WRITES])
async def test_no_spelling_of_a_path_leaves_the_workspace(call, outside, name):
    arguments = (READS | WRITES)[name]
    paths = ["~/a.json", "../../outside/a.json", f"{outside}/a.json", "../ana-media/a.json"]
    for path in [*paths, "to-file", "to-folder/a.json", "dangling", "dangling/deeper"]:
        with pytest.raises(ToolError, match="out of bounds"):
            await call(name, path=path, **arguments)
    for path in ["loop", "loop/../to-file", "loop/../to-folder/a.json", "a\0b", "a" * 300]:
        with pytest.raises(ToolError):
            await call(name, path=path, **arguments)


async def test_searches_neither_start_outside_nor_follow_links(call, outside):
    for start in ["~", "../../outside", str(outside), "to-folder"]:
        for name, arguments in [
            ("tree", {"path": start}),
            ("glob", {"pattern": f"{start}/*"}),
            ("glob", {"pattern": "*", "path": start}),
            ("grep", {"pattern": ".", "glob": f"{start}/*"}),
        ]:
            with pytest.raises(ToolError, match="out of bounds"):
                await call(name, **arguments)
    assert await call("tree") == "dangling@\nloop@\nto-file@\nto-folder@"
    assert await call("grep", pattern="planted") == "Nothing found."
    for pattern in ["**/*.json", "*/*", "{..,x}/*", "*/../../*"]:
        assert await call("glob", pattern=pattern) == "Nothing found."


async def test_a_link_within_bounds_is_followed_and_kept(call, workspace):
    (workspace / "real").write_text("one")
    (workspace / "link").symlink_to("real")
    await call("edit", path=f"{workspace}/link", old="one", new="two")
    assert (workspace / "link").is_symlink()
    assert (workspace / "real").read_text() == "two"


@pytest.mark.parametrize("name", WRITES)
async def test_a_read_only_folder_is_read_and_not_written(call, outside, name):
    call.folders.append(Folder(outside))
    assert "planted" in await call("read", path=f"{outside}/a.json")
    for path in [f"{outside}/a.json", "to-file"]:
        with pytest.raises(ToolError, match="read-only"):
            await call(name, path=path, **WRITES[name])


async def test_the_innermost_folder_decides(call, tmp_path):
    top = tmp_path / "top"
    (top / "locked" / "open").mkdir(parents=True)
    call.folders += [Folder(top / "locked/open", True), Folder(top / "locked"), Folder(top, True)]
    for path in ["a", "locked/open/a", "locked-not/a"]:
        await call("write", path=f"{top}/{path}", content="x")
        assert (top / path).exists()
    with pytest.raises(ToolError, match="read-only"):
        await call("write", path=f"{top}/locked/a", content="x")


async def test_what_is_hidden_stays_so_in_any_folder(call, tmp_path, workspace):
    secrets = [tmp_path / "gateway.yaml", tmp_path / "data/ben/notes", workspace / ".env"]
    for file in [*secrets, tmp_path / "public", workspace / "mine"]:
        file.parent.mkdir(exist_ok=True)
        file.write_text("text")
    call.hidden += [tmp_path / "gateway.yaml", workspace / ".env"]
    call.folders += [Folder(tmp_path, True), Folder(tmp_path / "data/ben", True)]
    for file in secrets:
        for name, arguments in [("read", {}), ("write", {"content": "x"})]:
            with pytest.raises(ToolError, match="out of bounds"):
                await call(name, path=str(file), **arguments)
    assert await call("tree", path=str(tmp_path)) == "public"
    assert await call("grep", pattern="text", path=str(tmp_path)) == f"{tmp_path}/public:1:text"
    assert await call("glob", pattern="*") == "mine"


@pytest.mark.parametrize("name", [*READS, *WRITES])
@pytest.mark.parametrize("swapped", ["top/inner/a.json", "top/inner", "top"])
async def test_a_link_swapped_in_after_the_check_is_not_followed(
    call, workspace, outside, monkeypatch, name, swapped
):
    (workspace / "top/inner").mkdir(parents=True)
    (workspace / "top/inner/a.json").write_text("{}")
    (workspace.parent / "elsewhere").mkdir()
    (workspace.parent / "elsewhere/inner").symlink_to(outside)
    call.folders.append(Folder(workspace / "top/inner", True))
    targets = {"top/inner/a.json": outside / "a.json", "top/inner": outside}
    checked = FileScope(workspace).locate("top/inner/a.json")
    (workspace / swapped).rename(workspace / "away")
    (workspace / swapped).symlink_to(targets.get(swapped, workspace.parent / "elsewhere"))
    monkeypatch.setattr(FileScope, "locate", lambda *_, **__: checked)
    with pytest.raises(ToolError):
        await call(name, path="top/inner/a.json", **(READS | WRITES)[name])


@pytest.mark.parametrize("name", [*READS, *WRITES])
async def test_a_fifo_hangs_no_call(call, workspace, name):
    os.mkfifo(workspace / "pipe")
    with pytest.raises(ToolError, match="not a regular file"):
        await call(name, path="pipe", **(READS | WRITES)[name])
    assert await call("grep", pattern=".") == "Nothing found."


def test_the_host_writes_into_a_workspace_by_the_same_rules(workspace, outside):
    write_in_workspace(workspace / "new", "a/bytes", b"x")
    write_in_workspace(workspace, "copy", outside / "a.json")
    assert (workspace / "new/a/bytes").read_bytes() == b"x"
    assert (workspace / "copy").read_text() == PLANTED
    with pytest.raises(ToolError, match="out of bounds"):
        write_in_workspace(workspace, "to-folder/b", b"x")


def test_an_unknown_option_is_refused():
    with pytest.raises(ValueError, match="unknown key"):
        files.read(ToolSetup({"limit": 1}))


def test_the_everyday_tools_cost_little_in_each_request():
    names = ["read", "write", "edit", "glob", "grep", "send_file"]
    schemas = [getattr(files, name)(ToolSetup()).schema for name in names]
    assert len(json.dumps([(s.name, s.description, s.parameters) for s in schemas])) < 2000
