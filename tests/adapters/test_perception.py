"""What each platform tells a bot of a room, apart from its messages, and of reactions anywhere."""

from contextlib import asynccontextmanager
from uuid import uuid4

import pytest

from kt_adapters import Author, Chunk, Outgoing, Place, Reaction, Room, RoomEvent, Setup
from kt_adapters.spec import find_spec
from tests.adapters.sink import RecordingSink, listening
from tests.emulators.discord import Discord
from tests.emulators.platform import Hold
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.waiting import until


def only(*emulators):
    return pytest.mark.parametrize("platform", emulators, indirect=True)


@pytest.fixture(params=[Telegram, Discord, Slack])
async def platform(request):
    async with request.param() as emulator:
        yield emulator
    assert emulator.violations == []


@asynccontextmanager
async def built(platform, perceives):
    spec = find_spec(platform.type)
    adapter = spec.build(Setup(spec.settings(**platform.config()), perceives=perceives))
    try:
        yield adapter
    finally:
        await adapter.close()


@pytest.fixture
async def adapter(platform):
    async with built(platform, perceives=True) as adapter:
        yield adapter


@pytest.fixture
async def sink(adapter):
    sink = RecordingSink()
    async with listening(adapter, sink):
        yield sink


def ana(platform):
    return Author(platform.users[0], "Ana")


async def post(adapter, place, text="Lunch & learn"):
    return await adapter.send(Outgoing(uuid4().hex[:24], place, Chunk(text, text)))


async def settled(platform, sink, place=None):
    """The events so far. A message in the same chat arrives after them."""
    last = await platform.say(platform.users[1], place or platform.room, "last")
    await until(lambda: last in [message.id for message in sink.messages])
    return sink.events


async def do_everything(platform):
    user = platform.users[0]
    posted = await platform.say(user, platform.room, "Lunch & learn")
    await platform.join(user)
    await platform.set_topic(user, "Q&A")
    await platform.pin(user, posted)


async def test_joins_topics_and_pins_are_perceived_in_order(platform, sink):
    await do_everything(platform)
    room, author = platform.room, ana(platform)
    assert await settled(platform, sink) == [
        RoomEvent("join", room, author),
        RoomEvent("topic", room, None if platform.type == "discord" else author, "Q&A"),
        RoomEvent("pin", room, author, "Lunch & learn"),
    ]
    assert [message.text for message in sink.messages] == ["Lunch & learn", "last"]


async def test_nothing_is_perceived_unless_a_creature_wants_it(platform):
    sink = RecordingSink()
    async with built(platform, perceives=False) as adapter, listening(adapter, sink):
        await do_everything(platform)
        assert await settled(platform, sink) == []


async def test_the_bots_own_doings_are_not_perceived(platform, adapter, sink):
    await platform.say(platform.users[0], platform.room, "hello")
    await platform.join((await until(lambda: sink.messages))[0].bot)
    assert await settled(platform, sink) == []


async def test_a_dm_is_no_room(platform, adapter, sink):
    user = platform.users[1]
    ours = await post(adapter, platform.dm(user))
    await platform.pin(user, ours)
    assert await settled(platform, sink, platform.dm(user)) == []


async def test_a_pin_in_a_thread_names_it(platform, adapter, sink):
    thread = platform.new_thread()
    ours = await post(adapter, thread)
    await platform.pin(platform.users[0], ours)
    [pin] = await settled(platform, sink)
    assert pin.place == thread


async def test_failing_to_perceive_costs_no_message(platform, sink, caplog):
    async def fail(event):
        raise OSError("disk full")

    sink.perceive = fail
    await do_everything(platform)
    await settled(platform, sink)
    assert caplog.text.count("Skipped a room event") == 3


async def test_a_survey_shows_the_room_as_it_is_now(platform, adapter):
    platform.new_thread()
    await platform.set_topic(platform.users[0], "Q&A")
    await platform.join("U0NEW" if platform.type == "slack" else "77")
    expected = {
        "telegram": Room("Q&A", "", 5, ("Ana",)),
        "discord": Room("general", "Q&A", 5, threads=("A thread",)),
        "slack": Room("general", "Q&A", 5, ("Ana", "Ben", "Cho", "kt", "User U0NEW")),
    }
    assert await adapter.survey(platform.room.chat) == expected[platform.type]


@pytest.mark.parametrize(
    ("platform", "refused", "rest"),
    [
        (Telegram, "getChat", Room(member_count=4, members=("Ana",))),
        (Telegram, "getChatAdministrators", Room("The team", member_count=4)),
        (Discord, "get_channel", Room()),
        (Discord, "get_server", Room("general")),
        (Discord, "active", Room("general", member_count=4)),
        (Slack, "conversations.info", Room(members=("Ana", "Ben", "Cho", "kt"))),
        (Slack, "conversations.members", Room("general", member_count=4)),
    ],
    indirect=["platform"],
)
async def test_a_refused_part_of_a_survey_is_left_empty(platform, adapter, refused, rest):
    platform.inject(refused, "refuse")
    assert await adapter.survey(platform.room.chat) == rest


@only(Telegram)
async def test_a_survey_names_thirty_admins_and_no_anonymous_one(platform, adapter):
    platform.description = "Be kind"
    platform.admins |= {platform.users[1]: True} | {str(n): False for n in range(1, 40)}
    room = await adapter.survey(platform.room.chat)
    assert (room.topic, room.members) == ("Be kind", ("Ana", *(f"User {n}" for n in range(1, 30))))


@only(Discord)
async def test_nothing_of_a_private_thread_is_perceived(platform, adapter, sink):
    ours = await post(adapter, platform.new_private_thread())
    await platform.pin(platform.users[0], ours)
    assert await settled(platform, sink) == []


@only(Discord)
async def test_a_survey_lists_only_the_rooms_own_open_public_threads(platform, adapter):
    platform.new_private_thread()
    platform.archive(platform.new_thread())
    await platform.forum_post(platform.users[0], "No sound", "Since Monday.")
    assert (await adapter.survey(platform.room.chat)).threads == ()
    assert (await adapter.survey(platform.forum.chat)).threads == ("No sound",)


@only(Discord)
async def test_only_a_new_topic_in_a_visible_channel_is_a_topic_change(platform, sink):
    platform.deny("attach_files")
    await platform.set_topic(platform.users[0], "seen")
    await settled(platform, sink)
    platform.deny("view_channel")
    await platform.set_topic(platform.users[0], "hidden")
    events = await settled(platform, sink, platform.dm(platform.users[1]))
    assert [event.detail for event in events] == ["seen"]


@only(Discord)
@pytest.mark.parametrize("slow", [False, True])
async def test_a_pin_whose_message_cannot_be_read_has_no_text(platform, adapter, sink, slow):
    hold = Hold()
    platform.inject("get_message", hold if slow else "refuse")
    await platform.pin(platform.users[0], await post(adapter, platform.room))
    assert await settled(platform, sink) == [RoomEvent("pin", platform.room, ana(platform))]
    hold.release.set()


@only(Slack)
async def test_missing_scopes_are_named_and_stop_nothing(platform, adapter, caplog):
    platform.scopes -= {"pins:read", "reactions:read", "channels:read"}
    sink = RecordingSink()
    async with listening(adapter, sink):
        await do_everything(platform)
        assert [event.kind for event in await settled(platform, sink)] == ["join", "topic"]
    assert "lacks pins:read, reactions:read" in caplog.text
    assert await adapter.survey(platform.room.chat) == Room()


@only(Slack)
async def test_a_survey_looks_up_thirty_names_once(platform, adapter):
    for number in range(40):
        await platform.join(f"U1N{number}")
    for _ in range(2):
        room = await adapter.survey(platform.room.chat)
    assert (room.member_count, len(room.members)) == (44, 30)
    assert [call.kind for call in platform.calls].count("users.info") == 30


async def reactions(platform, sink, place=None):
    await settled(platform, sink, place)
    return [(each.emoji, each.added) for each in sink.reactions]


async def test_each_reaction_and_its_removal_is_heard_once_with_no_perception(platform):
    sink, user, room = RecordingSink(), platform.users[0], platform.room
    async with built(platform, perceives=False) as adapter, listening(adapter, sink):
        ours = await post(adapter, room)
        await adapter.react(room, ours, "👀")
        for emoji in "👍🎉":
            await platform.react(user, ours, emoji)
        await platform.unreact(user, ours, "👍")
        assert await reactions(platform, sink) == [("👍", True), ("🎉", True), ("👍", False)]
    server = sink.messages[-1].server
    assert sink.reactions[0] == Reaction(
        room, ours, ana(platform), "👍", True, False, server=server
    )
    assert sink.reactions[-1].author.id == user


async def test_a_reaction_says_where_it_is_as_far_as_the_platform_does(platform, adapter, sink):
    user, thread = platform.users[1], platform.new_thread()
    await platform.react(user, await post(adapter, thread), "👍")
    await settled(platform, sink)
    await platform.react(user, await post(adapter, dm := platform.dm(user)), "👎")
    await settled(platform, sink, dm)
    named = thread if platform.type == "discord" else Place(thread.chat)
    assert [(each.place, each.private) for each in sink.reactions] == [(named, False), (dm, True)]


@only(Telegram)
async def test_a_reaction_that_replaces_another_takes_that_off(platform, adapter, sink):
    ours = await post(adapter, platform.room)
    for emoji in "👍👎":
        platform.set_reactions(platform.users[0], ours, [emoji])
    platform.is_admin = False
    await platform.react(platform.users[0], ours, "🎉")  # Only an admin hears of it.
    assert await reactions(platform, sink) == [("👍", True), ("👍", False), ("👎", True)]


@only(Discord)
async def test_a_moderator_can_clear_the_reactions_in_a_private_thread(platform, adapter, sink):
    ours = await post(adapter, platform.new_private_thread())
    await platform.clear_reactions(ours, "👎")
    await platform.clear_reactions(ours)
    assert await reactions(platform, sink) == [("👎", False), (None, False)]
    assert all(each.secluded and not each.author for each in sink.reactions)


@only(Slack)
async def test_a_skin_tone_is_dropped_and_an_uncommon_emoji_is_named(platform, adapter, sink):
    ours, user = await post(adapter, platform.room), platform.users[0]
    file = {"type": "file", "file": "F1"}
    await platform.emit({"type": "reaction_added", "user": user, "reaction": "+1", "item": file})
    for emoji in "👎🏽", "🦄":
        await platform.react(user, ours, emoji)
    assert await reactions(platform, sink) == [("👎", True), (":unicorn_face:", True)]
