"""Schedules that people make by asking."""

import re

import pytest

from kt_engine.session.parties import Audience, Principal
from kt_engine.tools.tool import EngineAccess, ToolContext
from kt_gateway.config.who import AccessSubject
from kt_gateway.db.addresses import Origin, address_of
from kt_gateway.db.people import first_person_id
from kt_gateway.db.schedules import ScheduleTable
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.gateway.running import submit
from tests.gateway.schedules.helpers import (
    TOOLS,
    add,
    ended,
    instant,
    listed,
    schedules,
    start,
    travel,
    use,
)
from tests.waiting import until
from tests.world import heard, results


@pytest.fixture(autouse=True)
def monday_morning(world):
    travel(world, "2027-03-01T06:50Z")


async def test_it_keeps_its_makers_zone_across_runs_and_restarts(world, chat):
    await start(world)
    assert "Asia/Tokyo" in await world.dm(world.ben, "/timezone tokyo")
    said = await use(world, world.ben, "add_schedule", when="daily 07:15", text="Wake up")
    assert "At 07:15 every day (Asia/Tokyo). Next run: Tue 2027-03-02 07:15 JST" in said
    assert "UTC" in await world.dm(world.ben, "/timezone default")
    [info] = await schedules(world).page()
    for day in (1, 2):
        travel(world, f"2027-03-0{day}T22:15:01Z")
        runs = await ended(world, info.id, day)
        await world.settled()
        await start(world)
    assert [run.due_at for run in runs] == [instant(f"2027-03-0{day}T22:15Z") for day in (1, 2)]
    assert chat.texts(chat.dm(world.ben)).count("Wake up") == 2


async def test_an_unknown_zone_is_refused_with_the_nearest(world):
    await start(world)
    assert "Europe/Berlin" in await world.dm(world.ben, "/timezone Europe/Berln")
    assert "I go by UTC" in await world.dm(world.ben, "/timezone")


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_it_goes_where_it_was_made_and_that_chat_can_answer_it(world, chat, model):
    await start(world)
    dm, thread = chat.dm(world.ben), chat.new_thread()
    private = await add(world, world.ben, "friday at 9", prompt="Check the domain")
    await add(world, world.cleo, "friday 10:00", thread, text="Stand-up")
    model.script(says("Shall I renew it?"))
    travel(world, "2027-03-05T09:00:01Z")
    await world.shows(dm, "Shall I renew it?")
    travel(world, "2027-03-05T10:00:01Z")
    await world.shows(thread, "Stand-up")
    await world.settled()
    await world.dm(world.ben, "yes")
    assert re.search(r"Shall I renew it\?.*yes", heard(model.requests[-1]), re.DOTALL)
    assert [post.place for post in chat.posted if "renew" in post.text] == [dm]
    assert await schedules(world).page() == []
    assert [run.status for run in await schedules(world).history(private)] == ["done"]


async def test_a_late_task_is_told_that_it_is_late(world, model):
    await start(world)
    id = await add(world, world.ben, "in 10 minutes", prompt="Look outside")
    travel(world, "2027-03-04T00:00Z")
    await ended(world, id, 1)
    assert "late: it was due Mon 2027-03-01 07:00 UTC" in heard(model.requests[-1])


async def test_a_deleted_thread_is_reported_to_the_maker_and_nothing_moves(world, chat):
    await start(world, scheduling={"pause_after": 1})
    id = await add(world, world.ben, "every 1h", thread := chat.new_thread(), text="For the topic")
    chat.delete_thread(thread)
    world.clock.skip(3600)
    await world.shows(chat.dm(world.ben), "could not be delivered")
    world.clock.skip(59)
    await world.shows(chat.dm(world.ben), f"paused the schedule {id}")
    assert not any("For the topic" in post.text for post in chat.posted)


@pytest.mark.parametrize("may_add", [False, True])
async def test_a_run_adds_schedules_only_if_the_config_lets_it(world, model, may_add):
    await start(world, scheduling={"runs_may_add": may_add})
    id = await add(world, world.ben, "in 1m", prompt="remind me in a minute")
    model.script(calls("add_schedule", when="in 1m", prompt="remind me in a minute"))
    world.clock.skip(61)
    await ended(world, id, 1)
    assert ("Only a person" in results(model.requests[-1])[0]) != may_add
    creators = [info.creator for info in await schedules(world).page()]
    assert creators == [first_person_id("telegram", world.ben)] * may_add


async def test_a_run_may_end_its_own_schedule(world, model):
    await start(world)
    id = await add(world, world.ben, "every hour", prompt="Stop once the parcel is here")
    model.script(calls("delete_schedule", id=id))
    world.clock.skip(3600)
    await ended(world, id, 1)
    assert await schedules(world).page() == []


async def test_what_cannot_be_scheduled_says_why_and_limits_are_per_person(world):
    await start(world, scheduling={"max_per_person": 1})
    for arguments, why in [
        ({"when": "0,1 9 * * *"}, "at least 5 minutes apart"),
        ({"every_minutes": 1}, "at least 5 minutes apart"),
        ({"when": "today 06:00"}, "has passed. It is now Mon 2027-03-01 06:5"),
        ({"when": "in 1h", "timezone": "Mars"}, "unknown time zone"),
        ({"when": "in 1h", "text": " "}, "give a `text` or a `prompt`"),
        ({"daily_at": "09:00", "timezone": "new york"}, "At 09:00 every day (America/New_York)"),
        ({"when": "in 1h"}, "may have 1"),
    ]:
        assert why in await use(world, world.ben, "add_schedule", **{"text": "Hi"} | arguments)
    await add(world, world.cleo, "in 1h", text="Hi")
    assert len(await schedules(world).page()) == 2


async def test_a_call_that_is_made_again_after_a_crash_adds_nothing(world, chat):
    await start(world)
    tool = world.gateway.services.engine.creatures["worker"].tools["add_schedule"]
    dm, ben = chat.dm(world.ben), first_person_id("telegram", world.ben)
    context = ToolContext(
        *("worker", "session", Audience("person", ben), Principal("person", ben)),
        *(address_of("telegram", dm), Origin(AccessSubject(world.ben, (dm.chat,), True)).ref),
        *(world.folder, world.folder, "ticket", EngineAccess(world.store, {}, None)),
    )
    arguments = {"when": "in 1m", "text": "Tea"}
    first = await tool.run(arguments, context)
    assert tool.repeatable and await tool.run(arguments, context) == first
    world.clock.skip(61)
    await ended(world, "ticket", 1)
    assert "has run already" in (await tool.run(arguments, context)).output
    assert await schedules(world).page() == []


async def test_private_schedules_are_seen_and_changed_by_their_maker_alone(world, chat):
    await start(world, schedules={"nightly": {"cron": "@daily", "prompt": "Go"}})
    private = await add(world, world.ben, "every day 9am", text="Take the pills")
    shared = await add(world, world.ben, "every day 10am", chat.room, text="Stand-up")

    async def sees(user, place=None):
        by_tool = await use(world, user, "list_schedules", place)
        by_command = await world.command(user, place or chat.dm(user), "schedules")
        assert ("pills" in by_tool, shared in by_tool) == (
            "pills" in by_command,
            shared in by_command,
        )
        return [id for id in (private, shared, "nightly") if id in by_command]

    assert await sees(world.ben) == [private, shared]
    assert await sees(world.ben, chat.room) == await sees(world.owner, chat.room) == [shared]
    assert (await sees(world.cleo), await sees(world.owner)) == ([], ["nightly"])
    for user in (world.cleo, world.owner):
        assert "no such" in await use(world, user, "delete_schedule", id=private)
        assert "no such" in await world.dm(user, f"/schedules pause {private}")
    assert "no such" in await world.dm(world.cleo, "/schedules pause nightly")
    assert "Only whoever" in await use(world, world.cleo, "delete_schedule", chat.room, id=shared)
    delete = ("schedules", f"delete {shared}")
    assert "Only whoever" in await world.command(world.cleo, chat.room, *delete)
    assert "is deleted" in await world.command(world.owner, chat.room, *delete)
    assert "in the config" in await world.dm(world.owner, "/schedules delete nightly")
    assert await use(world, world.ben, "delete_schedule", id=private) == "Deleted."
    assert [info.id for info in await schedules(world).page()] == ["nightly"]


async def test_linked_accounts_share_their_schedules_and_are_erased_together(world, chat):
    await start(world, scheduling={"max_per_person": 1})
    id = await add(world, world.cleo, "every 1h", prompt="Go")
    owners = await add(world, world.owner, "in 9d", text="Mine")
    code = re.search(r"/link (\w+)", await world.dm(world.ben, "/link"))[1]
    await world.dm(world.cleo, f"/link {code} yes")
    await world.settled()
    assert id in await world.dm(world.ben, "/schedules")
    assert "may have 1" in await use(world, world.ben, "add_schedule", when="in 1h", text="Hi")
    world.clock.skip(3600)
    [run] = await ended(world, id, 1)
    ben = first_person_id("telegram", world.ben)
    assert (await world.store.sessions.get(run.session)).audience == Audience("person", ben)
    await world.store.database.commit(ScheduleTable(world.store).delete_all_of(ben))
    assert [info.id for info in await schedules(world).page()] == [owners]


@pytest.mark.parametrize("change", ["blocked", "not allowed", "creature gone", "rerouted"])
async def test_it_does_not_run_once_its_maker_could_not_ask_for_it(world, chat, model, change):
    await start(world)
    id = await add(world, world.ben, "in 1h", prompt="Go")
    both = dict.fromkeys(["worker", "other"], world.creature(tools=TOOLS)["worker"])
    to_other = {"route": {"creature": "other"}}
    settings = {
        "blocked": {"account": {"block": world.ben}},
        "not allowed": {"account": {"allow": world.cleo}},
        "creature gone": {"creatures": {"other": both["other"]}} | to_other,
        "rerouted": {"creatures": both} | to_other,
    }
    await start(world, **settings[change])
    asked, said = len(model.requests), len(chat.seen(chat.dm(world.ben)))
    world.clock.skip(3600)
    assert [run.status for run in await ended(world, id, 1)] == ["missed"]
    await world.settled()
    assert (await listed(world, id)).paused and len(model.requests) == asked
    is_told = change in ("creature gone", "rerouted")
    assert len(chat.seen(chat.dm(world.ben))) == said + is_told
    await start(world)
    await schedules(world).resume(id)
    await world.shows(chat.dm(world.ben), "re Go")


@pytest.mark.parametrize("chat", [Telegram, Discord], indirect=True)
async def test_once_its_maker_blocks_the_bot_none_of_their_schedules_calls_the_model(
    world, chat, model
):
    await start(world)
    ids = [await add(world, world.ben, f"every {hours}h", prompt="Go") for hours in (1, 2, 3)]
    others = await add(world, world.cleo, "every 9h", prompt="Go")
    asked = len(model.requests)
    await chat.block(world.ben)
    if unannounced := isinstance(chat, Discord):
        world.clock.skip(3600)

    async def all_paused():
        return all(["out of reach" in (await listed(world, id)).paused for id in ids])

    await until(all_paused)
    assert len(model.requests) == asked + unannounced
    assert not (await listed(world, others)).paused


@pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
async def test_a_reminder_for_the_channel_leaves_the_thread_that_it_was_asked_in(world, chat):
    await start(world)
    thread = chat.new_thread()
    id = await add(world, world.ben, "weekdays at 9", thread, text="Stand-up", in_channel=True)
    assert id in await use(world, world.ben, "list_schedules", thread)
    travel(world, "2027-03-01T09:00:01Z")
    await world.shows(chat.room, "Stand-up")
    assert "Stand-up" not in chat.texts(thread)


@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_nothing_is_scheduled_from_a_private_thread_into_its_channel(world, chat):
    await start(world)
    thread, task = chat.new_private_thread(), {"when": "in 1h", "text": "The reorganisation"}
    said = await use(world, world.ben, "add_schedule", thread, in_channel=True, **task)
    assert "this thread is private" in said and await schedules(world).page() == []
    assert "Scheduled in this thread" in await use(world, world.ben, "add_schedule", thread, **task)


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_creature_that_answers_only_in_its_run_s_thread_stays_there(world, chat):
    [folder] = world.creature(tools=TOOLS).values()
    await start(world, creatures={"worker": folder, "responder": folder})
    await submit(world, chat.room, creature="responder", text="Disk is full")
    thread = world.answered_at((await world.shows(chat.room, "Disk is full")).id)
    await world.at_rest()
    task = {"when": "in 1h", "text": "Look again", "in_channel": True}
    assert "only in this thread" in await use(world, world.ben, "add_schedule", thread, **task)


@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_nothing_is_scheduled_for_a_forum_which_has_only_posts(world, chat):
    await start(world)
    post, _ = await chat.forum_post(world.ben, "Help", "Hello")
    task = {"when": "in 1h", "text": "Look again", "in_channel": True}
    assert "takes no messages" in await use(world, world.ben, "add_schedule", post, **task)
