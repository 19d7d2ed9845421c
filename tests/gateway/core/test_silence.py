"""Where no one has asked, the words beside the marker are not posted either."""

import pytest

from kt_engine.session.inputs import Citation
from kt_engine.session.silence import chose_silence
from kt_engine.tools.knowledge.citations import with_sources
from tests.emulators.models import says
from tests.engine.team_scripts import cast, turns_of
from tests.gateway.running import result, submit

NOTHING = "Nothing matters today. [SILENT]"


@pytest.mark.parametrize(
    "text",
    [
        NOTHING,
        "All is well.\n\n**[SILENT]**\n",
        "All is well: `[SILENT]`.",
        "一切正常。[Silent]。",
        "[SILENT] Nothing has changed.",
        "> _[SILENT]_\n\n(Nothing has changed.)",
        "```text\n[SILENT]\n```",
        with_sources("As before [1]. [SILENT]", {1: Citation(1, "Runbook", "")}),
    ],
)
def test_a_marker_at_either_end_is_silence(text):
    assert chose_silence(text)


@pytest.mark.parametrize(
    "text",
    [
        "db1: [SILENT]\ndb2: the disk is full",
        "I would say [SILENT], but db2 is down.",
        'A new issue is titled "[SILENT]"',
        "The log ends:\n```\nmode = [SILENT]\n```",
        "```\n[SILENT] is the log's first line\n```\nand db2 is down",
        "[SILENT](https://a.example) has been released",
    ],
)
def test_a_report_that_only_mentions_the_marker_is_not(text):
    assert not chose_silence(text)


async def test_a_run_shows_no_word_of_it_anywhere_but_a_person_who_asked_is_answered(
    world, chat, model
):
    await world.start()
    model.respond = lambda request: says("Nothing matters", " today. [SIL", "ENT]")
    run = await result(world, await submit(world, chat.room, chat.dm(world.ben), prompt="News?"))
    await world.at_rest()
    assert (run.status, run.reply, chat.posted) == ("silent", "", [])
    assert await world.dm(world.ben, "News?") == "Nothing matters today."


async def test_a_member_s_silence_in_a_run_is_not_passed_on(world, chat, model):
    recipe = "creatures: [{name: writer, output_wiring: [reviewer]}, {name: reviewer}]"
    (world.folder / "terrarium.yaml").write_text(f"name: desk\n{recipe}")
    await world.start(creatures={"worker": "terrarium.yaml"})
    cast(model, writer=[says(NOTHING)])
    run = await result(world, await submit(world, chat.room, prompt="News?"))
    assert run.status == "silent" and not turns_of(model, "reviewer")


async def test_a_creature_that_was_not_addressed_keeps_its_reason_to_itself(world, chat, model):
    await world.start(route={"ambient": {"quiet_seconds": 30}})
    model.script(says("That is not for me. [SILENT]"))
    await chat.say(world.ben, chat.room, "Lunch, Cleo?")
    await world.settled()
    await world.clock.skip_until(lambda: model.requests, 5)
    await world.at_rest()
    assert not [post for post in chat.posted if post.place == chat.room]
