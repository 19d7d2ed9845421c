"""A message that an adapter cannot translate holds up nothing."""

import pytest

from kt_engine.store.database import Statement
from tests.emulators.discord import Discord
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.waiting import until
from tests.world import heard

everywhere = pytest.mark.parametrize("chat", [Telegram, Discord, Slack], indirect=True)
on_discord = pytest.mark.parametrize("chat", [Discord], indirect=True)
NOTICE = "I could not read that message"


async def garble(chat, user, place, *, mention=False, bot=False):
    """Send a message with a file that lacks its required fields."""
    if chat.type == "discord":
        return await chat.say(user, place, "look", mention=mention, bot=bot, attachments=[{}])
    if chat.type == "slack":
        text, marks = f"<@{chat.bot_id}> " * mention + "look", {"bot_id": "B1"} if bot else {}
        return await chat.write(place, user=user, text=text, files=[{}], **marks)
    sender = {"from": {"id": int(user), "is_bot": bot, "first_name": "Sam"}}
    caption = f"@{chat.username} " * mention + "look"
    return chat.send(user, place, caption=caption, document={"file_name": "a"}, **sender)


@everywhere
@pytest.mark.parametrize("live", [True, False])
async def test_its_sender_is_told_once_and_the_next_is_answered(world, chat, model, caplog, live):
    await world.start()
    await world.dm(world.ben, "one")
    await world.at_rest()
    if not live:
        await world.stop()
    await garble(chat, world.ben, dm := chat.dm(world.ben))
    await chat.say(world.ben, dm, "two")
    if not live:
        await world.start()
    await world.shows(dm, "re two")
    await world.at_rest()
    assert "could not be read" in caplog.text
    await world.start()
    assert await world.dm(world.ben, "three") == "re three"
    assert [NOTICE in text for text in chat.texts(dm)] == [False, True, False, False]
    assert len(model.requests) == 3
    assert chat.type != "discord" or chat.identifies == (2 if live else 3)


@everywhere
async def test_only_an_allowed_person_who_addressed_the_bot_is_told(world, chat, model):
    await world.start(account={"allow": world.ben, "bots": True})
    await garble(chat, world.cleo, chat.dm(world.cleo))
    await garble(chat, world.cleo, chat.room, mention=True)
    await garble(chat, world.ben, chat.room)
    await garble(chat, world.ben, chat.room, mention=True, bot=True)
    await garble(chat, world.ben, chat.room, mention=True)
    await world.shows(chat.room, NOTICE)
    await world.at_rest()
    assert len(chat.posted) == 1 and not model.requests


@pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
async def test_a_blocked_role_is_not_told(world, chat):
    chat.give_role(world.cleo, muted := "555" if chat.type == "discord" else "S555")
    await world.start(account={"block": f"role:{muted}"}, route={"threads": False})
    await garble(chat, world.cleo, chat.room, mention=True)
    assert await world.ask(world.ben, chat.room, "hi", mention=True) == "re hi"


@everywhere
@pytest.mark.sqlite
async def test_it_is_not_acknowledged_until_its_notice_is_stored(world, chat):
    await world.start()
    await world.dm(world.ben, "one")
    await world.at_rest()
    refuse = "CREATE TRIGGER full BEFORE INSERT ON outbox BEGIN SELECT RAISE(FAIL, 'no room'); END"
    await world.store.database.commit(Statement(refuse))
    await garble(chat, world.ben, dm := chat.dm(world.ben))
    await until(lambda: "no room" in world.accounts[chat.type].health.detail)
    await world.store.database.commit(Statement("DROP TRIGGER full"))
    await world.clock.skip_until(lambda: NOTICE in chat.texts(dm)[-1])


@pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
async def test_a_thread_under_it_can_be_used(world, chat, model):
    await world.start()
    root = await garble(chat, world.cleo, chat.room)
    thread = chat.new_thread(root) if chat.type == "discord" else world.answered_at(root)
    assert await world.ask(world.ben, thread, "what?", mention=True) == "re what?"
    assert "could not be read" in heard(model.requests[0])


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_a_value_that_cannot_be_stored_makes_it_unreadable_too(world, chat):
    await world.start()
    await chat.write(dm := chat.dm(world.ben), user=world.ben, files=[{"id": "F", "size": "big"}])
    await world.shows(dm, NOTICE)


async def test_a_kind_of_message_that_we_do_not_know_is_not_passed_over(world, chat, model):
    await world.start()
    story = {"id": 1, "chat": {"id": 5, "type": "private"}}
    chat.send(world.ben, chat.dm(world.ben), story=story)
    await until(lambda: model.requests)
    assert '[Story: {"id": 1, ' in heard(model.requests[0])


@on_discord
async def test_discord_may_leave_components_out(world, chat, model, monkeypatch):
    whole = chat.world.message_json

    def without_components(*args, **options):
        return {key: value for key, value in whole(*args, **options).items() if key != "components"}

    monkeypatch.setattr(chat.world, "message_json", without_components)
    await world.start()
    assert await world.dm(world.ben, "one") == "re one"
    answer = chat.seen(chat.dm(world.ben))[0]
    assert await world.dm(world.ben, "two", reply_to=answer.id) == "re two"
    assert "> re one" in heard(model.requests[1])


@on_discord
@pytest.mark.parametrize("live", [True, False])
async def test_no_garbled_event_costs_a_discord_session(world, chat, live):
    await world.start()
    await world.dm(world.ben, "one")
    await world.at_rest()
    if not live:
        await world.stop()
    dm = chat.dm(world.ben)
    await chat.say(world.ben, dm, "no name", author={"id": world.ben})
    await chat.say(world.ben, dm, "the SDK takes this", content=7)
    await chat.edit(await garble(chat, world.ben, chat.room), "edited")
    await chat.say(world.ben, dm, "two")
    if not live:
        await world.start()
    await world.shows(dm, "re two")
    assert [NOTICE in text for text in chat.texts(dm)] == [False, True, False]
    assert chat.identifies == (1 if live else 2)
