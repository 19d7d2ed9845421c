"""A Telegram message's content, as text for a model.

It is read from the JSON, since the SDK knows only the fields that existed at its release.
"""

import re

from telegram import User

from kt_adapters.content import lines, note
from kt_adapters.telegram import fields, rich
from kt_adapters.telegram.fields import Json
from kt_adapters.util import calls_on

_AFTER_A_MENTION = re.compile(r"^[,:]? *")
_NEEDS_NO_NOTE = {
    *("text", "caption", "rich_message"),
    *fields.FILE_TYPES,
    *fields.ABOUT_THE_MESSAGE,
    *fields.ABOUT_THE_CHAT,
}


def text_of(message: Json) -> str:
    return lines(words_of(message), notes_of(message))


def mentions(message: Json, bot: User) -> bool:
    marked = [*_entities(message), *rich.nodes(message.get("rich_message"))]
    return any(_is_mention(each, message, bot) for each in marked)


def calls_on_someone(message: Json) -> bool:
    named = (each for each in _entities(message) if each["type"] in ("mention", "text_mention"))
    if not (first := min(named, key=_end, default=None)):
        return False
    return calls_on(_between(message, 0, first["offset"]), _between(message, _end(first), None))


def words_of(message: Json, without: User | None = None) -> str:
    """The words, with hidden links spelled out and the mentions of `without` taken out."""
    result, done = "", None
    for entity in sorted(_entities(message), key=_end, reverse=True):
        start, end, url = entity["offset"], _end(entity), entity.get("url")
        if without and _is_mention(entity, message, without):
            result = _AFTER_A_MENTION.sub("", _between(message, end, done) + result)
            done = start
        elif url and (done is None or end <= done) and url != _between(message, start, end):
            result = f" ({url}){_between(message, end, done)}{result}"
            done = end
    formatted = ""
    if "rich_message" in message:
        formatted = rich.markdown(message["rich_message"]["blocks"]) or note("rich_message")
    if without:
        formatted = re.sub(rf"(?i)^@{without.username}\b[,:]?\s*", "", formatted)
    return lines((_between(message, 0, done) + result).strip(), formatted)


def notes_of(message: Json) -> str:
    """A note for each field that is neither words nor a file, whether or not we know it."""
    return lines(*(_note(key, message[key]) for key in message if key not in _NEEDS_NO_NOTE))


def _note(field: str, value: Json) -> str:
    if field == "sticker":
        return f"[Sticker {value['emoji']}]" if "emoji" in value else "[Sticker]"
    return note(field, value, fields.FILE_DETAILS)


def _entities(message: Json) -> list[Json]:
    return message.get("entities") or message.get("caption_entities") or []


def _end(entity: Json) -> int:
    return int(entity["offset"] + entity["length"])


def _between(message: Json, start: int, end: int | None) -> str:
    """A part of the text or the caption. Entities count in UTF-16 units."""
    words: str = message.get("text") or message.get("caption") or ""
    units = words.encode("utf-16-le", "surrogatepass")
    return units[2 * start : None if end is None else 2 * end].decode("utf-16-le", "replace")


def _is_mention(marked: Json, message: Json, bot: User) -> bool:
    match marked:
        case {"type": "text_mention", "user": {"id": bot.id}}:
            return True
        case {"type": "mention", "offset": start}:
            name = _between(message, start, _end(marked))
        case {"type": "mention", "username": name}:
            pass
        case _:
            return False
    return name.removeprefix("@").lower() == (bot.username or "").lower()
