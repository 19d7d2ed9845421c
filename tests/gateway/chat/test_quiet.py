"""When a creature stays out of a conversation."""

import pytest

from kt_adapters.util import calls_on
from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.gateway.chat.rooms import newest
from tests.gateway.running import submit

ROLES = {"slack": ("S0MODS", "<!subteam^S0MODS>"), "discord": ("55", "<@&55>")}


@pytest.mark.parametrize(
    "text", ["@ lunch?", "hey @, lunch?", "Good point, @", "Done. @ can you look?", "*@* look"]
)
def test_these_speak_to_someone(text):
    assert calls_on(*text.split("@"))


@pytest.mark.parametrize("text", ["assign it to @", "who is @?", "ask @ today", "@", "they @ x"])
def test_these_only_name_someone(text):
    assert not calls_on(*text.split("@"))


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_under_the_bots_own_post_what_is_for_a_colleague_is_skipped(world, chat, model):
    await world.start(creatures=world.creature(tools=["ask_user"]))
    await submit(world, chat.room, text="Disk is full")
    thread = world.answered_at((await world.shows(chat.room, "Disk is full")).id)
    await world.at_rest()
    cleo = chat.mention(world.cleo)
    await chat.say(world.ben, thread, f"{cleo} lunch?")
    model.script(calls("ask_user", question="Who else?"))
    await chat.say(world.ben, thread, f"assign it to {cleo}")
    await world.shows(thread, "Who else?")
    assert len(model.requests) == 1 and "lunch?" in newest(model)
    await chat.say(world.ben, thread, f"{cleo} alone")
    await world.shows(thread, "re alone")


@pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
async def test_any_holder_of_a_role_that_it_called_takes_over(world, chat, model):
    role, ping = ROLES[chat.type]
    chat.give_role(world.cleo, role)
    await world.start(route={"may_ping": f"role:{role}"}, account={"allow": world.ben})
    model.script(says(f"{ping} please look"))
    await chat.say(world.ben, thread := chat.new_thread(), "refund", mention=True)
    await world.shows(thread, "please look")
    await chat.say(world.cleo, thread, "on it")  # She need not be allowed to talk to the bot.
    await world.settled()
    await world.start()
    await chat.say(world.owner, thread, "same here")
    assert await world.ask(world.ben, thread, "recap", mention=True) == "re recap"
    assert len(model.requests) == 2


async def test_in_a_channel_it_steps_back_only_from_those_two_and_for_a_while(world, chat, model):
    await world.start(route={"respond": "always"})
    model.script(says(f"{chat.mention(world.owner)} please look"))
    question = await chat.say(world.ben, chat.room, "refund")
    await world.shows(chat.room, "please look")
    await chat.say(world.cleo, chat.room, "me too", reply_to=question)
    await chat.say(world.owner, chat.room, "on it")
    await chat.say(world.ben, chat.room, "thanks")
    assert await world.ask(world.cleo, chat.room, "other") == "re other"
    await chat.say(world.ben, chat.room, "bye")
    await world.settled()
    world.clock.skip(3700)
    assert await world.ask(world.ben, chat.room, "new") == "re new"
    assert len(model.requests) == 3
