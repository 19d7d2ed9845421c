"""A Telegram message's content, as text for a model."""

import re

from telegram import Message, MessageEntity, User

_AFTER_A_MENTION = re.compile(r"^[,:]? *")


def mentions_of(message: Message, bot: User) -> list[MessageEntity]:
    handle = f"@{bot.username}".lower()
    parse = message.parse_entity if message.text else message.parse_caption_entity
    return [
        entity
        for entity in message.entities or message.caption_entities
        if (entity.type == MessageEntity.MENTION and parse(entity).lower() == handle)
        or (entity.user and entity.user.id == bot.id)
    ]


def text_of(message: Message, without: list[MessageEntity] | None = None) -> str:
    """The words, with hidden links spelled out and the given mentions taken out."""
    words = message.text or message.caption
    if not words:
        return _description(message)
    units = words.encode("utf-16-le", "surrogatepass")  # Entities count in these.

    def between(start: int, end: int) -> str:
        return units[2 * start : 2 * end].decode("utf-16-le", "replace")

    result, done = "", len(units) // 2
    entities = message.entities or message.caption_entities
    for entity in sorted(entities, key=lambda each: each.offset + each.length, reverse=True):
        end = entity.offset + entity.length
        if without and entity in without:
            result = _AFTER_A_MENTION.sub("", between(end, done) + result)
            done = entity.offset
        elif entity.url and end <= done and entity.url != between(entity.offset, end):
            result = f" ({entity.url}){between(end, done)}{result}"
            done = end
    return (between(0, done) + result).strip()


def _description(message: Message) -> str:
    """Describe a message that has neither text nor a file. A service message gives nothing."""
    if sticker := message.sticker:
        return f"[Sticker {sticker.emoji}]" if sticker.emoji else "[Sticker]"
    if at := message.location:
        venue = f"{message.venue.title}, {message.venue.address}, " if message.venue else ""
        return f"[Location: {venue}{at.latitude}, {at.longitude}]"
    if contact := message.contact:
        name = f"{contact.first_name} {contact.last_name or ''}".strip()
        return f"[Contact: {name}, {contact.phone_number}]"
    if poll := message.poll:
        return f"[Poll: {poll.question} ({' / '.join(option.text for option in poll.options)})]"
    if dice := message.dice:
        return f"[Dice {dice.emoji}: {dice.value}]"
    return ""
