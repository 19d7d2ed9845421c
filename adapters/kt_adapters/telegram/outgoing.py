"""Puts what the gateway sends into the Bot API's terms."""

from telegram import (
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    LinkPreviewOptions,
    MessageEntity,
    ReplyParameters,
)
from telegram.constants import MessageLimit, ReactionEmoji

from kt_adapters.errors import ChatGone
from kt_adapters.messages import Outgoing, Place, Span, Style

_ENTITY_TYPES: dict[Style, str] = {
    "bold": MessageEntity.BOLD,
    "italic": MessageEntity.ITALIC,
    "strike": MessageEntity.STRIKETHROUGH,
    "code": MessageEntity.CODE,
    "pre": MessageEntity.PRE,
    "link": MessageEntity.TEXT_LINK,
    "quote": MessageEntity.BLOCKQUOTE,
}
_BUTTONS_PER_ROW = 3
# For a preview Telegram fetches the link, with whatever a model was talked into putting in it.
_NO_PREVIEW = LinkPreviewOptions(is_disabled=True)
_EMOJI_STYLE = "\N{VARIATION SELECTOR-16}"
_REACTIONS = {emoji.replace(_EMOJI_STYLE, ""): emoji.value for emoji in ReactionEmoji}


def topic(place: Place) -> int | None:
    if place.thread and not place.thread.isdecimal():  # An operator may have typed it.
        raise ChatGone(f"there is no topic {place.thread!r}: a topic's id is a number")
    return int(place.thread) if place.thread else None


def content(message: Outgoing) -> dict[str, object]:
    """The arguments that sending and editing have in common."""
    spans = () if message.plain else message.chunk.spans
    return {
        "chat_id": message.place.chat,
        "text": message.chunk.plain if message.plain else message.chunk.text,
        "entities": [_entity(span) for span in spans] or None,
        "reply_markup": _keyboard(message),
        "link_preview_options": _NO_PREVIEW,
    }


def _entity(span: Span) -> MessageEntity:
    return MessageEntity(
        _ENTITY_TYPES[span.style],
        span.start,
        span.length,
        url=span.detail if span.style == "link" else None,
        language=span.detail if span.style == "pre" and span.detail else None,
    )


def _keyboard(message: Outgoing) -> InlineKeyboardMarkup | None:
    keys = [InlineKeyboardButton(b.label, callback_data=b.command) for b in message.buttons]
    rows = [keys[at : at + _BUTTONS_PER_ROW] for at in range(0, len(keys), _BUTTONS_PER_ROW)]
    return InlineKeyboardMarkup(rows) if rows else None


def reply(message: Outgoing) -> ReplyParameters | None:
    if message.reply_to and message.reply_to.isdecimal():  # A press is no message.
        return ReplyParameters(int(message.reply_to), allow_sending_without_reply=True)
    return None


def caption(words: str) -> str | None:
    units = words.encode("utf-16-le", "replace")
    if len(units) > 2 * MessageLimit.CAPTION_LENGTH:
        return units[: 2 * (MessageLimit.CAPTION_LENGTH - 1)].decode("utf-16-le", "ignore") + "…"
    return units.decode("utf-16-le") or None


def reaction(emoji: str) -> str | None:
    """Telegram's own spelling of an emoji, if it is one that bots may react with."""
    return _REACTIONS.get(emoji.replace(_EMOJI_STYLE, ""))
