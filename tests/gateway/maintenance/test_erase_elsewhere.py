"""What an erasure must reach outside the person's own sessions."""

import pytest

from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.deletion import remove
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.gateway.maintenance.helpers import DONE, SECRET, count, holding, kt, rows
from tests.gateway.maintenance.test_erase import erase
from tests.gateway.schedules import helpers as schedules
from tests.visitors import visiting
from tests.waiting import until
from tests.world import heard


async def in_browser(world, text):
    return await rows(world, f"SELECT chat FROM browser_messages WHERE body LIKE '%{text}%'")


async def expire(world, session, idle_since):
    return await remove(world.store, DataFolder(world.folder / "data"), [session], idle_since)


@pytest.mark.parametrize("how", ["erase", "delete", "retention"])
async def test_a_sub_agents_approval_request_leaves_the_operators_chat(world, model, how):
    async with visiting(world) as site:
        await site.start(creatures=world.creature(require_approval="report", subagents="worker"))
        operator = await (await site.operator()).chat()
        await operator.ask("hello", "re hello")
        ana = await (await site.member("ana")).chat()
        report = calls("report", name=SECRET, mime="text/plain", hex="00")
        model.script(calls("worker", task="do"), report, says("no"), says("it was refused"))
        await ana.say("go")
        await operator.hears("May I run")
        [(ticket,)] = await rows(world, "SELECT ticket FROM waits WHERE action <> ''")
        await operator.ask(f"/deny {ticket}", "denied")
        await ana.hears("it was refused")
        await world.at_rest()
        [(session,)] = await rows(world, "SELECT session FROM session_origins WHERE chat = 'ana'")
        assert not await expire(world, session, idle_since=1)
        assert ("operator",) in await in_browser(world, SECRET)

        if how == "erase":
            await ana.ask("/erase yes", DONE)
        elif how == "delete":
            await kt(world.folder, "sessions", "delete", session, "--yes")
        else:
            assert await expire(world, session, world.clock.now() + 60)
        assert not await in_browser(world, SECRET)
        assert await in_browser(world, "re hello")


async def test_a_reminder_stays_in_its_own_browser_chat_when_its_run_expires(world, model):
    async with visiting(world) as site:
        schedules.travel(world, "2027-03-01T06:50Z")
        await site.start(creatures=world.creature(tools=schedules.TOOLS))
        ana = await (await site.member("ana")).chat()
        model.script(
            calls("add_schedule", when="in 25m", text="water the fern"), says("I will remind you")
        )
        await ana.ask("remind me", "I will remind you")
        schedules.travel(world, "2027-03-01T07:17Z")
        await until(lambda: count(world, "runs"))
        await world.at_rest()
        before = await in_browser(world, "water the fern")
        [(session,)] = await rows(world, "SELECT session FROM runs")
        assert await expire(world, session, world.clock.now() + 60)
        assert before and await in_browser(world, "water the fern") == before


@pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
async def test_what_was_written_during_a_pause_is_not_fetched_afterwards(world, chat, model):
    await world.start()
    dm = chat.dm(world.ben)
    await world.dm(world.ben, "hi")
    await world.command(world.ben, dm, "pause")
    await chat.say(world.ben, dm, f"my code is {SECRET}")
    await until(lambda: rows(world, "SELECT 1 FROM bindings WHERE missed_since IS NOT NULL"))
    await erase(world, world.ben)
    await world.command(world.ben, dm, "pause", "off")
    await world.dm(world.ben, "hello again")
    assert SECRET not in heard(model.requests[-1]) and holding(world) == []


async def test_their_turn_in_a_room_is_stopped_before_it_can_add_a_schedule(world, chat, model):
    await schedules.start(world)
    model.script(world.work.call, calls("add_schedule", when="daily 07:15", text="x"))
    await chat.say(world.ben, chat.room, "work, then remind me", mention=True)
    await world.work.begun()
    await erase(world, world.ben)
    world.work.finish()
    await world.at_rest()
    assert await count(world, "schedules") == 0 and len(model.requests) == 1


async def test_their_waiting_message_in_a_room_is_stopped_and_no_one_elses(world, chat, model):
    await world.start()
    model.script(world.work.call, says("for Cleo"))
    await chat.say(world.cleo, chat.room, "work", mention=True)
    await world.work.begun()
    await chat.say(world.ben, chat.room, "then mine", mention=True)
    await until(lambda: count(world, "inbox"))
    await erase(world, world.ben)
    world.work.finish()
    await world.shows(chat.room, "for Cleo")
    await world.at_rest()
    assert len(model.requests) == 2
    await chat.say(world.ben, chat.room, "once more", mention=True)
    await world.shows(chat.room, "re more")


@pytest.mark.parametrize("when", ["daily 07:15", "in 25m"])
async def test_their_schedules_run_in_a_room_is_stopped_and_no_one_elses(world, chat, model, when):
    schedules.travel(world, "2027-03-01T06:50Z")
    await schedules.start(world)
    ids = {
        user: await schedules.add(world, user, when, chat.room, prompt="Check my thing")
        for user in (world.ben, world.cleo)
    }
    model.script(world.work.call, world.work.call, says("Report"), says("Report"))
    schedules.travel(world, "2027-03-01T07:17Z")
    await world.work.begun(2)
    await erase(world, world.ben)
    world.work.finish()
    await world.at_rest()
    assert dict(await rows(world, "SELECT source, status FROM runs")) == {
        f"schedule:{ids[world.ben]}": "stopped",
        f"schedule:{ids[world.cleo]}": "done",
    }
    assert "".join(chat.texts(chat.room)).count("Report") == 1


async def test_a_room_session_that_they_began_does_not_name_them_in_studio(world, chat):
    async with visiting(world) as site:
        await site.start()
        await chat.say(world.ben, chat.room, "hello there", mention=True)
        await world.shows(chat.room, "re there")
        await world.at_rest()
        [(name,)] = await rows(world, "SELECT name FROM speakers")
        operator = await site.operator()
        assert name in (await operator.get("/people")).text
        await erase(world, world.ben)
        assert name not in (await operator.get("/people")).text


@pytest.mark.parametrize("when", ["daily 07:15", "in 25m"])
async def test_ratings_and_cases_of_their_schedules_runs_go(world, chat, model, when):
    schedules.travel(world, "2027-03-01T06:50Z")
    await schedules.start(world)
    await schedules.add(world, world.ben, when, chat.room, prompt=f"Check {SECRET}")
    model.script(says("Report for Ben"))
    schedules.travel(world, "2027-03-01T07:17Z")
    post = await world.shows(chat.room, "Report for Ben")
    await world.at_rest()
    await chat.react(world.cleo, post.id, "👎")
    [(session, position)] = await until(
        lambda: rows(world, "SELECT session, position FROM ratings")
    )
    await kt(world.folder, "review", "keep", f"{session}:{position}")
    await erase(world, world.owner)
    assert await count(world, "ratings") == await count(world, "marked_turns") == 1
    await erase(world, world.ben)
    assert await count(world, "ratings") == await count(world, "marked_turns") == 0
