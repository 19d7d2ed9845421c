"""All that a message holds reaches the model, as text or as a note of what it was."""

import json

import pytest

from tests.adapters.discord import test_messages
from tests.adapters.sink import listening
from tests.emulators.discord import fixtures
from tests.emulators.discord.fixtures import ANA, BEN, CLEO, adapter_for, received
from tests.waiting import until

discord, adapter, sink, hear = fixtures.discord, fixtures.adapter, fixtures.sink, test_messages.hear

MEDIA = {"id": "5", "url": "https://example.com/a.png", "proxy_url": "https://example.com/proxy"}
BUTTON = {"type": 2, "id": 2, "style": 5, "label": "Open", "url": "https://example.com/log"}
SECTION = {"type": 9, "id": 1, "components": [{"type": 10, "id": 3, "content": "Failed"}]}
POLL = {
    "question": {"text": "Lunch?"},
    "answers": [
        {"answer_id": 1, "poll_media": {"text": "Soup"}},
        {"answer_id": 2, "poll_media": {"emoji": {"id": None, "name": "🍕"}}},
    ],
    "expiry": "2030-01-01T00:00:00+00:00",
    "allow_multiselect": False,
    "results": {"answer_counts": [], "is_finalized": False},
}
RESULT = {"type": "poll_result", "fields": [{"name": "total_votes", "value": "3", "inline": False}]}


SHOWN = '{"id": "5", "url": "https://example.com/a.png"}'


@pytest.mark.parametrize(
    ("fields", "text"),
    [
        ({"poll": POLL | {"layout_type": 1}}, f"[Poll: {json.dumps(POLL, ensure_ascii=False)}]"),
        (
            {"components": [SECTION | {"accessory": BUTTON}]},
            'Failed\n[Button: {"label": "Open", "url": "https://example.com/log"}]',
        ),
        (
            {"components": [{"type": 13, "id": 1, "file": MEDIA, "spoiler": False}]},
            f'[File: {{"file": {SHOWN}}}]',
        ),
        (
            {"embeds": [{"type": "rich", "title": "Load", "image": MEDIA}]},
            f'Load\n[Embed: {{"image": {SHOWN}}}]',
        ),
        ({"activity": {"type": 3}}, '[Activity: {"type": 3}]'),
        (
            {"type": 3, "call": {"participants": ["1"]}},
            '[Notice: "call"]\n[Call: {"participants": ["1"]}]',
        ),
        ({"type": 46, "embeds": [RESULT]}, '[Notice: "poll result"]\ntotal_votes: 3'),
        ({"type": 999}, '[Notice: "unknown 999"]'),
        ({"components": [{"type": 999, "id": 1, "say": "Hi"}]}, '[Unknown 999: {"say": "Hi"}]'),
        ({"gift": {"name": "Tea", "cups": 2}}, '[Gift: {"name": "Tea", "cups": 2}]'),
        ({"wave": True}, "[Wave]"),
        ({}, "[Empty message]"),
    ],
)
async def test_content_without_text_is_described(discord, hear, fields, text):
    assert (await hear(ANA, discord.dm(ANA), "", **fields)).text == text


async def test_new_content_is_noted_beside_text_but_a_new_flag_or_id_is_not(discord, hear):
    new = {"gift": "Tea", "is_new": True, "shard": 3, "region_id": "12", "tags": []}
    assert (await hear(ANA, discord.dm(ANA), "for you", **new)).text == 'for you\n[Gift: "Tea"]'


async def test_a_files_description_is_read(discord, hear):
    file = MEDIA | {"filename": "a.png", "size": 1, "description": "A cat"}
    message = await hear(ANA, discord.dm(ANA), "", attachments=[file])
    assert message.text == '[File: {"a.png": "A cat"}]'


async def test_a_forward_is_read_whole_and_keeps_its_date(discord, sink, hear):
    sticker = {"id": "9", "name": "wave", "format_type": 1}
    fields = {"timestamp": "2024-03-05T09:30:00+00:00", "sticker_items": [sticker]}
    original = await discord.say(BEN, discord.room, f"ask <@{CLEO}> tomorrow", **fields)
    message = await received(sink, await discord.forward(ANA, discord.dm(ANA), original))
    assert message.text.splitlines() == [
        "[Forwarded from someone, written 2024-03-05 09:30 UTC]",
        f"ask @Cleo (<@{CLEO}>) tomorrow",
        '[Sticker items: [{"id": "9", "name": "wave"}]]',
    ]


async def test_a_reply_to_a_notice_quotes_what_it_was(discord, hear):
    boost = await discord.say(BEN, discord.room, "", type=8)
    message = await hear(ANA, discord.room, "what is this?", reply_to=boost)
    assert message.quote.text == '[Notice: "premium guild subscription"]'


async def test_an_unknown_type_in_a_server_is_passed_on(discord, hear):
    message = await hear(ANA, discord.room, "hello", mention=True, type=999)
    assert (message.text, message.addressed) == ('[Notice: "unknown 999"]\nhello', True)


async def test_a_notice_in_a_server_is_perceived_and_not_answered(discord, sink):
    async with adapter_for(discord, perceives=True) as adapter, listening(adapter, sink):
        await discord.say(ANA, discord.room, "", type=46, embeds=[RESULT])
        [event] = await until(lambda: sink.events)
    assert (event.kind, event.detail) == ("notice", '[Notice: "poll result"]\ntotal_votes: 3')
    assert sink.messages == []
