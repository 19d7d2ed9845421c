"""A write over a file that someone else has changed since the session read it."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from io import BytesIO
from threading import Barrier

import pytest

from kt_engine.tools.files import scope
from kt_engine.tools.tool import ToolError
from tests.emulators.models import calls, says
from tests.engine.harness import ROOM
from tests.waiting import until
from tests.world import results

TOOLS = ["read", "write", "edit", "json_read", "json_write", "notebook_edit", "bash"]
STALE = "has changed since you last read it, so nothing was written. Read it again"
READ, WRITE = calls("read", path="list"), calls("write", path="list", content="mine")


@pytest.fixture
async def file(bench):
    await bench.start(creature=bench.creature(tools=TOOLS))
    (bench.folder / "list").write_text("one two")
    return bench.folder / "list"


@pytest.fixture
def do(bench, model):
    async def do(*steps, session="s"):
        """Returns the last call's result."""
        model.script(*steps, says("Done."))
        await bench.turn("go", session)
        return results(model.requests[-1])[-1]

    return do


async def test_two_sub_agents_that_write_at_once_lose_no_change(bench, model, file):
    have_read, both = set(), asyncio.Event()

    async def respond(request):
        if not request.system.startswith("You help"):
            two = calls("helper", task="A") + calls("helper", task="B")
            return says("Done.") if results(request) else two
        last = (results(request) or [STALE])[-1]
        if STALE in last:
            return READ
        if last.startswith("Wrote"):
            return says("Added.")
        have_read.add(task := request.messages[0][1][0])
        if len(have_read) == 2:
            both.set()
        await both.wait()
        return calls("write", path="list", content=f"{last[2:]} {task}")

    model.respond = respond
    helper = {"name": "helper", "system_prompt": "You help.", "can_modify": True, "tools": TOOLS}
    await bench.start(creature=bench.creature(tools=TOOLS, subagents=[helper]))
    await bench.turn("go")
    assert sorted(file.read_text().split()) == ["A", "B", "one", "two"]


async def test_it_holds_across_a_restart_until_the_file_is_read_again(bench, do, file):
    await do(READ)
    await bench.start(creature=bench.folder)
    file.write_text("two one")
    assert STALE in await do(WRITE)
    assert STALE in await do(WRITE)
    assert file.read_text() == "two one"
    assert (await do(READ, WRITE)).startswith("Wrote")


@pytest.mark.parametrize(
    "own",
    [
        calls("write", path="./list", content="other"),
        calls("edit", path="list", old="one", new="1")
        + calls("edit", path="list", old="two", new="2"),
        calls("bash", command="echo three >> list"),
        calls("bash", command="touch l*"),
        calls("bash", command="rm l*"),
    ],
    ids=["write", "edits at once", "command", "same content", "deleted"],
)
async def test_a_sessions_own_changes_do_not_trip_it(do, file, own):
    await do(READ, own, WRITE)
    assert file.read_text() == "mine"


@pytest.mark.parametrize(
    "own", [calls("edit", path="list", old="one", new="1"), calls("bash", command="echo >> list")]
)
async def test_an_own_edit_does_not_hide_anothers_change(do, file, own):
    await do(READ)
    file.write_text("one two theirs")
    assert STALE in await do(own, WRITE)
    assert file.read_text() != "one two theirs"
    assert "theirs" in file.read_text()


async def test_a_write_during_a_command_is_not_taken_for_the_commands(bench, model, do, file):
    await bench.store.database.commit(bench.store.sessions.create("other", "c", "test", ROOM))
    command = "cat list; touch began; for n in $(seq 999); do [ -e end ] || sleep 0.02; done"
    model.script(READ, calls("bash", command=command))
    await bench.say("go")
    await until(file.with_name("began").exists)
    await do(calls("write", path="list", content="theirs"), session="other")
    model.script(WRITE)
    file.with_name("end").touch()
    await bench.ended()
    assert file.read_text() == "theirs"


async def test_a_write_that_a_crash_cut_off_can_be_repeated(do, file):
    await do(READ)
    file.write_text("mine")
    assert (await do(WRITE)).startswith("Wrote")


async def test_json_is_refused_only_where_a_change_could_be_lost(do, file):
    file.write_text('{"cells": [{}]}')
    await do(calls("json_read", path="list"))
    file.write_text('{"cells": [{}, {}]}')
    assert STALE in await do(calls("json_write", path="list", value={}))
    assert STALE in await do(calls("notebook_edit", path="list", cell=0, action="delete"))
    await do(calls("json_write", path="list", query="a", value=1))
    assert json.loads(file.read_text()) == {"cells": [{}, {}], "a": 1}


async def test_the_versions_go_with_their_session(bench, do, file):
    await do(READ)
    assert await bench.store.database.query("SELECT path FROM file_versions") == [("list",)]
    await bench.store.database.commit(bench.store.sessions.delete("s"))
    assert not await bench.store.database.query("SELECT path FROM file_versions")


def test_of_writers_that_share_no_process_only_one_wins(tmp_path, monkeypatch):
    monkeypatch.setattr(scope, "_LOCKS", [nullcontext()])
    (tmp_path / "list").write_text("old")
    ready = Barrier(8)

    def write(text):
        own = scope.FileScope(tmp_path)
        own.read("list", shown=True)
        ready.wait()
        try:
            own.write("list", BytesIO(text.encode()))
        except ToolError:
            return ""
        return text

    with ThreadPoolExecutor(8) as pool:
        assert "".join(pool.map(write, "abcdefgh")) == (tmp_path / "list").read_text()
