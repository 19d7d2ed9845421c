"""Sending, editing and finding messages. None of it needs `listen`."""

from dataclasses import replace

import pytest

from kt_adapters import (
    Attempt,
    Author,
    Button,
    ChatGone,
    Chunk,
    Downloads,
    Edits,
    FindsSends,
    Incoming,
    MarkupRefused,
    MessageGone,
    NeedsOperator,
    OpensDms,
    Pings,
    Place,
    RateLimited,
    Reactions,
    Refused,
    Threads,
    Typing,
    Uncertain,
    Unreachable,
    Upload,
    Uploads,
)
from tests.emulators.discord import fixtures
from tests.emulators.discord.fixtures import ANA, BEN, calls, outgoing, skip
from tests.emulators.platform import File

discord, adapter = fixtures.discord, fixtures.adapter

SHOUT = f"@everyone <@&555> <@&556> <@{BEN}>"


def attempt(discord, text, place=None, known=()):
    return Attempt("k" * 24, place or discord.room, text, False, discord.now(), frozenset(known))


async def question(discord):
    posted = await discord.say(ANA, discord.room, "why?")
    return Incoming(posted, discord.bot_id, discord.room, Author(ANA, "Ana"), "why?", private=False)


async def test_it_offers_the_optional_abilities(adapter):
    for ability in (Edits, FindsSends, Typing, Threads, Reactions, Downloads, Uploads, OpensDms):
        assert isinstance(adapter, ability)


async def test_a_send_goes_to_its_thread_in_the_form_asked_for(discord, adapter):
    thread = discord.new_thread()
    await adapter.send(outgoing(thread, "**one**"))
    await adapter.send(outgoing(thread, "two", plain=True))
    assert discord.texts(thread) == ["**one**", "plain two"]


async def test_a_repeated_key_posts_once_and_shows_the_latest_text(discord, adapter):
    message = outgoing(discord.room, "The ans\n")
    sent = await adapter.send(message)
    assert await adapter.send(message) == sent
    assert await adapter.send(replace(message, chunk=Chunk("The answer", ""))) == sent
    assert [post.versions for post in discord.posted] == [["The ans", "The answer"]]


async def test_only_people_are_pinged_by_a_send_or_an_edit(discord, adapter):
    asked = await discord.say(ANA, discord.room, "shout")
    sent = await adapter.send(outgoing(discord.room, SHOUT, reply_to=asked))
    await adapter.edit(sent, outgoing(discord.room, SHOUT + " @here"))
    assert (discord.posted[0].pinged, discord.posted[0].reply_to) == ({BEN}, asked)


async def test_groups_are_pinged_where_allowed(discord, adapter):
    await adapter.send(outgoing(discord.room, SHOUT, pings=Pings(frozenset({"555", "S0614"}))))
    await adapter.send(outgoing(discord.room, SHOUT, pings=Pings(everyone=True)))
    assert [post.pinged for post in discord.posted] == [{BEN, "role:555"}, {BEN, "everyone"}]


async def test_a_reply_is_sent_although_its_target_is_gone_or_unreadable(discord, adapter):
    gone, there = [await discord.say(ANA, discord.room, "why?") for _ in range(2)]
    discord.delete(gone)
    await adapter.send(outgoing(discord.room, "one", reply_to=gone))
    discord.deny("read_message_history")
    await adapter.send(outgoing(discord.room, "two", reply_to=there))
    assert discord.texts(discord.room) == ["one", "two"]


async def test_buttons_fit_discords_rows_and_labels_and_an_edit_removes_them(discord, adapter):
    buttons = tuple(Button(f"{n} " + "🙂" * 60, f"/resume {n}") for n in range(7))
    sent = await adapter.send(outgoing(discord.room, "Which?", buttons=buttons))
    assert list(discord.posted[0].buttons.values()) == [button.command for button in buttons]
    await adapter.edit(sent, outgoing(discord.room, "Resumed."))
    assert discord.posted[0].buttons == {}


@pytest.mark.parametrize(
    ("fault", "error", "posts"),
    [
        (25, RateLimited, 0),
        ("refuse", Refused, 0),
        ("markup", MarkupRefused, 0),
        ("cut", Uncertain, 1),
        ("502", Uncertain, 1),
    ],
)
async def test_a_failed_send_is_classified_and_not_tried_again(
    discord, adapter, fault, error, posts
):
    await adapter.typing(discord.room, True)  # aiohttp may retry on a connection that it reuses
    discord.inject("send", fault)
    with pytest.raises(error):
        await adapter.send(outgoing(discord.room, "hello"))
    assert (len(calls(discord, "send")), len(discord.posted)) == (1, posts)


async def test_the_sixth_send_in_a_row_is_told_how_long_to_wait(discord, adapter):
    discord.rate_limits, discord.now = True, lambda: 1_800_000_000
    for _ in range(adapter.limits.per_room.calls):
        await adapter.send(outgoing(discord.room, "hello"))
    with pytest.raises(RateLimited) as limit:
        await adapter.send(outgoing(discord.room, "hello"))
    assert limit.value.retry_after == 5


async def test_a_send_that_never_left_is_unreachable(discord, adapter):
    await discord.go_down()
    with pytest.raises(Unreachable):
        await adapter.send(outgoing(discord.room, "hello"))


async def test_a_send_with_a_revoked_token_needs_the_operator(discord, adapter):
    discord.token = "a new one"
    with pytest.raises(NeedsOperator):
        await adapter.send(outgoing(discord.room, "hello"))


async def test_a_dm_is_gone_once_the_bot_is_blocked(discord, adapter):
    place = await adapter.dm(ANA)
    assert place == discord.dm(ANA)
    await discord.block(ANA)
    with pytest.raises(ChatGone, match="blocked"):
        await adapter.send(outgoing(place, "hello"))


async def test_an_edit_reopens_an_archived_thread_but_not_a_locked_one(discord, adapter):
    thread = discord.new_thread()
    sent = await adapter.send(outgoing(thread, "one"))
    discord.archive(thread)
    await adapter.edit(sent, outgoing(thread, "two"))
    discord.archive(thread, locked=True)
    with pytest.raises(MessageGone):
        await adapter.edit(sent, outgoing(thread, "three"))
    assert discord.texts(thread) == ["two"]


async def test_a_deleted_message_can_be_deleted_again_but_not_edited(discord, adapter):
    sent = await adapter.send(outgoing(discord.room, "one"))
    await adapter.delete(discord.room, sent)
    await adapter.delete(discord.room, sent)
    with pytest.raises(MessageGone):
        await adapter.edit(sent, outgoing(discord.room, "two"))


async def test_a_send_is_found_in_a_busy_channel_long_afterwards(discord, adapter):
    began = attempt(discord, "Done.\n")
    for _ in range(120):
        await discord.say(ANA, discord.room, "Done.")
    sent = await adapter.send(outgoing(discord.room, "Done.\n"))
    skip(discord, 86400)
    await discord.say(ANA, discord.room, "later")
    assert await adapter.find(began) == sent


async def test_earlier_sends_of_the_same_text_are_not_taken_for_it(discord, adapter):
    earlier = [await adapter.send(outgoing(discord.room, "Done.")) for _ in range(2)]
    skip(discord, 1)
    assert await adapter.find(attempt(discord, "Done.", known=earlier[1:])) is None


async def test_empty_history_is_uncertain_only_if_it_may_be_hidden(discord, adapter):
    assert await adapter.find(attempt(discord, "Done.", discord.dm(ANA))) is None
    assert await adapter.find(attempt(discord, "Done.")) is None
    await adapter.send(outgoing(discord.room, "Done."))
    discord.deny("read_message_history")
    with pytest.raises(Uncertain, match="Read Message History"):
        await adapter.find(attempt(discord, "Done."))


async def test_a_failed_look_up_is_to_be_tried_again(discord, adapter):
    discord.inject("history", "502")
    with pytest.raises(Unreachable):
        await adapter.find(attempt(discord, "Done."))


@pytest.mark.parametrize("title", ["", "a very\nlong title 🙂" * 20])
async def test_opening_a_thread_twice_gives_the_same_thread(discord, adapter, title):
    message = await question(discord)
    places = [await adapter.open_thread(discord.room.chat, message.id, title) for _ in range(2)]
    assert places == [Place(discord.room.chat, message.id)] * 2
    await adapter.send(outgoing(places[0], "because", reply_to=message.id))
    assert discord.texts(places[0]) == ["because"]


async def test_a_thread_is_refused_without_the_permission(discord, adapter):
    discord.deny("create_public_threads")
    message = await question(discord)
    with pytest.raises(Refused, match="Create Public Threads"):
        await adapter.open_thread(discord.room.chat, message.id, "Why")


async def test_a_dm_or_a_forum_refuses_a_thread_and_is_not_taken_for_gone(discord, adapter):
    dm = discord.dm(ANA)
    _, post = await discord.forum_post(ANA, "No sound", "Since Monday.")
    for chat, under in (dm.chat, await discord.say(ANA, dm, "why?")), (discord.forum.chat, post):
        with pytest.raises(Refused) as raised:
            await adapter.open_thread(chat, under, "Why")
        assert raised.type is Refused


async def test_a_forum_itself_refuses_a_send_and_is_not_taken_for_gone(discord, adapter):
    with pytest.raises(Refused, match="non-text channel") as raised:
        await adapter.send(outgoing(discord.forum, "hello"))
    assert not isinstance(raised.value, ChatGone | MessageGone | MarkupRefused)


async def test_reacting_reaches_the_message_that_a_thread_hangs_from(discord, adapter):
    message = await question(discord)
    await adapter.react(discord.room, message.id, "👀")
    thread = await adapter.open_thread(discord.room.chat, message.id, "Why")
    await adapter.react(thread, message.id, "✅")
    assert discord.reactions == [(message.id, "👀"), (message.id, "✅")]


async def test_typing_is_started_and_left_to_lapse(discord, adapter):
    await adapter.typing(discord.room, True)
    await adapter.typing(discord.room, False)
    assert calls(discord, "typing") == [discord.room]


async def test_an_upload_is_posted_once_and_pings_no_group(discord, adapter, tmp_path):
    (tmp_path / "stored").write_bytes(b"\x89PNG")
    file = Upload("k" * 24, discord.room, tmp_path / "stored", "a.png", "image/png", "@everyone *")
    assert await adapter.upload(file) == await adapter.upload(file)
    [post] = discord.posted
    assert post.files == [File("a.png", "image/png", b"\x89PNG")]
    assert (post.text, post.pinged) == ("@everyone \\*", set())


async def test_a_missing_or_oversized_file_is_refused(discord, adapter, tmp_path):
    file = Upload("k" * 24, discord.room, tmp_path / "stored", "a.bin", "application/octet-stream")
    with pytest.raises(Refused, match="cannot be read"):
        await adapter.upload(file)
    file.path.write_bytes(bytes(adapter.limits.upload + 1))
    with pytest.raises(Refused, match="too large"):
        await adapter.upload(file)


async def test_discord_fetches_no_link_that_we_post(discord, adapter, tmp_path):
    link = "see https://example.com/?secret=1"
    (path := tmp_path / "a.txt").write_text("a")
    await adapter.send(outgoing(discord.room, link))
    await adapter.upload(Upload("k" * 24, discord.room, path, "a.txt", "text/plain", link))
    earlier = await adapter.send(outgoing(discord.room, "see"))
    discord.world.messages[earlier].extra["flags"] = 0
    await adapter.edit(earlier, outgoing(discord.room, link))
    assert (discord.texts(discord.room), discord.fetched_links) == ([link] * 3, [])
