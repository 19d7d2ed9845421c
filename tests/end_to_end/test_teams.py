"""A team wherever a creature can be."""

import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, dead, fails, says
from tests.end_to_end.process import Process
from tests.engine.test_teams import cast, turns_of, who
from tests.gateway.test_runs import result, submit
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
    cast(model, reviewer=[world.work.call, fails(401)])
    assert "May I run" in await world.dm(world.owner, "go")
    await world.dm(world.owner, "!approve")
    await world.work.begun()
    await chat.say(world.owner, chat.dm(world.owner), "!stop")
    await world.shows(chat.dm(world.owner), "Stopped.")
    await world.settled()
    assert "refused my key" in await world.dm(world.owner, "go")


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
