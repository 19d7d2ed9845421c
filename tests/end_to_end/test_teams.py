"""A team wherever a creature can be."""

import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, dead, fails, says
from tests.end_to_end.process import Process
from tests.engine.team_scripts import cast, turns_of, who
from tests.gateway.running import result, submit
from tests.waiting import until
from tests.world import WORKER, heard

RECIPE = f"""
name: desk
creatures:
  - {{name: writer, output_wiring: [reviewer]}}
  - {{name: reviewer, base_config: {WORKER}, require_approval: work}}
"""


@pytest.fixture
def desk(world):
    (world.folder / "terrarium.yaml").write_text(RECIPE)
    return {"worker": "terrarium.yaml"}


@pytest.mark.parametrize("chat", [Discord], indirect=True)
@pytest.mark.slow
async def test_a_team_that_is_killed_between_the_two_finishes_with_one_reply(
    world, chat, model, desk
):
    world.configure(creatures=desk)
    cast(model, reviewer=[dead()])
    async with Process(world.folder) as gateway:
        thread = world.answered_at(await chat.say(world.ben, chat.room, "A haiku", mention=True))
        await until(lambda: turns_of(model, "reviewer"))
        await gateway.restart()
        await world.shows(thread, "by reviewer")
        await world.command(world.owner, chat.dm(world.owner), "status")
    assert chat.texts(thread) == ["by reviewer"] and "by writer" not in str(chat.posted)
    assert [who(request) for request in model.requests] == ["writer", "reviewer", "reviewer"]


async def test_each_conversation_has_its_own_team(world, chat, model, desk):
    await world.start(creatures=desk)
    cast(model, writer=[says("locker 318")])
    assert await world.dm(world.ben, "mine") == "by reviewer"
    assert await world.dm(world.cleo, "mine") == "by reviewer"
    assert "318" not in heard(model.requests[-1])
    await world.dm(world.ben, "again")
    assert "318" in heard(model.requests[-1])


async def test_stop_approvals_and_failures_reach_a_member(world, chat, model, desk):
    await world.start(creatures=desk)
    cast(model, reviewer=[world.work.call, fails(400)])
    assert "May I run" in await world.dm(world.owner, "go")
    await world.dm(world.owner, "!approve")
    await world.work.begun()
    await chat.say(world.owner, chat.dm(world.owner), "!stop")
    await world.shows(chat.dm(world.owner), "Stopped.")
    await world.settled()
    assert "refused this request" in await world.dm(world.owner, "go")


async def test_a_run_is_over_when_the_whole_team_is(world, chat, model, desk):
    await world.start(creatures=desk)
    cast(model, reviewer=[calls("whoami"), says("The report.")])
    run = await result(world, await submit(world, chat.room, prompt="Nightly report"))
    await world.settled()
    assert (run.status, run.reply, chat.texts(chat.room)) == (
        "done",
        "The report.",
        ["The report."],
    )


@pytest.mark.slow
async def test_stop_and_new_reach_a_hand_off_in_flight(world, chat, model, desk):
    circle = "{name: a, output_wiring: [b]}, {name: b, output_wiring: [a]}"
    (world.folder / "terrarium.yaml").write_text(f"max_hops: 1000000\ncreatures: [{circle}]")
    await world.start(creatures=desk)
    for command in ("!stop", "!new") * 4:
        before = len(model.requests)
        await chat.say(world.ben, chat.dm(world.ben), "go")
        await until(lambda n=before: len(model.requests) > n + 3)
        await chat.say(world.ben, chat.dm(world.ben), command)
        await world.settled()


async def test_commands_know_of_the_members(world, chat, model, desk):
    models = {"default": model.config(), "other": model.config(model="other")}
    await world.start(creatures=desk, models=models)
    cast(model, reviewer=[dead()])
    await world.dm(world.ben, "!model other")
    await chat.say(world.ben, chat.dm(world.ben), "go")
    await until(lambda: turns_of(model, "reviewer"))
    assert {request.body["model"] for request in model.requests} == {"other"}
    assert "State: working" in await world.dm(world.ben, "!status")
    assert "cannot be taken back" in await world.dm(world.ben, "!undo")


@pytest.mark.parametrize("chat", [Discord], indirect=True)
async def test_a_run_s_thread_leads_to_the_team_and_its_timeout_is_told(world, chat, model, desk):
    await world.start(creatures=desk)
    cast(model, reviewer=[says("The report."), says("Because."), dead()])
    await submit(world, chat.room, prompt="Nightly report")
    thread = world.answered_at((await world.shows(chat.room, "The report.")).id)
    await world.settled()
    assert await world.ask(world.ben, thread, "why") == "Because."
    assert [who(request) for request in model.requests] == ["writer", "reviewer"] * 2
    await submit(world, chat.room, prompt="Again", timeout=100)
    await until(lambda: len(model.requests) == 6)
    world.clock.skip(101)
    await world.shows(chat.room, "ran out of time")
