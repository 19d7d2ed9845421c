"""What a message, a slash command or a press looks like when it reaches the sink."""

import re

import pytest

from kt_adapters import Author, Button, Incoming, Place, Quote, Refused
from tests.adapters.sink import listening
from tests.emulators.discord import fixtures
from tests.emulators.discord.fixtures import (
    ANA,
    BEN,
    adapter_for,
    calls,
    outgoing,
    received,
    skip,
    texts,
)
from tests.emulators.platform import File
from tests.waiting import until

discord, adapter, sink = fixtures.discord, fixtures.adapter, fixtures.sink

COMMANDS = {"status": "Show the session", "btw": "Ask on the side " * 20}
PHOTO = File("cat.png", "image/png", b"\x89PNG" * 50_000)


@pytest.fixture
async def hear(discord, adapter, sink):
    """Listens. Call it as `say`, to get what the sink is given."""

    async def hear(*args, **kwargs):
        return await received(sink, await discord.say(*args, **kwargs))

    async with listening(adapter, sink):
        yield hear


async def download(adapter, attachment):
    return b"".join([piece async for piece in adapter.download(attachment)])


async def test_a_dm_is_private(discord, hear):
    message = await hear(ANA, discord.dm(ANA), "hello")
    assert message.cursor.value == message.id
    assert message == Incoming(
        message.id,
        discord.bot_id,
        discord.dm(ANA),
        Author(ANA, "Ana"),
        "hello",
        private=True,
        cursor=message.cursor,
    )


async def test_a_channel_message_names_its_server_and_its_authors_roles(discord, hear):
    discord.give_role(ANA, "555")
    message = await hear(ANA, discord.room, "hello")
    assert (message.server, message.author.roles) == (discord.server_id, {"555"})
    assert not (message.private or message.addressed or message.first_post)


@pytest.mark.parametrize("form", ["<@{0.bot_id}>", "<@!{0.bot_id}>", "<@&{0.bot_role}>"])
async def test_a_mention_of_the_bot_or_its_role_addresses_it_and_is_removed(discord, hear, form):
    message = await hear(ANA, discord.room, f"hey {form.format(discord)} look")
    assert (message.addressed, message.text) == (True, "hey look")


async def test_other_mentions_are_named_and_do_not_address_the_bot(discord, hear):
    discord.give_role(discord.bot_id, "555")
    room = discord.room.chat
    message = await hear(ANA, discord.room, f"@everyone <@{BEN}> <@&555> <#{room}>")
    assert message.text == f"@everyone @Ben (<@{BEN}>) @role-555 (<@&555>) #general (<#{room}>)"
    assert not message.addressed


async def test_a_reply_to_the_bot_addresses_it(discord, adapter, hear):
    sent = await adapter.send(outgoing(discord.room, "It is 4."))
    message = await hear(ANA, discord.room, "why?", reply_to=sent)
    assert (message.addressed, message.quote) == (True, Quote("Helper", "It is 4."))
    assert message.reply_to == sent


async def test_a_thread_can_hang_from_the_bots_own_message(discord, adapter, hear):
    sent = await adapter.send(outgoing(discord.room, "It is 4."))
    thread = await adapter.open_thread(discord.room.chat, sent, "Why")
    message = await hear(ANA, thread, "why?")
    assert (message.place, message.thread_root) == (thread, Quote("Helper", "It is 4."))
    assert not message.secluded


async def test_messages_and_commands_in_a_private_thread_are_secluded(discord, sink):
    thread = discord.new_private_thread()
    async with adapter_for(discord, commands=COMMANDS) as adapter, listening(adapter, sink):
        await discord.say(ANA, thread, "psst")
        await discord.command(ANA, thread, "btw", "who is here?")
        await until(lambda: len(sink.messages) == 2)
    assert [(each.place, each.secluded) for each in sink.messages] == [(thread, True)] * 2


async def test_a_reply_to_a_photo_brings_the_photo(discord, adapter, hear):
    photo = await discord.say(BEN, discord.room, "look", files=[PHOTO])
    message = await hear(ANA, discord.room, "what is this?", reply_to=photo)
    assert not message.addressed
    assert await download(adapter, message.quote.attachments[0]) == PHOTO.data


async def test_a_reply_to_a_deleted_message_has_no_quote(discord, hear):
    gone = await discord.say(BEN, discord.room, "oops")
    discord.delete(gone)
    message = await hear(ANA, discord.room, "what?", reply_to=gone)
    assert (message.reply_to, message.quote) == (gone, None)


async def test_a_forward_brings_its_text_and_files(discord, adapter, sink, hear):
    original = await discord.say(BEN, discord.room, "look", files=[PHOTO])
    message = await received(sink, await discord.forward(ANA, discord.dm(ANA), original))
    assert re.fullmatch(r"\[Forwarded from someone, written .* UTC\]\nlook", message.text)
    assert (message.quote, message.reply_to) == (None, None)
    assert await download(adapter, message.attachments[0]) == PHOTO.data


async def test_a_thread_under_an_alert_carries_the_alerts_embed(discord, hear):
    field = {"name": "host", "value": "db1", "inline": False}
    embed = {"type": "rich", "title": "Disk full", "fields": [field]}
    alert = await hear(BEN, discord.room, "", bot=True, embeds=[embed])
    thread = discord.new_thread(alert.id)
    await hear(ANA, thread, "what is this?")
    message = await hear(ANA, thread, "well?")
    assert alert.author.is_bot
    assert message.place == Place(discord.room.chat, alert.id)
    assert message.thread_root == Quote("Ben", "Disk full\nhost: db1")
    assert len(calls(discord, "get_message")) == 1


async def test_layout_components_and_stickers_become_text(discord, hear):
    container = {"type": 17, "components": [{"type": 10, "content": "Build failed"}]}
    sticker = {"id": "9", "name": "wave", "format_type": 1}
    message = await hear(BEN, discord.room, "", components=[container], sticker_items=[sticker])
    assert message.text == 'Build failed\n[Sticker items: [{"id": "9", "name": "wave"}]]'


async def test_a_thread_whose_root_was_deleted_still_works(discord, hear):
    thread = discord.new_thread()
    discord.delete(thread.thread)
    assert (await hear(ANA, thread, "hello")).thread_root is None


async def test_a_thread_that_the_session_was_never_told_of_is_looked_up(discord, hear):
    thread = discord.new_thread()
    discord.archive(thread)
    discord.world.channel_at(thread).archived_at = None
    message = await hear(ANA, thread, "hello")
    assert (message.place, message.private) == (thread, False)


async def test_a_forum_post_is_a_first_post_under_its_title(discord, sink, hear):
    place, post = await discord.forum_post(ANA, "No sound", "Since Monday.")
    first, second = await received(sink, post), await hear(BEN, place, "Me too.")
    assert first.place == Place(discord.forum.chat, post)
    assert (first.first_post, first.thread_root.text) == (True, "No sound")
    assert (second.first_post, second.thread_root.text) == (False, "No sound\nSince Monday.")


async def test_own_messages_notices_edits_and_previews_start_nothing(discord, adapter, sink, hear):
    preview = {"type": "rich", "title": "A page"}
    first = await hear(ANA, discord.room, "a link", embeds=[preview])
    await adapter.send(outgoing(discord.room, "mine"))
    await discord.say(ANA, discord.room, "", type=6)
    await discord.edit(first.id, "changed")
    await hear(ANA, discord.room, "last")
    assert texts(sink) == ["a link", "last"]


async def test_a_voice_message_is_downloaded_after_its_url_has_expired(discord, hear):
    voice = File("voice-message.ogg", "audio/ogg; codecs=opus", b"OggS")
    message = await hear(ANA, discord.dm(ANA), "", files=[voice], flags=1 << 13)
    [attachment] = message.attachments
    assert (attachment.mime, attachment.size) == ("audio/ogg", 4)
    skip(discord, 2 * 86400)
    async with adapter_for(discord) as restarted:
        assert await download(restarted, attachment) == b"OggS"
        discord.delete(message.id)
        with pytest.raises(Refused):
            await download(restarted, attachment)


async def test_a_slash_command_arrives_as_its_text_and_is_finished(discord, sink):
    thread = discord.new_thread()
    discord.give_role(ANA, "555")
    async with adapter_for(discord, commands=COMMANDS) as adapter, listening(adapter, sink):
        interaction = await discord.command(ANA, thread, "btw", "what time is it?")
        await until(lambda: interaction.finished)
        await received(sink, await discord.say(ANA, discord.dm(ANA), "later"))
    message = sink.messages[0]
    assert (message.text, message.place) == ("/btw what time is it?", thread)
    assert (message.server, message.author.roles) == (discord.server_id, {"555"})
    assert message.addressed and not (message.visible or message.private)
    assert not [name for name in sink.stored_cursors if thread.thread in name]


async def test_a_command_that_was_not_stored_is_not_acknowledged(discord, sink):
    sink.error = OSError("disk full")
    async with adapter_for(discord, commands=COMMANDS) as adapter, listening(adapter, sink) as task:
        interaction = await discord.command(ANA, discord.room, "status")
        with pytest.raises(OSError, match="disk full"):
            await task
    assert interaction.response is None


async def test_a_press_says_the_buttons_command(discord, adapter, sink, hear):
    await adapter.send(outgoing(discord.dm(ANA), "May I?", buttons=(Button("Yes", "/approve 7"),)))
    interaction = await discord.press(ANA, discord.posted[0], "Yes")
    await until(lambda: interaction.finished)
    [message] = sink.messages
    assert (message.text, message.private, message.visible) == ("/approve 7", True, False)


async def test_a_late_acknowledgement_stops_nothing_and_logs_no_token(
    discord, adapter, sink, hear, caplog
):
    await adapter.send(outgoing(discord.room, "May I?", buttons=(Button("Yes", "/approve"),)))
    await discord.press(ANA, discord.posted[0], "Yes")
    skip(discord, 4)
    await until(lambda: "Unknown interaction" in caplog.text)
    await hear(ANA, discord.room, "still there?")
    assert "interaction-secret" not in caplog.text


async def test_commands_are_registered_only_when_they_differ(discord, sink):
    async def start(commands):
        before = len(calls(discord, "get_commands"))
        async with adapter_for(discord, commands=commands) as adapter, listening(adapter, sink):
            await until(lambda: len(calls(discord, "get_commands")) > before)
            await until(lambda: discord.commands.keys() == commands.keys())
            await received(sink, await discord.say(ANA, discord.dm(ANA), "ping"))
            await adapter.typing(discord.room, True)
        return len(calls(discord, "set_commands"))

    assert [await start(each) for each in (COMMANDS, COMMANDS, {"new": "Start over"})] == [1, 1, 2]


async def test_failing_to_register_commands_does_not_stop_the_bot(discord, sink, caplog):
    discord.inject("set_commands", "refuse")
    async with adapter_for(discord, commands=COMMANDS) as adapter, listening(adapter, sink):
        await until(lambda: "not registered" in caplog.text)
        await received(sink, await discord.say(ANA, discord.room, "hello"))
