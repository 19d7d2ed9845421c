"""Posts and edits, as a native stream where Slack has one.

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
    Uncertain,
    Unreachable,
)
from kt_adapters.messages import Attempt, ChatId, MessageId, Outgoing, Place
from kt_adapters.slack import compose
from kt_adapters.slack.api import Api, is_dm, once
from kt_adapters.slack.failures import ignoring, posting
from kt_adapters.slack.lookups import Recent

_CLOCK_SKEW = 300.0
_CLOSING_FENCE = re.compile(r"\n[ >]*(`{3,}|~{3,})\Z")


class Writer:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._streamed: Recent[tuple[ChatId, MessageId], str | None] = Recent(500)
        """What each open stream holds, or None for a message that is known not to be one."""

    async def send(self, message: Outgoing) -> MessageId:
        place = message.place
        if _can_stream(message) and (sent := await self._start(message)):
            self._streamed[place.chat, sent] = _stream_text(message)
            return sent
        with posting():
            answer = await self._api.client.chat_postMessage(
                channel=place.chat,
                thread_ts=place.thread,
                # Slack would fetch any URL that the model was talked into writing.
                unfurl_links=False,
                unfurl_media=False,
                **compose.content(message),
            )
        self._streamed[place.chat, answer["ts"]] = None
        return MessageId(answer["ts"])

    async def edit(self, sent: MessageId, message: Outgoing) -> None:
        if not await self._extend(sent, message):
            await self._stop(message.place, sent)
            with posting():
                await self._api.client.chat_update(
                    channel=message.place.chat, ts=sent, **compose.content(message)
                )

    async def delete(self, place: Place, sent: MessageId) -> None:
        await self._stop(place, sent)
        with posting(), ignoring("message_not_found"):
            await self._api.client.chat_delete(channel=place.chat, ts=sent)

    async def find(self, attempt: Attempt) -> MessageId | None:
        me = await self._api.identity()
        since = f"{max(attempt.at - _CLOCK_SKEW, 0):.6f}"
        try:
            messages = await self._api.messages(once, attempt.place, since)
        except (Refused, NeedsOperator) as error:
            raise Uncertain(f"the history cannot be read: {error}") from None
        for message in filter(me.wrote, messages):
            if compose.key_of(message) == attempt.key:
                return MessageId(message["ts"])
        if attempt.streaming and attempt.place.thread:
            raise Uncertain("a stream carries no key until it ends")
        return None

    async def _start(self, message: Outgoing) -> MessageId | None:
        """None if this workspace, chat or person gets no streams."""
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
        except (Refused, NeedsOperator):
            return None
        return MessageId(answer["ts"])

    async def _extend(self, sent: MessageId, message: Outgoing) -> bool:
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
                    blocks=compose.buttons(message) or None,
                    metadata=compose.metadata(message),
                )
            elif suffix:
                await client.chat_appendStream(channel=chat, ts=sent, markdown_text=suffix)

    async def _stop(self, place: Place, sent: MessageId) -> None:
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
