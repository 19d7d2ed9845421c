"""Messages are made from the Bot API's spec, with optional fields left out at random."""

import random
from itertools import count

import pytest
from telegram import User

from kt_adapters.telegram.incoming import Translator
from tests.specs.service import spec_for_test
from tests.specs.telegram import constant

TYPES = spec_for_test("telegram.json")["types"]
FIELDS = {field["name"]: field for field in TYPES["Message"]["fields"]}
NAMES = list(FIELDS)
# The spec lists a message's sender and place first, and from `text` on what it holds.
ENVELOPE = NAMES[: NAMES.index("text")]
STYLING = {
    *("entities", "caption_entities", "link_preview_options", "effect_id"),
    *("show_caption_above_media", "has_media_spoiler"),
}
CHAT_CHANGES = (
    *("new_chat_", "left_chat_", "chat_owner_", "delete_chat_", "chat_background_", "migrate_"),
    *("group_chat_", "supergroup_chat_", "channel_chat_", "message_auto_delete_", "pinned_"),
    *("forum_topic_", "general_forum_", "video_chat_", "boost_", "connected_", "write_access_"),
    *("direct_message_price_", "paid_message_price_"),
)
HELD = [name for name in NAMES if name not in ENVELOPE]
CONTENT = [name for name in HELD if name not in STYLING and not name.startswith(CHAT_CHANGES)]
# The strings that a reader of the chat sees. The others are ids and settings.
SHOWN = {
    *("text", "caption", "title", "description", "question", "explanation", "address", "label"),
    *("expression", "alternative_text", "summary", "credit", "url", "phone_number", "vcard"),
}
FILES = {"animation", "audio", "document", "photo", "video", "video_note", "voice", "voice_note"}
DEEPEST = 6


class Maker:
    """Makes values of the spec's types, in which no two strings are the same."""

    def __init__(self, seed):
        self.random, self.serial = random.Random(seed), count()

    def fields(self, fields, depth):
        chance = 0.5 if depth < 4 else 0
        chosen = [each for each in fields if each["required"] or self.random.random() < chance]
        return {each["name"]: self.field(each, depth) for each in chosen}

    def field(self, field, depth=0):
        return constant(field) or self.value(self.random.choice(field["types"]), depth + 1)

    def value(self, name, depth):
        if name.startswith("Array of "):
            length = self.random.randint(1, 2)
            return [self.value(name.removeprefix("Array of "), depth) for _ in range(length)]
        if name == "String":
            return f"w{next(self.serial)}w"
        if name in ("Integer", "Float", "Boolean"):
            return {"Integer": self.random.randint(1, 3), "Float": 1.5, "Boolean": True}[name]
        if subtypes := TYPES[name].get("subtypes"):
            return self.value(
                self.random.choice(subtypes[:1] if depth > DEEPEST else subtypes), depth
            )
        # A message within a message is kept small.
        return self.fields(TYPES[name].get("fields", []), 4 if name == "Message" else depth)

    def message(self, name):
        envelope = self.fields([FIELDS[each] for each in ENVELOPE], 0)
        return envelope | {name: self.field(FIELDS[name])}


def shown(node, key):
    if isinstance(node, dict):
        return [word for name, each in node.items() for word in shown(each, name)]
    if isinstance(node, list):
        return [word for each in node for word in shown(each, key)]
    return [node] if isinstance(node, str) and key in SHOWN else []


def file_ids(node, key):
    """For each file, the ids of which one must be attached. A photo has one for each size."""
    if key in FILES:
        return [{each["file_id"] for each in (node if isinstance(node, list) else [node])}]
    if isinstance(node, dict):
        return [ids for name, each in node.items() for ids in file_ids(each, name)]
    return [ids for each in node for ids in file_ids(each, "")] if isinstance(node, list) else []


def without_files(node):
    """An attached file's own title and performer are within the file."""
    if isinstance(node, dict):
        return {key: without_files(each) for key, each in node.items() if key not in FILES}
    return list(map(without_files, node)) if isinstance(node, list) else node


def read(message):
    translator = Translator(User(4242, "Kit", is_bot=True, username="kt_bot"), perceives=True)
    return translator.read({"update_id": 1, "message": message})


@pytest.mark.parametrize("name", CONTENT)
def test_no_content_is_dropped(name):
    for seed in range(500 if name == "rich_message" else 20):
        message = Maker(f"{name} {seed}").message(name)
        content, incoming = {name: message[name]}, read(message)
        if name in FILES or name == "rich_message":
            handles = {file.handle for file in incoming.attachments}
            assert all(ids & handles for ids in file_ids(content, "")), seed
        elif name not in ("text", "caption"):
            assert f"[{name.replace('_', ' ').capitalize()}" in incoming.text, seed
        missing = [word for word in shown(without_files(content), "") if word not in incoming.text]
        assert not missing or "characters left out" in incoming.text, seed


@pytest.mark.parametrize("name", [name for name in HELD if name not in CONTENT])
def test_styling_and_changes_to_a_chat_raise_nothing_and_are_no_note(name):
    for seed in range(20):
        message = Maker(f"{name} {seed}").message(name)
        message["chat"]["type"] = ("private", "supergroup")[seed % 2]
        assert name.replace("_", " ") not in getattr(read(message), "text", "").lower(), seed
