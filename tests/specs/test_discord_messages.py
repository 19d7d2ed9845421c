"""Messages made from Discord's spec, with optional fields left out at random, are all read."""

import random

import pytest

from tests.adapters.sink import listening
from tests.emulators.discord import fixtures
from tests.emulators.discord.fixtures import ANA, adapter_for, received
from tests.specs.openapi import OpenApi
from tests.specs.service import spec_for_test

discord, sink = fixtures.discord, fixtures.sink

SPEC = spec_for_test("discord.json")
SCHEMAS = SPEC["components"]["schemas"]
MESSAGE = SCHEMAS["MessageResponse"]
DEEPEST = 8
NOT_CONTENT = {
    *("id", "channel_id", "application_id", "webhook_id", "author", "lobby_member", "type"),
    *("timestamp", "edited_timestamp", "nonce", "position", "flags", "pinned", "tts", "thread"),
    *("mentions", "mention_roles", "mention_channels", "mention_everyone", "resolved"),
    *("message_reference", "referenced_message", "interaction", "interaction_metadata"),
    "reactions",
}


def make(schema, rng, keep, depth=0):
    """A value of the schema, which has each optional part with the probability `keep`."""
    if "$ref" in schema:
        return make(SCHEMAS[schema["$ref"].rpartition("/")[2]], rng, keep, depth)
    if "const" in schema or "enum" in schema:
        return rng.choice(schema.get("enum") or [schema.get("const")])
    if choices := schema.get("oneOf"):
        return make(rng.choice(choices), rng, keep, depth)
    chance = keep if depth < DEEPEST else 0
    kind = rng.choice(schema["type"]) if isinstance(schema["type"], list) else schema["type"]
    if kind == "object":
        return {
            key: make(part, rng, keep, depth + 1)
            for key, part in schema.get("properties", {}).items()
            if key in schema.get("required", ()) or rng.random() < chance
        }
    if kind == "array":
        length = max(schema.get("minItems", 0), int(rng.random() < chance))
        return [make(schema["items"], rng, keep, depth + 1) for _ in range(length)]
    if kind == "string":
        formats = {"date-time": "2026-01-02T03:04:05+00:00", "uri": "https://example.com/a"}
        return formats.get(schema.get("format"), str(rng.randrange(1, 10**6)))
    return {"integer": 1, "number": 1.5, "boolean": rng.random() < 0.5, "null": None}[kind]


@pytest.mark.parametrize("in_server", [False, True])
@pytest.mark.parametrize("seed", range(4))
async def test_every_message_is_read(discord, sink, caplog, seed, in_server):
    rng, checker = random.Random(seed), OpenApi(SPEC)
    place = discord.room if in_server else discord.dm(ANA)
    async with adapter_for(discord, perceives=True) as adapter, listening(adapter, sink):
        expected = []
        for _ in range(50):
            message = make(MESSAGE, rng, keep=rng.random())
            assert list(checker.problems(MESSAGE, message, "made")) == []
            if rng.random() < 0.5:
                message["type"] = rng.choice([0, 19])
            fields = {k: v for k, v in message.items() if k not in ("id", "channel_id")}
            sent = await discord.say(ANA, place, "", **fields)
            if message["type"] in (0, 19) or not (in_server or message["type"] == 6):
                expected.append(sent)
        await received(sink, await discord.say(ANA, place, "last"))
    assert set(expected) <= {message.id for message in sink.messages}
    assert all(message.text and not message.unreadable for message in sink.messages)
    assert [record.message for record in caplog.records if record.levelname != "INFO"] == []


@pytest.mark.parametrize("field", sorted(MESSAGE["properties"].keys() - NOT_CONTENT))
async def test_each_content_field_shows(discord, sink, field):
    value = make(MESSAGE["properties"][field], random.Random(2), keep=1)
    async with adapter_for(discord) as adapter, listening(adapter, sink):
        sent = await discord.say(ANA, discord.dm(ANA), "", **{field: value})
        message = await received(sink, sent)
    assert not message.unreadable
    assert message.text not in ("", "[Empty message]")
