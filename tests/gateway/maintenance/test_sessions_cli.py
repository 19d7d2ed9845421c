import json

import pytest

from tests.emulators.models import calls, says
from tests.gateway.maintenance.helpers import SECRET, count, holding, kt, rows
from tests.waiting import until
from tests.world import heard


async def ids(world):
    return [s["id"] for s in json.loads((await kt(world.folder, "sessions", "--json")).output)]


async def test_sessions_are_listed_shown_and_exported(world, model):
    world.configure()
    assert "There are no sessions" in (await kt(world.folder, "sessions")).output
    await world.start()
    model.script(calls("whoami"), says("you are Ben"))
    await world.dm(world.ben, "who am I \x1b[2J 東京")
    await world.dm(world.cleo, "hello")
    await world.settled()
    _, ben = await ids(world)
    listed = (await kt(world.folder, "sessions", "list", "--limit", "1")).output
    assert "Cleo: hello" in listed and "Ben" not in listed and "There are more" in listed

    shown = (await kt(world.folder, "sessions", "show", ben[:6])).output
    assert "(whoami: ok)" in shown and "worker: you are Ben" in shown and "\x1b" not in shown
    [turn] = json.loads((await kt(world.folder, "sessions", "show", ben, "--json")).output)["turns"]
    assert (turn["sender"], turn["status"]) == ("Ben", "done")

    text = (await kt(world.folder, "sessions", "export", ben)).output
    assert "> you are Ben" in text and "東京" in text and "\x1b" not in text
    await kt(world.folder, "sessions", "export", ben, "-o", file := world.folder / "ben.jsonl")
    kinds = [json.loads(line)["kind"] for line in file.read_text().splitlines()]
    assert kinds[0] == "turn_started" and "tool_finished" in kinds
    assert file.stat().st_mode & 0o777 == 0o600

    for arguments, hint in [
        (("show", "%"), "`kt-gateway sessions` lists them"),
        (("delete", ben, "nothing"), "no session 'nothing'"),
        (("export", ben, "-o", world.folder / "no" / "such"), "cannot write"),
    ]:
        wrong = await kt(world.folder, "sessions", *arguments)
        assert wrong.exit_code == 2 and hint in wrong.output
    assert len(await ids(world)) == 2


@pytest.mark.slow
async def test_deleting_a_session_at_work_stops_it_and_its_chat_goes_on(world, chat, model):
    await world.start()
    await world.dm(world.cleo, "hello")
    model.script(world.work.call)
    await chat.say(world.ben, chat.dm(world.ben), SECRET)
    await world.work.begun()
    await world.dm(world.ben, "/btw aside")
    [(fork,)] = await rows(world, "SELECT id FROM sessions WHERE parent IS NOT NULL")
    assert "mid-turn" in (await kt(world.folder, "sessions", "delete", fork)).output
    ben, cleo = await ids(world)
    assert (await kt(world.folder, "sessions", "delete", ben, "--scrub")).exit_code == 0
    assert await ids(world) == [cleo] and holding(world) == []
    await chat.say(world.ben, chat.dm(world.ben), "again")
    await world.shows(chat.dm(world.ben), "re again")
    assert SECRET not in heard(model.requests[-1])


@pytest.mark.slow
async def test_deleting_a_runs_session_frees_its_slot(world, model):
    runs = {name: {"cron": "0 0 29 2 *", "prompt": name} for name in ("first", "second")}
    await world.start(schedules=runs, scheduling={"max_concurrent": 1})
    model.script(world.work.call)
    await kt(world.folder, "schedules", "run", "first")
    await world.work.begun()
    [first] = await ids(world)
    await kt(world.folder, "schedules", "run", "second")
    await kt(world.folder, "sessions", "delete", first)
    await until(lambda: rows(world, "SELECT 1 FROM runs WHERE reply = 're second'"))
    assert await count(world, "runs") == 1
