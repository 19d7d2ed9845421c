import asyncio
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import aiohttp
import pytest

from kt_engine.session.parties import Audience
from kt_gateway.chat.commands.registry import COMMANDS
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.people import first_person_id
from tests.emulators.discord import Discord
from tests.emulators.models import calls, dead, says
from tests.emulators.platform import File, Hold
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import Process
from tests.gateway.maintenance.helpers import (
    DONE,
    SECRET,
    TOOLS,
    count,
    holding,
    kt,
    planting,
    rows,
)
from tests.waiting import until
from tests.world import heard, results

ATTACHED = File("code.txt", "text/plain", f"code {SECRET}".encode())


async def erase(world, user):
    await world.chat.command(user, world.chat.dm(user), "erase", "yes")
    await done(world, user)


async def done(world, user):
    await world.clock.skip_until(
        lambda: DONE in "".join(world.chat.texts(world.chat.dm(user))), 0.1
    )


def workspace_of(world, user):
    person = Audience("person", first_person_id(world.chat.type, user))
    return DataFolder(world.folder / "data").workspace(person)


@pytest.mark.slow
async def test_a_secret_reaches_no_one_else_and_after_erasing_is_in_no_file(world, chat, model):
    world.configure(
        creatures=world.creature(tools=TOOLS),
        route={"respond": "always", "awareness": "room"},
    )
    dm = chat.dm(world.ben)
    async with Process(world.folder) as gateway:
        model.script(planting(), says(f"noted {SECRET}"))
        said = await chat.say(world.ben, dm, f"the code is {SECRET}", files=[ATTACHED])
        await world.shows(dm, f"noted {SECRET}")
        schedule = re.search(r"with id (\w+)", "".join(results(model.requests[-1])))[1]
        await chat.pin(world.ben, said)
        assert SECRET in await world.dm(world.ben, f"/btw is it {SECRET}")
        assert SECRET in await world.dm(world.ben, "/search code")
        session = re.search(r"([0-9a-f]{6}) ", await world.dm(world.ben, "/sessions"))[1]

        theirs = workspace_of(world, world.ben)
        looking = (
            calls("search_memory", query="code")
            + calls("recall")
            + calls("list_schedules")
            + calls("scratchpad", action="get", key="code")
            + calls("grep", pattern="code", path="..")
            + calls("glob", pattern="../*/*")
            + calls("tree", path=str(theirs))
            + calls("read", path=str(world.folder / "data" / "gateway.db-wal"))
        )
        arguments = {"search": "code", "resume": session, "schedules": f"pause {schedule}"}
        arguments |= {"btw": "what code", "pause": "off"}
        asked = len(model.requests)
        for user, place in [
            (world.owner, chat.dm(world.owner)),
            (world.cleo, chat.dm(world.cleo)),
            (world.ben, chat.room),
        ]:
            model.script(looking, says("looked"))
            await chat.say(user, place, "look around")
            await world.shows(place, "looked")
            assert len(results(model.requests[-1])) == 8
            for name in COMMANDS:
                await world.command(user, place, name, arguments.get(name, ""))
            await chat.say(user, place, "that is everything")
            await world.shows(place, "re everything")
        assert not [r for r in model.requests[asked:] if SECRET in r.system + heard(r)]
        assert {post.place for post in chat.posted if SECRET in "".join(post.versions)} == {dm}

        assert len(holding(world)) >= 4
        await chat.command(world.ben, dm, "erase")
        await chat.press(world.ben, await world.shows(dm, "groups and channels"), "Erase it all")
        await world.shows(dm, DONE)
        assert holding(world) == []
        assert "look around" in await world.command(
            world.cleo, chat.dm(world.cleo), "search", "look"
        )
        assert "look around" in await world.command(world.ben, chat.room, "search", "look")
    assert SECRET not in gateway.output and "Traceback" not in gateway.output


async def test_it_needs_a_private_chat_and_a_fresh_confirmation(world, chat):
    await world.start()
    dm = chat.dm(world.ben)
    await world.dm(world.ben, SECRET)
    assert "direct message" in await world.command(world.ben, chat.room, "erase", "yes")
    for argument in ("", "no", "yes please", "yes " + "9" * 400):
        assert "To go ahead" in await world.command(world.ben, dm, "erase", argument)
    world.clock.skip(3600)
    before = len(chat.seen(dm))
    await chat.press(world.ben, chat.seen(dm)[-1], "Erase it all")
    assert "To go ahead" in (await until(lambda: chat.seen(dm)[before:]))[0].text
    assert await count(world, "sessions") == 1 and await count(world, "erasures") == 0


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_work_is_stopped_and_the_next_message_begins_afresh(world, chat, model):
    creatures = world.creature(
        tools=[*TOOLS, {"name": "scribble", "type": "custom", "module": "scribe.py"}]
    )
    shutil.copy(Path(__file__).with_name("scribe.py"), creatures["worker"])
    await world.start(creatures=creatures, route={"busy": "queue"})
    dm = chat.dm(world.ben)
    model.script(planting(), calls("scribble", text=SECRET))
    await chat.say(world.ben, dm, f"the code is {SECRET}")
    await until((workspace_of(world, world.ben) / "scribbled").exists)
    await chat.say(world.ben, dm, f"and then {SECRET}")
    await until(lambda: count(world, "inbox"))
    model.script(calls("search_memory", query="code") + calls("recall"), says("afresh"))
    await chat.say(world.ben, dm, "!erase yes")
    await chat.say(world.ben, dm, "hello again", files=[File("new.txt", "text/plain", b"new")])
    await world.shows(dm, "afresh")
    await done(world, world.ben)
    assert holding(world) == [] and SECRET not in heard(model.requests[-1])
    assert len(list(world.folder.glob("data/*/*/files/*/new.txt"))) == 2
    assert "hello again" in await world.dm(world.ben, "!search again")


@pytest.mark.slow
async def test_an_answer_being_written_is_taken_down(world, chat, model):
    await world.start()
    dm = chat.dm(world.ben)
    model.script(says(f"it is {SECRET} ") + dead())
    await chat.say(world.ben, dm, "tell me")
    await world.clock.skip_until(lambda: chat.seen(dm), 0.1)
    await erase(world, world.ben)
    assert holding(world) == [] and SECRET not in "".join(chat.texts(dm))


async def test_what_was_never_delivered_goes_too_wherever_it_was_bound(world, chat, model):
    await world.start(creatures=world.creature(require_approval=["report"]))
    await world.dm(world.ben, f"code {SECRET}")
    chat.inject("send", "refuse", "refuse")
    await chat.command(world.ben, chat.dm(world.ben), "search", "code")
    await until(lambda: rows(world, "SELECT 1 FROM outbox WHERE state = 'failed'"))
    model.script(calls("report", name=SECRET, mime="text/plain", hex="00"))
    await chat.say(world.ben, chat.dm(world.ben), "send it")
    await until(lambda: count(world, "waits"))
    await until(lambda: len(chat.faults["send"]) == 0)
    await erase(world, world.ben)
    assert holding(world) == [] and await count(world, "waits") == 0


async def test_spending_stays_and_a_redelivered_message_does_not_come_back(world, chat, model):
    await world.start(budgets={"per_user": {"tokens_per_day": 1}})
    first = await chat.say(world.ben, chat.dm(world.ben), SECRET)
    await world.shows(chat.dm(world.ben), f"re {SECRET}")
    await world.dm(world.ben, "/timezone Asia/Tokyo")
    await erase(world, world.ben)
    await chat.redeliver(first)
    assert "re more" not in await world.dm(world.ben, "more")
    assert len(model.requests) == 1 and holding(world) == holding(world, "Tokyo") == []


async def test_linked_accounts_share_their_notes_and_are_erased_together(world, chat, model):
    await world.start(creatures=world.creature(tools=TOOLS))
    model.script(planting(), says("noted"))
    await chat.say(world.cleo, chat.dm(world.cleo), "keep", files=[ATTACHED])
    await world.shows(chat.dm(world.cleo), "noted")
    code = re.search(r"/link (\w+)", await world.dm(world.ben, "/link"))[1]
    await world.dm(world.cleo, f"/link {code} yes")
    await world.shows(chat.dm(world.ben), "now linked")
    model.script(calls("recall"), says("recalled"))
    await world.dm(world.ben, "what do you know")
    assert SECRET in results(model.requests[-1])[-1]
    assert "all your linked accounts" in await world.dm(world.ben, "/erase")
    await erase(world, world.ben)
    assert holding(world) == [] and await count(world, "schedules") == 0


@pytest.mark.slow
async def test_any_folder_that_a_tool_can_make_is_removed_and_no_link_followed(world):
    await world.start()
    await world.dm(world.ben, "hello")
    (outside := world.folder / "outside").mkdir()
    (outside / "kept").touch()
    (workspace := workspace_of(world, world.ben)).mkdir(parents=True, exist_ok=True)
    (workspace / "link").symlink_to(outside)
    deep = workspace
    for _ in range(1100):
        (deep := deep / "d").mkdir()
    (deep / "code").write_text(SECRET)
    deep.chmod(0o500)
    await erase(world, world.ben)
    await until(lambda: not list(workspace.parent.iterdir()))
    assert (outside / "kept").exists()


@pytest.mark.slow
async def test_the_browser_chat_forgets_its_history(world, model):
    await world.start(http={"port": 0, "token": "a-token-for-the-test"})
    signed = {"Authorization": "Bearer a-token-for-the-test"}
    async with (
        aiohttp.ClientSession(headers=signed) as http,
        http.ws_connect(f"{world.gateway.url}/chat/socket") as page,
        asyncio.timeout(20),
    ):
        for number, (text, answer) in enumerate([(SECRET, f"re {SECRET}"), ("/erase yes", DONE)]):
            await page.send_json({"type": "say", "id": f"{number:032}", "text": text})
            while answer not in await page.receive_str():
                pass
    assert holding(world) == []


@pytest.mark.slow
async def test_a_kill_half_way_delays_it_and_costs_no_later_message(world, chat, model):
    world.configure(creatures=world.creature(tools=TOOLS))
    dm, database = chat.dm(world.ben), world.folder / "data" / "gateway.db"
    async with Process(world.folder) as gateway:
        # While a reply is on its way, the erasure waits with nothing yet removed.
        model.script(planting(), says(f"noted {SECRET}"))
        chat.inject("send", held := Hold())
        await chat.say(world.ben, dm, f"the code is {SECRET}", files=[ATTACHED])
        await held.reached.wait()
        await chat.command(world.ben, dm, "erase", "yes")
        with closing(sqlite3.connect(database, isolation_level=None)) as reader:
            await until(lambda: reader.execute("SELECT 1 FROM erasures").fetchall())
            await gateway.kill()
            assert reader.execute("SELECT cleared FROM erasures").fetchall() == [(0,)]
            held.release.set()

            # And while something reads the old pages, the database cannot be rewritten.
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM events").fetchall()
            await chat.say(world.ben, dm, "hello", files=[File("new.txt", "text/plain", b"fresh")])
            await gateway.start()
            await world.shows(dm, "re fresh")
            assert "/erase is under way" in (await kt(world.folder, "status")).output
            await gateway.kill()
        assert DONE not in "".join(chat.texts(dm))
        await gateway.start()
        await world.shows(dm, DONE)
        assert holding(world) == []
        assert len(list(world.folder.glob("data/*/*/files/*/new.txt"))) == 2
        assert "hello" in await world.dm(world.ben, "/search fresh")
