import asyncio
import subprocess
import sys

import pytest

from kt_gateway.web.studio.scene.stream import FRAME_SECONDS
from tests.databases import require_sqlite
from tests.waiting import until

STATES = {
    "do:think": "Thinking",
    "do:work": "Using work",
    "do:risk": "Waiting for approval to use whoami",
    "do:ask": "Waiting for an answer",
    "do:delegate do:think": "Speaking to scout",
}


async def test_creatures_and_team_members_are_idle_until_there_is_work(tank):
    await tank.start()
    async with tank.open() as view:
        assert [
            (c["id"], c["name"], c["creature"], c["words"]) for c in view.scene["characters"]
        ] == [
            ("worker", "worker", "worker", "Idle"),
            ("desk/writer", "writer", "desk", "Idle"),
            ("desk/editor", "editor", "desk", "Idle"),
        ]
        await view.forecasts("clear")


@pytest.mark.parametrize(("order", "words"), STATES.items())
async def test_a_page_opened_mid_turn_sees_what_an_open_one_does(tank, world, order, words):
    await tank.start()
    await world.dm(world.owner, "An earlier turn")
    async with tank.open() as early:
        await world.chat.say(world.owner, world.chat.dm(world.owner), f"{order} hush-hush")
        await early.shows("worker", words)
        async with tank.open() as late:
            assert (late.scenes[0]["characters"][0]["words"], late["worker"]["turns"]) == (words, 1)
    assert "hush-hush" not in early.text + late.text


async def test_an_answer_shows_as_writing_without_its_words(tank):
    await tank.start()
    async with tank.open() as view:
        await tank.tell("do:write")
        await view.shows("worker", "Writing")
    assert "upon" not in view.text


@pytest.mark.slow
async def test_a_turn_too_quick_to_see_still_wakes_it_for_a_while(tank):
    await tank.start()
    async with tank.open() as view:
        await tank.tell("Hello", wait=20)
        await view.shows("worker", "Just finished")
        await view.shows("worker", "Idle")


async def test_a_subagent_appears_beside_its_parent_while_it_works(tank, world):
    await tank.start()
    async with tank.open() as view:
        await tank.tell("do:delegate do:work")
        await view.until(
            lambda: [s["words"] for s in view["worker"]["subagents"]] == ["Using work"]
        )
        assert view["worker"]["to"] == [view["worker"]["subagents"][0]["id"]] == ["worker/scout"]
        world.work.finish()
        await view.shows("worker", "Just finished")
        assert view["worker"]["subagents"] == []


async def test_a_background_job_is_the_work_of_whoever_began_it(tank, world):
    await tank.start()
    async with tank.open() as view:
        await tank.tell("do:background")
        # The turn that began the job also counts, until it ends.
        await view.until(lambda: view["worker"]["subagents"] and view["worker"]["turns"] < 2)
        assert (view["worker"]["words"], view["worker"]["turns"]) == ("Speaking to scout", 1)
        assert len(view.scene["characters"]) == 3


@pytest.mark.slow
async def test_a_team_member_speaks_to_the_next(tank):
    await tank.start()
    async with tank.open() as view:
        await tank.tell("do:say do:think", "desk")
        await view.shows("desk/writer", "Speaking to editor")
        assert view["desk/writer"]["to"] == ["desk/editor"]
        await view.shows("desk/editor", "Thinking")
        await view.shows("desk/writer", "Idle")


@pytest.mark.slow
async def test_many_turns_are_counted_in_few_frames_and_the_one_that_needs_a_person_shows(
    tank, world
):
    await tank.start()
    began = world.clock.now()
    async with tank.open() as view:
        await asyncio.gather(*(tank.tell("do:risk") for _ in range(30)), tank.tell("do:think"))
        await view.until(lambda: view["worker"]["turns"] == 31)
        await view.shows("worker", STATES["do:risk"])
        assert len(view.scenes) <= 1 + (world.clock.now() - began) / FRAME_SECONDS


async def test_a_turn_whose_session_is_deleted_is_no_longer_shown(tank, world):
    await tank.start()
    async with tank.open() as view:
        session = (await tank.tell("do:risk"))["session"]
        await view.shows("worker", STATES["do:risk"])
        await world.store.database.commit(world.store.sessions.delete(session))
        await view.shows("worker", "Idle")


async def test_the_time_of_day_is_that_of_the_gateways_zone(tank, world):
    world.clock.skip(-world.clock.now() % 86400 + 1)  # to midnight, UTC
    await tank.start(timezone="Asia/Kolkata")
    async with tank.open() as view:
        assert view.scene["minute"] // 10 == 33
        world.clock.skip(12 * 3600)
        await view.until(lambda: view.scene["minute"] // 10 == 105)


async def test_failing_turns_bring_clouds_and_then_a_storm_which_passes(tank, world):
    await tank.start()
    await tank.tell("do:fail", wait=20)
    async with tank.open() as view:
        await view.forecasts("cloudy", "the last turn failed")
        for text in ("Hello", "do:fail", "do:fail"):
            await tank.tell(text, wait=20)
        await view.shows("worker", "Its turn failed")
        await view.forecasts("storm", "3 of the last 4 turns failed")
        world.clock.skip(600)
        await view.forecasts("clear")


async def test_an_undelivered_reply_brings_a_day_of_rain(tank, world):
    await tank.start()
    async with tank.open() as view:
        await world.chat.say(world.ben, world.chat.dm(world.ben), "do:work")
        await world.work.begun()
        await world.chat.block(world.ben)
        world.work.finish()
        await view.forecasts("rain", "1 reply was not delivered")
        world.clock.skip(86400)
        await view.forecasts("clear")


@pytest.mark.slow
async def test_it_rains_while_a_link_is_down(tank, world):
    await tank.start()
    async with tank.open() as view:
        await world.chat.go_down()
        await view.forecasts("rain", "telegram has lost its link")
        await world.chat.come_back()
        await view.forecasts("clear")


async def test_a_closed_page_leaves_no_subscriber(tank, world):
    await tank.start()
    engine = world.gateway.services.engine
    before = engine._subscribers
    async with tank.open():
        assert len(engine._subscribers) == len(before) + 1
    await until(lambda: engine._subscribers == before)


@pytest.mark.slow
def test_its_modules_are_not_imported_until_someone_looks():
    code = "import sys, kt_gateway.app.gateway; print(*(m for m in sys.modules if '.scene.' in m))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.split() == ["kt_gateway.web.studio.scene.routes"]


@pytest.mark.parametrize("path", ["/terrarium", "/terrarium/events"])
async def test_it_is_closed_to_strangers(tank, api, path):
    await tank.start()
    async with api.http.get(api.url + path) as response:
        assert response.status == 401


@pytest.mark.sqlite
async def test_an_open_page_follows_a_reload_of_the_config(tank, world):
    require_sqlite("a gateway in this process runs without the `cluster` that its file has")
    await tank.start()
    async with tank.open() as view:
        file = world.folder / "gateway.yaml"
        file.write_text(file.read_text().replace("desk:", "bench:"))
        await view.until(lambda: view.scene["characters"][1]["id"] == "bench/writer")
        await tank.tell("do:think", "bench")
        await view.shows("bench/writer", "Thinking")


async def test_an_approved_call_goes_on_to_its_end(tank, api):
    await tank.start()
    await tank.tell("do:risk")
    async with tank.open() as view:
        await view.shows("worker", STATES["do:risk"])
        [wait] = await tank.world.store.waits.open()
        await api.post(f"/api/approvals/{wait.ticket}", verdict="once")
        await view.shows("worker", "Just finished")
        assert view["worker"]["turns"] == 0
