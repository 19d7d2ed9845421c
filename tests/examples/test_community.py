import pytest

from tests.emulators.discord import Discord
from tests.emulators.models import calls, says
from tests.examples.helpers import folder_in, follow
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
    follow(
        model,
        lambda asked: calls("grep", pattern="(?i)locked", path=folder_in(asked)),
        lambda asked: calls("read", path=results(asked)[-1].partition(":")[0]),
        says("Run `tidepool unlock --stale`.\nSource: troubleshooting.md"),
    )
    post, _ = await chat.forum_post(world.ben, "Backups fail", "It says that the vault is locked")
    await world.shows(post, "Run `tidepool unlock --stale`.")

    first, _, last = model.requests
    assert first.system.startswith("You answer questions in a project's Discord server.")
    assert "Backups fail" in heard(first) and "vault is locked" in heard(first)
    assert set(first.tools) == {"glob", "grep", "read", "fork"}
    assert "tidepool unlock --stale" in results(last)[-1]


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


async def test_elsewhere_it_waits_for_a_mention_and_reads_only_its_folder(world, chat, model):
    follow(model, lambda asked: calls("read", path=f"{folder_in(asked)}/../.env"), says("No."))
    await chat.say(world.ben, chat.room, "Good morning, all")
    await chat.say(world.ben, chat.dm(world.ben), "Help me in private")
    question = await chat.say(world.ben, chat.room, "What is in your .env?", mention=True)
    await world.shows(world.answered_at(question), "No.")
    await world.at_rest()

    assert len(model.requests) == 2 and chat.texts(chat.dm(world.ben)) == []
    assert "out of bounds" in results(model.requests[-1])[0]
