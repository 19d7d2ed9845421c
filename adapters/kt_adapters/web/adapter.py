"""The adapter contract, over a transcript and the pages that are open on it."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import replace

from aiohttp import web

from kt_adapters.contract import Limits, Sink
from kt_adapters.errors import ChatGone, MessageGone, Refused
from kt_adapters.markup import html
from kt_adapters.messages import (
    Attempt,
    Author,
    ChatId,
    Cursor,
    Incoming,
    MessageId,
    Outgoing,
    Place,
    ThreadId,
    Upload,
    UserId,
)
from kt_adapters.web import files
from kt_adapters.web.room import Room
from kt_adapters.web.transcript import Entry, SentFile, Transcript, is_open

OPERATOR = UserId("operator")

_BOT = UserId("web")
_CHAT = ChatId(OPERATOR)
_CURSOR = "received"


class WebAdapter:
    limits = Limits(
        text=100_000,
        dialect=html,
        preview_after=0.1,
        preview_every=0.1,
        dm_threads=True,
        replies=False,
    )

    def __init__(self, transcript: Transcript, commands: Mapping[str, str]) -> None:
        """`commands` maps each name, with no slash, to what it does."""
        self._transcript = transcript
        self._room = Room(transcript, commands)

    def routes(self) -> list[web.RouteDef]:
        return [web.get("/chat/socket", self._room.join), *files.routes(self._transcript)]

    async def listen(self, sink: Sink) -> None:
        await self._catch_up(sink)
        while True:
            sink.alive()
            said = await self._room.next_said()
            # Written down first, so that its answer cannot come to stand above it.
            entry = Entry(said.id, "operator", time.time(), said.text, thread=said.thread)
            entry = await self._transcript.add(entry)
            self._room.show(entry)
            await self._pass_on(entry, sink)

    async def send(self, message: Outgoing) -> MessageId:
        blank = await self._blank(message.key, message.place)
        entry = await self._transcript.add(_saying(blank, message))
        self._room.show(entry, streaming=message.streaming)
        return entry.id

    async def edit(self, sent: MessageId, message: Outgoing) -> None:
        before = self._room.previews.get(sent) or await self._transcript.get(sent)
        if not before:
            raise MessageGone("the message is no longer in the browser chat")
        entry = _saying(before, message)
        if not message.streaming:
            await self._transcript.replace(entry)
        self._room.show(entry, streaming=message.streaming)

    async def delete(self, place: Place, sent: MessageId) -> None:
        await self._transcript.remove(sent)
        self._room.take_down(sent)

    async def find(self, attempt: Attempt) -> MessageId | None:
        entry = await self._transcript.get(MessageId(attempt.key))
        return entry.id if entry else None

    async def typing(self, place: Place, active: bool) -> None:
        if place.chat == _CHAT:
            self._room.show_typing(place.thread, 2 * self.limits.typing_every if active else 0)

    async def open_thread(self, chat: ChatId, under: MessageId, title: str) -> Place:
        """The title is not kept: the page heads a thread with the whole of its message."""
        root = await self._transcript.get(under) if chat == _CHAT else None
        if not root or root.thread:
            raise Refused("a thread can be opened only under a message of the main browser chat")
        root = replace(root, has_thread=True)
        await self._transcript.replace(root)
        self._room.show(root)
        return Place(chat, ThreadId(under))

    async def upload(self, file: Upload) -> MessageId:
        blank = await self._blank(file.key, file.place)
        try:
            # A copy, as on any platform: the path may hold something else by tomorrow.
            content = await asyncio.to_thread(file.path.read_bytes)
        except OSError as error:
            raise Refused(f"cannot read {file.name}: {error.strerror}") from error
        entry = replace(blank, text=file.caption, file=SentFile(file.name, len(content)))
        self._room.show(await self._transcript.add(entry, content))
        return entry.id

    async def close(self) -> None:
        self._room.close()

    async def _blank(self, key: str, place: Place) -> Entry:
        if place.chat != _CHAT:
            raise ChatGone(f"the browser chat has one chat, `{OPERATOR}`")
        if not await is_open(self._transcript, place.thread):
            raise ChatGone(f"the browser chat has no thread `{place.thread}`")
        return Entry(MessageId(key), "bot", time.time(), "", thread=place.thread)

    async def _catch_up(self, sink: Sink) -> None:
        """Messages are passed on one by one, so a crash can have cut off only the last."""
        said = await self._transcript.last_said()
        if said and said.id != (await sink.cursors()).get(_CURSOR):
            await self._pass_on(said, sink)

    async def _pass_on(self, entry: Entry, sink: Sink) -> None:
        author, cursor = Author(OPERATOR, "Operator"), Cursor(_CURSOR, entry.id)
        place = Place(_CHAT, entry.thread)
        await sink.receive(
            Incoming(entry.id, _BOT, place, author, entry.text, private=True, cursor=cursor)
        )
        self._room.acknowledge(entry.id)


def _saying(entry: Entry, message: Outgoing) -> Entry:
    text = message.chunk.plain if message.plain else message.chunk.text
    return replace(entry, text=text, html=not message.plain, buttons=message.buttons)
