"""A room's past, `read_chat` and `post_message`, beyond what the conformance suite covers."""

import asyncio
import re

import pytest

from kt_adapters import Place
from kt_engine.errors import ConfigError
from kt_engine.session.parties import Principal
from kt_engine.store import log
from kt_engine.turn import calls as tool_calls
from tests.emulators.discord import Discord
from tests.emulators.discord.world import OTHER_SERVER, SERVER, VOICE
from tests.emulators.models import calls
from tests.emulators.slack import Slack
from tests.gateway.chat.rooms import asks, newest, read, result, start
from tests.gateway.running import submit
from tests.samples import picture
from tests.world import heard

on_slack = pytest.mark.parametrize("chat", [Slack], indirect=True)
on_discord = pytest.mark.parametrize("chat", [Discord], indirect=True)
REFUSED = "Not read: there is no such place"


@on_slack
async def test_a_long_threads_latest_part_comes_and_says_how_to_get_the_rest(world, chat, model):
    thread, chat.page_size = chat.new_thread(), 15
    for number in range(40):
        chat.workspace.add(thread, {"user": world.cleo, "text": f'n{number}"\n' + "x" * 900})
    await start(world)
    await world.ask(world.ben, thread, "summarise", mention=True)
    numbers = list(map(int, re.findall(r': "n(\d+)', newest(model))))
    assert numbers == list(range(numbers[0], 40)) and 5 < len(numbers) < 20
    assert "Earlier messages are left out. `read_chat` gets them" in newest(model)
    assert len(newest(model)) < 13_000 and newest(model).count("A topic") == 1
    before = len(chat.requests)
    await world.ask(world.ben, thread, "more")
    assert "conversations.replies" not in [method for method, _ in chat.requests[before:]]


@on_discord
async def test_a_past_that_cannot_be_had_is_said_and_comes_with_the_next_message(
    world, chat, model
):
    await world.start()
    await chat.say(world.cleo, thread := chat.new_thread(), "marzipan")
    chat.inject("history", 60)
    assert await world.ask(world.ben, thread, "one", mention=True)
    assert "could not be read (rate limited for 60 s)" in newest(model)
    world.clock.skip(61)
    await world.ask(world.ben, thread, "two")
    assert "marzipan" in newest(model) and chat.seen(thread)[0].text not in newest(model)


@on_discord
async def test_a_past_outlasts_a_retry_and_an_undo_but_not_a_new_session(world, chat, model):
    await world.start(route={"awareness": "conversation"})
    thread, _ = await chat.forum_post(world.cleo, "No sound", "since Monday")
    await chat.say(world.cleo, thread, "marzipan", files=[picture()])
    await world.ask(world.owner, thread, "one", mention=True)
    await world.at_rest()
    await world.command(world.owner, thread, "retry")
    await world.at_rest()
    await world.command(world.owner, thread, "undo")
    await world.ask(world.owner, thread, "two")
    for request in model.requests:
        counts = [heard(request).count(text) for text in ("marzipan", "since Monday")]
        assert (counts, request.images) == ([1, 1], 1)
    await world.start(route={})
    await world.command(world.owner, thread, "new")
    await world.ask(world.owner, thread, "three")
    assert len(model.requests) == 4 and "marzipan" not in heard(model.requests[-1])


@on_slack
async def test_each_persons_own_session_hears_what_the_others_said_once(world, chat, model):
    await world.start(route={"session_scope": "user"})
    thread = chat.new_thread()
    for user, text in [(world.ben, "apples"), (world.cleo, "pears"), (world.ben, "plums")]:
        await world.ask(user, thread, text, mention=True)
        await world.at_rest()
    assert 'This bot: "re apples"' in heard(model.requests[1])
    context = heard(model.requests[2])
    assert [context.count(text) for text in ("apples", "pears")] == [2, 2]


@on_slack
async def test_a_paused_channels_talk_goes_to_the_next_thread_alone(world, chat, model):
    await world.start()
    await chat.say(world.cleo, chat.room, "earlier")
    await world.command(world.owner, chat.room, "pause")
    await chat.say(world.cleo, chat.room, "marzipan")
    await world.command(world.owner, chat.room, "pause", "off")
    await chat.say(world.cleo, chat.room, "later")
    for text in ("one", "two"):
        place = world.answered_at(await chat.say(world.ben, chat.room, text, mention=True))
        await world.shows(place, f"re {text}")
    assert re.findall("earlier|marzipan|later", heard(model.requests[0])) == ["marzipan"]
    assert "marzipan" not in heard(model.requests[1])


async def test_without_history_a_pause_is_heard_and_nothing_else_is_kept(world, chat, model):
    await world.start()
    await world.dm(world.owner, "hello")
    await chat.say(world.cleo, chat.room, "chatter")
    for place in (chat.room, chat.dm(world.owner)):
        await world.command(world.owner, place, "pause")
        await chat.say(world.owner, place, "marzipan")
        await world.command(world.owner, place, "pause", "off")
        await world.ask(world.owner, place, "hi", mention=True)
        assert "marzipan" in newest(model)
    kept = await world.store.database.query("SELECT text FROM room_lines")
    assert [text for (text,) in kept] == ["marzipan"] * 2


async def test_nothing_is_kept_of_a_group_until_someone_who_is_allowed_writes_there(world, chat):
    await start(world, account={"allow": [world.ben]}, route={"awareness": "events"})
    await chat.pin(world.cleo, await chat.say(world.cleo, chat.room, "unwanted", mention=True))
    await chat.say(world.cleo, chat.new_thread(), "unwanted")
    await chat.join(world.ben)
    await world.dm(world.ben, "hello")
    assert not await world.store.database.query("SELECT text FROM room_lines")
    await chat.say(world.ben, chat.room, "first")
    await chat.say(world.cleo, chat.room, "second")
    said = await read(world, world.ben, chat.room)
    assert "first" in said and "second" in said and "unwanted" not in said


@on_slack
async def test_since_and_a_threads_id_narrow_what_is_read(world, chat):
    thread = chat.new_thread()  # a day ago
    await start(world)
    await chat.say(world.cleo, thread, "in the thread")
    await chat.say(world.cleo, chat.room, "just now")
    text = await read(world, world.ben, chat.room, since="2h")
    assert "just now" in text and "A topic" not in text
    text = await read(world, world.ben, chat.room, since="3 days ago")
    assert f'"A topic" (has replies: thread={thread.thread})' in text and "in the" not in text
    text = await read(world, world.ben, chat.room, thread=thread.thread)
    assert "A topic" in text and "in the thread" in text and "just now" not in text
    assert "write `since`" in await read(world, world.ben, chat.room, since="the launch")
    assert "up to 500" in await read(world, world.ben, chat.room, limit=501)
    assert "looks like" in await read(world, world.ben, chat.room, before="yesterday")


@on_slack
async def test_a_public_channel_is_not_public_to_guests_or_other_organisations(world, chat):
    await start(world)
    news = chat.workspace.chats[chat.new_room("news").chat]
    room = chat.workspace.chats[chat.room.chat]
    chat.workspace.add(Place(news.id), {"user": world.owner, "text": "marzipan"})

    async def is_read(user=world.ben, place=chat.room):
        return "marzipan" in await read(world, user, place, chat=f"#news ({news.id})")

    news.members -= {world.ben, world.cleo}
    crowd = {f"U0X{number}": "X" for number in range(30)}
    chat.workspace.names |= crowd
    room.members |= crowd.keys()
    assert await is_read() and await is_read(world.cleo, chat.dm(world.cleo))
    chat.workspace.guests.add(world.cleo)
    assert not await is_read() and not await is_read(world.cleo, chat.dm(world.cleo))
    news.members.add(world.cleo)
    assert await is_read()
    room.facts["is_ext_shared"] = True
    assert not await is_read()
    news.facts |= {"is_mpim": True, "is_private": True}
    assert not await is_read(world.cleo, chat.dm(world.cleo))


@on_discord
async def test_discords_permissions_decide_what_is_public(world, chat):
    await start(world, account={"block": "role:55"})
    chat.give_role(world.owner, "55")
    await chat.say(world.cleo, news := chat.new_room("news"), "marzipan")
    await chat.say(world.owner, news, "spam")
    channel = chat.world.channel_at(news)
    text = await read(world, world.ben, chat.room, chat=f"<#{news.chat}>")
    assert "marzipan" in text and "spam" not in text and "blocked people are left out: 1" in text
    for change in [
        {"overwrites": {"55": (set(), {"view_channel"})}},
        {"overwrites": {SERVER: (set(), {"read_message_history"})}},
        {"nsfw": True},
        {"server": OTHER_SERVER},
    ]:
        vars(channel).update({"overwrites": {}, "nsfw": False} | change)
        assert REFUSED in await read(world, world.ben, chat.room, chat=news.chat), change
    assert REFUSED in await read(world, world.ben, chat.dm(world.ben), chat=news.chat)
    chat.world.channel_at(chat.room).overwrites[SERVER] = set(), {"read_message_history"}
    assert "History is withheld" in await read(world, world.ben, chat.room)


@on_discord
async def test_a_thread_argument_reaches_no_private_thread_or_dm(world, chat):
    await start(world)
    await chat.say(world.cleo, hidden := chat.new_private_thread(), "marzipan")
    chat.world.channel_at(hidden).members.add(world.cleo)
    await world.dm(world.cleo, "marzipan")
    for user, here, thread in [
        (world.cleo, chat.room, hidden.thread),
        (world.ben, chat.room, chat.dm(world.cleo).chat),
        (world.ben, chat.dm(world.ben), hidden.thread),
        (world.ben, chat.dm(world.ben), "../users/@me"),
    ]:
        assert REFUSED in await read(world, user, here, thread=thread)
    assert "marzipan" in await read(world, world.cleo, chat.dm(world.cleo), thread=hidden.thread)
    assert "marzipan" in await read(world, world.cleo, hidden)


@pytest.mark.slow
@on_discord
async def test_a_dm_reads_no_channel_whose_past_discord_might_keep_from_its_person(world, chat):
    await start(world)
    await chat.say(world.cleo, news := chat.new_room("news"), "marzipan")
    channel = chat.world.channel_at(news)

    async def readers(**changes):
        vars(channel).update({"overwrites": {}, "nsfw": False} | changes)
        places = {"room": chat.room, "dm": chat.dm(world.ben)}
        said = {name: await read(world, world.ben, places[name], chat=news.chat) for name in places}
        return [name for name in said if "marzipan" in said[name]]

    assert await readers(nsfw=True) == []
    assert await readers(overwrites={world.cleo: (set(), {"read_message_history"})}) == []
    assert await readers(type=VOICE) == ["room", "dm"]
    assert await readers(overwrites={world.cleo: (set(), {"connect"})}) == ["dm"]
    assert await readers(overwrites={SERVER: (set(), {"connect"})}) == []


@on_slack
async def test_a_group_dm_is_read_only_from_within_and_reads_no_private_channel(world, chat):
    await start(world)
    group, staff = (chat.new_room(name, [world.ben, world.cleo]) for name in ("mpdm", "staff"))
    chat.workspace.chats[group.chat].facts["is_mpim"] = True
    for place in (group, staff):
        await chat.say(world.cleo, place, "marzipan")
    assert "marzipan" in await read(world, world.ben, group)
    assert REFUSED in await read(world, world.ben, group, chat=staff.chat)
    assert REFUSED in await read(world, world.ben, staff, chat=group.chat)


async def test_a_dm_is_read_from_its_end_across_sessions_and_an_undo(world, chat, monkeypatch):
    await start(world)
    await world.dm(world.ben, "n0")
    [first] = re.findall(r"(\w{6}) .*n0", await world.dm(world.ben, "/sessions"))
    for text in ["n1", "n2", "/new", "n3", "n99", "/undo", "n4", f"/resume {first}", "n5"]:
        await world.dm(world.ben, text)
        await world.at_rest()
    monkeypatch.setattr(log, "_PAGE", 3)
    reads, read_log = [], log.Log.read

    async def watched(self, session, first=1, last=log.NO_END):
        reads.append(first)
        return await read_log(self, session, first, last)

    monkeypatch.setattr(log.Log, "read", watched)
    text = await read(world, world.ben, chat.dm(world.ben), limit=4)
    assert re.findall(r'n(\d+)"', text) == ["4", "5", "5"] and 1 not in reads
    before = re.search(r'before="(.+?)"', text)[1]
    text = await read(world, world.ben, chat.dm(world.ben), limit=5, before=before)
    assert re.findall(r'n(\d+)"', text) == ["2", "2", "3", "3", "4"] and "left out" in text


async def test_the_dms_that_people_write_to_a_telegram_channel_are_not_read(world, chat):
    await start(world)
    await chat.say(world.cleo, inbox := chat.new_group("supergroup", is_direct_messages=True), "hi")
    assert REFUSED in await read(world, world.ben, chat.dm(world.ben), chat=inbox.chat)


async def test_may_post_spares_the_confirmation_and_a_restart_posts_nothing_twice(
    world, chat, model, monkeypatch
):
    news, other = chat.new_room("news"), chat.new_room("other")
    with pytest.raises(ConfigError, match="may_post"):
        await start(world, route={"may_post": f"slack:{news.chat}"})
    await start(world, route={"may_post": f"telegram:{news.chat}"})
    dm, concluded = chat.dm(world.ben), tool_calls.conclude

    async def never(*call):
        await asyncio.Event().wait()

    monkeypatch.setattr(tool_calls, "conclude", never)
    await asks(world, world.ben, dm, "post_message", chat="@the_news", text="Shipped")
    await world.shows(news, "Shipped")
    monkeypatch.setattr(tool_calls, "conclude", concluded)
    assert "on its way" in await result(world, world.start())
    assert len(chat.seen(news)) == 1
    await asks(world, world.ben, dm, "post_message", chat=other.chat, text="Shipped")
    await world.shows(dm, "Shall I post")
    said = await result(world, chat.say(world.ben, dm, "make it shorter"))
    assert said == 'Not posted. They answered: "make it shorter"' and not chat.seen(other)


@on_slack
@pytest.mark.parametrize("by_a_fork", [False, True])
@pytest.mark.parametrize("kind", ["schedule", "webhook"])
async def test_no_other_chat_is_read_into_a_webhooks_thread(world, chat, model, kind, by_a_fork):
    await start(world)
    news = chat.new_room("news")
    await chat.say(world.cleo, news, "marzipan")
    await submit(world, chat.room, prompt="Sum up", principal=Principal(kind, f"{kind}:a", "a"))
    await world.shows(chat.room, "re ")
    await world.at_rest()
    thread = Place(chat.room.chat, chat.seen(chat.room)[0].id)
    if by_a_fork:
        model.script(calls("fork", task="Look"))
    text = await read(world, world.ben, thread, chat=news.chat)
    assert (REFUSED in text, "marzipan" in text) == (kind == "webhook", kind == "schedule")
