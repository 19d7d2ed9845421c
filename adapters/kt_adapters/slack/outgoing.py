"""The arguments of Slack's `chat.*` methods, and its native streams.

A stream can only grow. Whenever that will not do, or we are unsure of what it holds, it is
stopped and its whole text replaced, which is right whatever came before.
"""

import re
from contextlib import suppress

from kt_adapters.errors import (
    ChatGone,
    MarkupRefused,
    NeedsOperator,
    RateLimited,
    Refused,
    Unreachable,
)
from kt_adapters.messages import ChatId, MessageId, Outgoing, Place
from kt_adapters.slack.api import Api, Json, is_dm
from kt_adapters.slack.failures import ignoring, posting
from kt_adapters.slack.text import unescape
from kt_adapters.util import BoundedDict

_CLOSING_FENCE = re.compile(r"\n[ >]*(`{3,}|~{3,})\Z")
_EVENT_TYPE = "kt_gateway_reply"  # with a dot in this, Slack would drop the metadata
_NOTIFICATION_BYTES = 4000  # Slack does not say in which unit it counts; bytes are the strictest
_SECTION = 1500  # a section holds 3,000, and a character may count as two
_LABEL = 75


class Streams:
    """Starts, extends and stops streams, and remembers what each open one holds."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._streamed: BoundedDict[tuple[ChatId, MessageId], str | None] = BoundedDict(500)
        """What each open stream holds, or None for a message that is known not to be one."""

    async def start(self, message: Outgoing) -> MessageId | None:
        """Start a stream. Return None if this message, chat or workspace cannot have one now."""
        if not _can_stream(message):
            return None
        me = await self._api.identity()
        try:
            with posting():
                answer = await self._api.client.chat_startStream(
                    channel=message.place.chat,
                    thread_ts=str(message.place.thread),
                    markdown_text=_stream_text(message),
                    recipient_user_id=message.asker,
                    recipient_team_id=me.team if message.asker else None,
                )
        except (ChatGone, MarkupRefused):
            raise
        except (Refused, NeedsOperator, RateLimited):
            return None  # Slack allows far more ordinary posts than streams.
        self._streamed[message.place.chat, answer["ts"]] = _stream_text(message)
        return MessageId(answer["ts"])

    def mark_ordinary(self, chat: ChatId, sent: MessageId) -> None:
        """Record that a message is not a stream, so that an edit need not try to stop it."""
        self._streamed[chat, sent] = None

    async def extend(self, sent: MessageId, message: Outgoing) -> bool:
        """Make the edit by adding to an open stream, if that is possible."""
        key, text = (message.place.chat, sent), _stream_text(message)
        shown = self._streamed.get(key)
        if shown is None or message.plain or not text.startswith(shown):
            return False
        if message.streaming and message.buttons:
            return False
        del self._streamed[key]  # unknown, until Slack answers
        try:
            await self._append(sent, message, text.removeprefix(shown))
        except (RateLimited, Unreachable):
            self._streamed[key] = shown
            raise
        except Refused:
            return False
        self._streamed[key] = text if message.streaming else None
        return True

    async def _append(self, sent: MessageId, message: Outgoing, suffix: str) -> None:
        client, chat = self._api.client, message.place.chat
        with posting():
            if not message.streaming:
                await client.chat_stopStream(
                    channel=chat,
                    ts=sent,
                    markdown_text=suffix or None,
                    blocks=_buttons(message) or None,
                    metadata=_metadata(message),
                )
            elif suffix:
                await client.chat_appendStream(channel=chat, ts=sent, markdown_text=suffix)

    async def stop(self, place: Place, sent: MessageId) -> None:
        """End what may be a stream. Slack refuses if it is not, or has ended."""
        key = place.chat, sent
        if place.thread and not (key in self._streamed and self._streamed[key] is None):
            self._streamed.pop(key, None)
            with suppress(Refused), posting(), ignoring("missing_scope"):
                await self._api.client.chat_stopStream(channel=place.chat, ts=sent)
            self._streamed[key] = None


def _stream_text(message: Outgoing) -> str:
    """The dialect closes an unfinished code block, and a stream could not take that back."""
    text = message.chunk.text
    return _CLOSING_FENCE.sub("", text) if message.streaming else text


def _can_stream(message: Outgoing) -> bool:
    """Slack streams only Markdown, only in a thread, and in a channel only to a named person."""
    place = message.place
    has_reader = bool(message.asker) or is_dm(place.chat)
    is_markdown = not (message.plain or message.buttons)
    return message.streaming and bool(place.thread) and has_reader and is_markdown


def content(message: Outgoing) -> Json:
    """The arguments that `chat.postMessage` and `chat.update` have in common."""
    plain = message.chunk.plain
    arguments: Json = {"metadata": _metadata(message), "parse": "none"}
    if message.plain:
        # Beside any block, `text` is not shown. An empty list clears those of an earlier version.
        blocks = _sections(plain) + _buttons(message) if message.buttons else []
        return arguments | {"text": plain, "mrkdwn": False, "blocks": blocks}
    blocks = [{"type": "markdown", "text": message.chunk.text}, *_buttons(message)]
    return arguments | {"text": _notification(plain), "blocks": blocks}


def _buttons(message: Outgoing) -> list[Json]:
    elements = [
        {
            "type": "button",
            "action_id": f"kt_{index}",
            "text": {"type": "plain_text", "text": button.label[:_LABEL]},
            "value": button.command,
        }
        for index, button in enumerate(message.buttons)
    ]
    return [{"type": "actions", "elements": elements}] if elements else []


def _metadata(message: Outgoing) -> Json:
    return {"event_type": _EVENT_TYPE, "event_payload": {"key": message.key}}


def key_of(message: Json) -> str | None:
    """The key that `_metadata` left on a message."""
    key: str | None = message.get("metadata", {}).get("event_payload", {}).get("key")
    return key


def _notification(plain: str) -> str:
    # Whatever ping is allowed is in the block already.
    disarmed = plain.replace("<!", "&lt;!")
    return disarmed.encode()[:_NOTIFICATION_BYTES].decode(errors="ignore")


def _sections(plain: str) -> list[Json]:
    text = unescape(plain)
    return [
        {"type": "section", "text": {"type": "plain_text", "text": text[at : at + _SECTION]}}
        for at in range(0, len(text), _SECTION)
    ]
