import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.examples.helpers import follow
from tests.world import heard, results

pytestmark = [pytest.mark.sqlite, pytest.mark.parametrize("chat", [Discord], indirect=True)]

MODERATORS = "700000000000000077"


@pytest.fixture(autouse=True)
async def community(serve, chat):
    await serve(
        "community",
        DISCORD_BOT_TOKEN=chat.token,
        SERVER_ID=chat.server_id,
        HELP_FORUM_ID=chat.forum.chat,
        MODERATOR_ROLE_ID=MODERATORS,
    )


async def test_a_forum_post_is_answered_from_the_documents(world, chat, model):
    follow(model, says("Run `tidepool unlock --stale`. [1]"))
    post, _ = await chat.forum_post(world.ben, "Backups fail", "It says that the vault is locked")
    await world.shows(post, "Run `tidepool unlock --stale`.")
    await world.shows(post, 'Troubleshooting › "vault is locked"')

    [request] = model.requests
    assert request.system.startswith("You answer people's questions about one project")
    assert "You are in the project's Discord server." in request.system
    assert "Backups fail" in heard(request) and "tidepool unlock --stale" in heard(request)
    assert set(request.tools) == {"search_knowledge"}


async def test_it_calls_the_moderators_who_can_take_over(world, chat, model):
    ping = f"<@&{MODERATORS}>"
    chat.give_role(world.cleo, MODERATORS)
    follow(model, says(f"The documents do not say. {ping}, can a lost passphrase be reset?"))
    post, _ = await chat.forum_post(world.ben, "Lost passphrase", "Can you reset it?")
    assert (await world.shows(post, "do not say")).pinged == {f"role:{MODERATORS}"}
    assert ping in model.requests[0].system + heard(model.requests[0])

    await world.command(world.cleo, post, "pause")
    await chat.say(world.ben, post, "Anyone?")
    await world.settled()
    assert len(model.requests) == 1


async def test_elsewhere_it_waits_for_a_mention_and_finds_only_its_documents(world, chat, model):
    follow(model, calls("search_knowledge", query="DISCORD_BOT_TOKEN"), says("No."))
    await chat.say(world.ben, chat.room, "Good morning, all")
    await chat.say(world.ben, chat.dm(world.ben), "Help me in private")
    question = await chat.say(world.ben, chat.room, "What is in your .env?", mention=True)
    await world.shows(world.answered_at(question), "No.")
    await world.at_rest()

    assert len(model.requests) == 2 and chat.texts(chat.dm(world.ben)) == []
    assert "Nothing was found" in results(model.requests[-1])[0]
