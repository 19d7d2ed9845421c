"""What a Telegram message holds, as text and attachments."""

import mimetypes
import re

from telegram import ExternalReplyInfo, Message, MessageEntity, User

from kt_adapters.messages import Attachment

# An animation also comes as a document.
_USUAL_TYPES = {
    "document": "application/octet-stream",
    "voice": "audio/ogg",
    "audio": "audio/mpeg",
    "video": "video/mp4",
    "video_note": "video/mp4",
}
_AFTER_A_MENTION = re.compile(r"^[,:]? *")


def attachments(message: Message | ExternalReplyInfo) -> tuple[Attachment, ...]:
    if message.photo:
        largest = max(message.photo, key=lambda size: size.width * size.height)
        return (Attachment("photo.jpg", "image/jpeg", largest.file_size, largest.file_id),)
    for kind, usual_type in _USUAL_TYPES.items():
        if file := getattr(message, kind):
            mime = getattr(file, "mime_type", None) or usual_type
            name = getattr(file, "file_name", None) or kind + _extension(mime)
            return (Attachment(name, mime, file.file_size, file.file_id),)
    return ()


def _extension(mime: str) -> str:
    # Transcription services go by the name, and not all of them know `.oga`.
    return ".ogg" if mime == "audio/ogg" else mimetypes.guess_extension(mime) or ""


def mentions(message: Message, bot: User) -> list[MessageEntity]:
    handle = f"@{bot.username}".lower()
    parse = message.parse_entity if message.text else message.parse_caption_entity
    return [
        entity
        for entity in message.entities or message.caption_entities
        if (entity.type == MessageEntity.MENTION and parse(entity).lower() == handle)
        or (entity.user and entity.user.id == bot.id)
    ]


def text(message: Message, without: list[MessageEntity] | None = None) -> str:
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
    """A few words for what has neither text nor a file. Nothing for a service message."""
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
