"""What the Bot API refuses, in its own words."""

import json
import math
import re
from collections import defaultdict, deque

REACTIONS = {
    *"👍👎❤🔥🥰👏😁🤔🤯😱🤬😢🎉🤩🤮💩🙏👌🕊🤡🥱🥴😍🐳🌚🌭💯🤣⚡🍌🏆💔🤨😐🍓",
    *"🍾💋🖕😈😴😭🤓👻👀🎃🙈😇😨🤝✍🤗🫡🎅🎄☃💅🤪🗿🆒💘🙉🦄😘💊🙊😎👾🤷😡",
    *("❤\ufe0f\u200d🔥", "👨\u200d💻", "🤷\u200d♂\ufe0f", "🤷\u200d♀\ufe0f"),
}
ENTITY_TYPES = {
    *("bold", "italic", "underline", "strikethrough", "spoiler", "code", "pre"),
    *("text_link", "text_mention", "blockquote", "expandable_blockquote"),
}


class Refusal(Exception):
    """An error answer. One may also be given to `inject`."""

    def __init__(self, status, description, **parameters):
        super().__init__(description)
        self.status = status
        self.body = {"ok": False, "error_code": status, "description": description}
        if parameters:
            self.body["parameters"] = parameters


class Violation(Refusal):
    """A refusal that a correct client never earns."""

    def __init__(self, description):
        super().__init__(400, f"Bad Request: {description}")


def too_many(seconds):
    return Refusal(429, f"Too Many Requests: retry after {seconds}", retry_after=seconds)


def units(text):
    return len(text.encode("utf-16-le")) // 2


def covered(text, entity):
    """The part of a text under an entity. It raises if that splits a surrogate pair."""
    start = 2 * entity["offset"]
    return text.encode("utf-16-le")[start : start + 2 * entity["length"]].decode("utf-16-le")


def checked_text(form):
    text, entities = form.get("text", ""), json.loads(form.get("entities", "[]"))
    if not text.strip():
        raise Violation("message text is empty")
    if units(text) > 4096:
        raise Violation("message is too long")
    if "parse_mode" in form:
        raise Violation("parse_mode is not emulated")
    if len(entities) > 100:
        raise Violation("ENTITIES_TOO_LONG")
    for entity in entities:
        _check_entity(text, entity)
    return text, entities


def _check_entity(text, entity):
    if entity["type"] not in ENTITY_TYPES:
        raise Violation("can't parse MessageEntity: Unsupported type specified")
    if not 0 <= entity["offset"] < entity["offset"] + entity["length"] <= units(text):
        raise Violation("can't parse entities: entity ends after the end of the text")
    try:
        covered(text, entity)
    except UnicodeDecodeError:
        raise Violation("can't parse entities: entity splits a UTF-16 symbol") from None
    url = entity.get("url", "")
    if entity["type"] == "text_link" and not re.fullmatch(r"(https?|tg)://\S+", url):
        raise Violation(f"entity URL '{url}' is invalid: Wrong HTTP URL")


def checked_buttons(form):
    rows = json.loads(form.get("reply_markup", "{}")).get("inline_keyboard", [])
    buttons = [button for row in rows for button in row]
    if len(buttons) > 100 or any(len(row) > 8 for row in rows):
        raise Violation("reply markup is too long")
    if not all(1 <= len(button.get("callback_data", "").encode()) <= 64 for button in buttons):
        raise Violation("BUTTON_DATA_INVALID")
    return {button["text"]: button["callback_data"] for button in buttons}


def checked_commands(form):
    commands = json.loads(form["commands"])
    if len(commands) > 100:
        raise Violation("BOT_COMMANDS_TOO_MUCH")
    if not all(re.fullmatch(r"[a-z0-9_]{1,32}", each["command"]) for each in commands):
        raise Violation("BOT_COMMAND_INVALID")
    if not all(1 <= len(each["description"]) <= 256 for each in commands):
        raise Violation("BOT_COMMAND_DESCRIPTION_INVALID")
    return {each["command"]: each["description"] for each in commands}


class FloodControl:
    """One message a second to a person (in bursts of three), 20 a minute to a group, 30 in all."""

    def __init__(self):
        self.refused = 0
        self._times = defaultdict(deque)

    def count(self, chat, now):
        windows = [(chat, 20, 60) if chat.startswith("-") else (chat, 3, 3), (None, 30, 1)]
        for key, calls, seconds in windows:
            times = self._times[key]
            while times and times[0] <= now - seconds:
                times.popleft()
            if len(times) >= calls:
                self.refused += 1
                raise too_many(math.ceil(times[0] + seconds - now))
        for key, _, _ in windows:
            self._times[key].append(now)
