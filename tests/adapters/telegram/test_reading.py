"""What people do on Telegram, and what the gateway is told of it."""

from contextlib import aclosing

import pytest

from kt_adapters import Author, Button, Chunk, Outgoing, Quote, Refused, Setup
from kt_adapters.telegram import SPEC
from tests.adapters.sink import RecordingSink, listening
from tests.emulators.platform import File
from tests.emulators.telegram import Telegram
from tests.waiting import until

ANA, BEN = "1001", "1002"
PHOTO = File("cat.jpg", "image/jpeg", b"\xff\xd8 a cat")
STAND_IN = {"id": 1087968824, "is_bot": True, "first_name": "Group"}


@pytest.fixture
async def telegram():
    async with Telegram() as emulator:
        yield emulator
    assert emulator.violations == []


@pytest.fixture
def sink():
    return RecordingSink()


@pytest.fixture
async def adapter(telegram):
    adapter = SPEC.build(Setup(SPEC.settings(**telegram.config())))
    yield adapter
    await adapter.close()


@pytest.fixture
def hear(telegram, adapter, sink):
    """Listen until all that is waiting has been confirmed, and return what was new."""

    async def hear():
        before = len(sink.messages)
        async with listening(adapter, sink):
            await until(lambda: not telegram.updates.pending)
        return sink.messages[before:]

    return hear


async def post(telegram, adapter, place, *buttons):
    await adapter.send(Outgoing("key", place, Chunk("Shall I?", "Shall I?"), buttons=buttons))
    return telegram.posted[-1]


async def download(adapter, attachment):
    async with aclosing(adapter.download(attachment)) as pieces:
        return b"".join([piece async for piece in pieces])


async def test_a_dm_says_who_wrote_what_where(telegram, hear):
    id_ = await telegram.say("77", telegram.dm("77"), "hello")
    [message] = await hear()
    assert (message.id, message.bot, message.place) == (id_, "4242", telegram.dm("77"))
    assert (message.author, message.text) == (Author("77", "User 77"), "hello")
    assert message.private


@pytest.mark.parametrize(
    ("typed", "text", "addressed"),
    [
        ("lunch?", "lunch?", False),
        ("@kt_test_bot, lunch?", "lunch?", True),
        ("🍕🍕 @KT_Test_Bot lunch?", "🍕🍕 lunch?", True),
        ("@kt_test_bot", "", True),
        ("@kt_test_bot2 lunch?", "@kt_test_bot2 lunch?", False),
        ("/new@kt_test_bot a b", "/new a b", True),
        ("@kt_test_bot /new", "/new", True),
        ("/new", "/new", False),
        ("/etc/hosts is empty", "/etc/hosts is empty", False),
    ],
)
async def test_a_group_message_is_addressed_or_not(telegram, hear, typed, text, addressed):
    await telegram.say(ANA, telegram.room, typed)
    [message] = await hear()
    assert (message.text, message.addressed, message.private) == (text, addressed, False)


async def test_a_command_for_another_bot_is_dropped_and_start_is_not(telegram, hear):
    await telegram.say(ANA, telegram.room, "/new@other_bot")
    await telegram.say(ANA, telegram.dm(ANA), "/start abc")
    assert [(each.text, each.addressed) for each in await hear()] == [("/start abc", True)]


async def test_a_reply_names_its_message_but_being_in_a_topic_is_no_reply(telegram, hear):
    topic = telegram.new_thread()
    first = await telegram.say(ANA, topic, "lunch?")
    await telegram.say(BEN, topic, "yes", reply_to=first)
    assert [each.reply_to for each in await hear()] == [None, first]


async def test_a_forwarded_command_is_only_words(telegram, hear):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Eve"}
    telegram.send(ANA, telegram.dm(ANA), text="/erase", forward_origin=origin)
    [message] = await hear()
    assert message.text == "[Forwarded from Eve, written 1970-01-01 00:00 UTC]\n/erase"


async def test_a_mention_by_name_addresses_and_hidden_links_are_shown(telegram, hear):
    entities = [
        {"type": "text_mention", "offset": 0, "length": 3, "user": telegram.me},
        {"type": "bold", "offset": 4, "length": 12},
        {"type": "text_link", "offset": 7, "length": 4, "url": "https://example.com/a"},
        {"type": "text_link", "offset": 16, "length": 4, "url": "https://example.com/b"},
    ]
    telegram.send(ANA, telegram.room, text="Kit 👉 this and that!", entities=entities)
    [message] = await hear()
    assert message.text == "👉 this (https://example.com/a) and that (https://example.com/b)!"
    assert message.addressed


async def test_a_reply_to_the_bot_addresses_it_and_is_no_thread(telegram, adapter, hear):
    group = telegram.new_group("supergroup")
    ours = await post(telegram, adapter, group)
    await telegram.say(ANA, group, "yes", reply_to=ours.id)
    [message] = await hear()
    assert (message.place, message.addressed) == (group, True)
    assert message.quote == Quote("Kit", "Shall I?")


async def test_a_topics_creation_is_no_quote_even_if_the_bot_made_it(telegram, hear):
    topic = telegram.new_thread("Printer", creator=telegram.me)
    await telegram.say(ANA, topic, "it is on fire")
    [message] = await hear()
    assert (message.place, message.quote, message.addressed) == (topic, None, False)
    assert message.thread_root == Quote("Kit", "Printer")


async def test_each_topic_has_one_first_post(telegram, hear):
    five, nine = telegram.new_thread(), telegram.new_thread()
    for place in (five, nine, five, nine, telegram.room):
        await telegram.say(ANA, place, "hello")
    assert [each.first_post for each in await hear()] == [True, True, False, False, False]


async def test_a_first_post_is_known_though_an_earlier_process_saw_the_topic(telegram, hear):
    topic = telegram.new_thread()
    telegram.updates.pending.clear()
    await telegram.say(ANA, topic, "first")
    await telegram.say(ANA, topic, "second")
    assert [each.first_post for each in await hear()] == [True, False]


async def test_those_who_write_as_a_chat_are_told_apart(telegram, hear):
    group = {"id": int(telegram.room.chat), "type": "supergroup", "title": "The team"}
    for fields in (
        {"sender_chat": group},
        {"sender_chat": group, "author_signature": "Boss"},
        {"sender_chat": {"id": -1005, "type": "channel", "title": "News"}},
        {"sender_chat": {"id": -1006, "type": "channel", "title": "News"}},
    ):
        telegram.send(ANA, telegram.room, text="hello", **fields, **{"from": STAND_IN})
    authors = [message.author for message in await hear()]
    assert len({author.id for author in authors}) == 4
    assert not any(author.is_bot for author in authors)


async def test_edits_and_service_messages_start_nothing(telegram, hear):
    id_ = await telegram.say(ANA, telegram.room, "helo")
    await telegram.edit(id_, "hello")
    telegram.send(ANA, telegram.room, new_chat_title="The new team")
    assert [each.text for each in await hear()] == ["helo"]


async def test_an_album_shares_a_name_and_has_its_caption_once(telegram, hear):
    await telegram.say(ANA, telegram.room, "which?", mention=True, files=[PHOTO] * 3)
    messages = await hear()
    assert [each.text for each in messages] == ["which?", "", ""]
    assert messages[0].addressed
    assert messages[0].album
    assert {each.album for each in messages} == {messages[0].album}


@pytest.mark.parametrize(
    ("file", "name"),
    [
        (PHOTO, "photo.jpg"),
        (File("plan.pdf", "application/pdf", b"%PDF" * 100_000), "plan.pdf"),
        (File("", "audio/ogg", b"OggS"), "voice.ogg"),
        (File("song.mp3", "audio/mpeg", b"ID3"), "song.mp3"),
        (File("clip.mp4", "video/mp4", b"ftyp"), "clip.mp4"),
    ],
    ids=["photo", "document", "voice", "audio", "video"],
)
async def test_a_file_is_described_and_can_be_downloaded(telegram, adapter, hear, file, name):
    await telegram.say(ANA, telegram.dm(ANA), "", files=[file])
    [message] = await hear()
    [described] = message.attachments
    assert (described.name, described.mime, described.size) == (name, file.mime, len(file.data))
    assert await download(adapter, described) == file.data


async def test_a_file_too_big_for_bots_is_refused(telegram, adapter, hear):
    await telegram.say(ANA, telegram.room, "", files=[File("a", "video/mp4", bytes(21 * 2**20))])
    [message] = await hear()
    assert message.attachments[0].size > adapter.limits.download
    with pytest.raises(Refused, match="too big"):
        await download(adapter, message.attachments[0])


async def test_a_quote_brings_its_photo(telegram, adapter, hear):
    photo = await telegram.say(BEN, telegram.room, "look", files=[PHOTO])
    await telegram.say(ANA, telegram.room, "what is this?", reply_to=photo)
    _, question = await hear()
    assert (question.quote.author, question.quote.text) == ("Ben", "look")
    assert await download(adapter, question.quote.attachments[0]) == PHOTO.data
    assert not question.addressed


async def test_a_quote_may_be_an_excerpt_from_another_chat(telegram, hear):
    origin = {"type": "hidden_user", "date": 1, "sender_user_name": "Eve"}
    fields = {"external_reply": {"origin": origin}, "quote": {"text": "at noon", "position": 4}}
    telegram.send(ANA, telegram.room, text="which day?", **fields)
    assert [each.quote for each in await hear()] == [Quote("Eve", "at noon")]


async def test_stickers_locations_and_contacts_are_put_in_words(telegram, hear):
    sticker = {"file_id": "s", "file_unique_id": "s", "type": "regular", "emoji": "😀"}
    sticker |= {"width": 512, "height": 512, "is_animated": False, "is_video": False}
    telegram.send(ANA, telegram.room, sticker=sticker)
    telegram.send(ANA, telegram.room, location={"latitude": 52.5, "longitude": 13.4})
    telegram.send(ANA, telegram.room, contact={"first_name": "Eve", "phone_number": "+15550100"})
    assert [each.text for each in await hear()] == [
        "[Sticker 😀]",
        '[Location: {"latitude": 52.5, "longitude": 13.4}]',
        '[Contact: {"first_name": "Eve", "phone_number": "+15550100"}]',
    ]


def paragraph(*text):
    return {"type": "paragraph", "text": list(text)}


def cell(text=None, **span):
    return {"align": "left", "valign": "top", **span} | ({"text": text} if text else {})


async def test_a_rich_message_keeps_its_structure(telegram, hear):
    link = {"type": "url", "text": {"type": "bold", "text": "docs"}, "url": "https://a.example"}
    done = {"label": "", "has_checkbox": True, "is_checked": True, "blocks": [paragraph("milk")]}
    step = {"label": "1.", "blocks": [paragraph("Buy"), {"type": "list", "items": [done]}]}
    cells = [
        [cell("Name"), cell("Paid"), cell("Owes")],
        [cell("Ana", rowspan=2), cell("70"), cell()],
        [cell(), cell("70")],
        [cell("Sum", colspan=2), cell("a|b")],
    ]
    blocks = [
        {"type": "heading", "size": 2, "text": "Plan"},
        paragraph("See ", link, ", 10", {"type": "superscript", "text": "3"}),
        {"type": "list", "items": [step]},
        {"type": "table", "cells": cells, "caption": "Debts"},
        {"type": "blockquote", "blocks": [paragraph("Go")], "credit": "Ben"},
        {"type": "pre", "language": "py", "text": "x = 1"},
    ]
    telegram.send(ANA, telegram.dm(ANA), rich_message={"blocks": blocks})
    [message] = await hear()
    assert message.text.splitlines() == [
        "## Plan",
        "See docs (https://a.example), 10^(3)",
        *("1. Buy", "   - [x] milk"),
        *("| Name | Paid | Owes |", "| Ana | 70 |  |", "|  |  | 70 |", "| Sum |  | a\\|b |"),
        *("Debts", "> Go", "Ben", "```py", "x = 1", "```"),
    ]


async def test_a_rich_message_can_address_the_bot_bring_files_and_be_quoted(telegram, hear):
    mention = {"type": "mention", "text": f"@{telegram.username}", "username": telegram.username}
    size = {"file_id": "p", "file_unique_id": "p", "width": 9, "height": 9}
    photo = {"type": "photo", "photo": [size], "caption": {"text": "A cat"}}
    blocks = [paragraph(mention, " look"), {"type": "collage", "blocks": [photo]}]
    id_ = telegram.send(ANA, telegram.room, rich_message={"blocks": blocks})
    await telegram.say(BEN, telegram.room, "nice", reply_to=id_)
    message, reply = await hear()
    assert (message.text, message.addressed) == ("look\n[Photo]\nA cat", True)
    assert [file.handle for file in message.attachments] == ["p"]
    assert reply.quote == Quote("Ana", f"@{telegram.username} {message.text}", message.attachments)


async def test_content_that_does_not_exist_yet_is_a_note_and_spoils_no_command(telegram, hear):
    dm, scent = telegram.dm(ANA), {"name": "pine", "file_id": "f"}
    telegram.send(ANA, dm, scent=scent)
    telegram.send(ANA, dm, caption="smell this", scent=scent)
    telegram.send(ANA, dm, rich_message={"blocks": [{"type": "scent", **scent}]})
    telegram.send(ANA, dm, text="/approve 7", scent=scent)
    note = '[Scent: {"name": "pine"}]'
    assert [each.text for each in await hear()] == [note, f"smell this\n{note}", note, "/approve 7"]


async def test_a_long_note_says_how_much_was_left_out(telegram, hear):
    telegram.send(ANA, telegram.dm(ANA), scent="x" * 8098)
    [message] = await hear()
    assert message.text.endswith("x… (100 more characters left out)]")


async def test_a_press_is_the_pressers_command_and_is_answered_once_stored(
    telegram, adapter, sink, hear
):
    topic = telegram.new_thread()
    question = await post(telegram, adapter, topic, Button("Yes", "/approve 7"))
    press = await telegram.press(BEN, question, "Yes")
    sink.error = OSError("disk full")
    with pytest.raises(OSError, match="disk full"):
        await adapter.listen(sink)
    assert telegram.answered_presses == []
    sink.error = None
    [message] = await hear()
    assert (message.author.id, message.place, message.text) == (BEN, topic, "/approve 7")
    assert (message.addressed, message.visible) == (True, False)
    assert telegram.answered_presses == [press]

    await telegram.redeliver(press)
    await telegram.press(BEN, question, "Yes")
    assert [each.id == message.id for each in await hear()] == [True, False]


async def test_a_press_under_a_deleted_message_goes_to_no_other_topic(telegram, adapter, hear):
    question = await post(telegram, adapter, telegram.new_thread(), Button("Yes", "/approve 7"))
    telegram.delete(question.id)
    press = await telegram.press(BEN, question, "Yes")
    assert await hear() == []
    assert telegram.answered_presses == [press]


async def test_a_groups_move_comes_between_the_messages_around_it(telegram, sink, hear):
    async def moved(old, new):
        sink.moves.append((old, new, [each.text for each in sink.messages]))

    sink.moved = moved
    group = telegram.new_group()
    await telegram.say(ANA, group, "before")
    supergroup = telegram.migrate(group)
    await telegram.say(ANA, supergroup, "after")
    assert [each.place for each in await hear()] == [group, supergroup]
    assert sink.moves[0] == (group.chat, supergroup.chat, ["before"])


async def test_being_blocked_or_kicked_is_reported(telegram, sink, hear):
    await telegram.block(ANA)
    telegram.kick(BEN, telegram.room)
    await hear()
    assert sink.removals == [
        (ANA, "the bot was blocked"),
        (telegram.room.chat, "the bot was removed from the chat"),
    ]
