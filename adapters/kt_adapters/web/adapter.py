"""The adapter contract, over a transcript and the pages that are open on it."""

import asyncio
import time
from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from functools import partial

from aiohttp import web

from kt_adapters.contract import Limits, Sink
from kt_adapters.errors import ChatGone, MessageGone, Refused
from kt_adapters.markup import html
from kt_adapters.messages import (
    Attachment,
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
    VoiceNote,
)
from kt_adapters.web import files
from kt_adapters.web.chats import (
    OPERATOR,
    Admit,
    ChatHistory,
    ChatMessage,
    SentFile,
    admit_as_operator,
    is_open,
    user_of,
)
from kt_adapters.web.frames import MOST_BYTES
from kt_adapters.web.open_chat import OpenChat, PendingMessage, PendingMessages

_BOT = UserId("web")
_CURSOR = "position"


class WebAdapter:
    """Implements the adapter contract for the browser chat, and provides its routes."""

    limits = Limits(
        text=100_000,
        dialect=html,
        preview_after=0.1,
        preview_every=0.1,
        dm_threads=True,
        replies=False,
        download=MOST_BYTES,
    )

    def __init__(self, transcript: ChatHistory, commands: Mapping[str, str]) -> None:
        """`commands` maps each name, with no slash, to what it does."""
        self._transcript = transcript
        self._commands = commands
        self._pending = PendingMessages()
        self._open_chats: dict[ChatId, OpenChat] = {}
        self._previews: dict[MessageId, ChatMessage] = {}
        self._closed = False

    def routes(self, admit: Admit = admit_as_operator) -> list[web.RouteDef]:
        return [
            web.get("/chat/socket", partial(self._join, admit)),
            web.post("/chat/files", partial(self._take_files, admit)),
            *files.routes(self._transcript, admit),
        ]

    async def listen(self, sink: Sink) -> None:
        await self._catch_up(sink)
        while True:
            sink.alive()
            await self._take(await self._pending.oldest(), sink)

    async def send(self, message: Outgoing) -> MessageId:
        blank = await self._blank(message.key, message.place)
        entry = await self._transcript.add(_with_content(blank, message))
        self._open_chat(entry.chat).show(entry, streaming=message.streaming)
        return entry.id

    async def edit(self, sent: MessageId, message: Outgoing) -> None:
        before = self._previews.get(sent) or await self._transcript.get(sent)
        if not before:
            raise MessageGone("the message is no longer in the browser chat")
        entry = _with_content(before, message)
        if sent not in self._previews:
            # It was a line of progress. The answer belongs below whatever was said meanwhile.
            entry = await self._transcript.move_to_end(entry)
        elif not message.streaming:
            await self._transcript.replace(entry)
        self._open_chat(entry.chat).show(entry, streaming=message.streaming)

    async def delete(self, place: Place, sent: MessageId) -> None:
        await self._transcript.remove(sent)
        self._open_chat(place.chat).remove(sent)

    async def find(self, attempt: Attempt) -> MessageId | None:
        entry = await self._transcript.get(MessageId(attempt.key))
        return entry.id if entry else None

    async def typing(self, place: Place, active: bool) -> None:
        seconds = 2 * self.limits.typing_every if active else 0
        self._open_chat(place.chat).show_typing(place.thread, seconds)

    async def open_thread(self, chat: ChatId, under: MessageId, title: str) -> Place:
        """The title is not kept: the page heads a thread with the whole of its message."""
        root = await self._transcript.get(under)
        if not root or root.thread or root.chat != chat:
            raise Refused("a thread can be opened only under a message of the main browser chat")
        root = replace(root, has_thread=True)
        await self._transcript.replace(root)
        self._open_chat(chat).show(root)
        return Place(chat, ThreadId(under))

    async def upload(self, file: Upload) -> MessageId:
        blank = await self._blank(file.key, file.place)
        try:
            # We keep a copy, as any platform does, since the file may change later.
            content = await asyncio.to_thread(file.path.read_bytes)
        except OSError as error:
            raise Refused(f"cannot read {file.name}: {error.strerror}") from error
        entry = replace(blank, text=file.caption, file=SentFile(file.name, len(content), file.mime))
        self._open_chat(entry.chat).show(await self._transcript.add(entry, content))
        return entry.id

    async def send_voice(self, note: VoiceNote) -> MessageId:
        file = SentFile(note.name, len(note.audio), note.mime)
        entry = replace(await self._blank(note.key, note.place), file=file)
        self._open_chat(entry.chat).show(await self._transcript.add(entry, note.audio))
        return entry.id

    async def download(self, attachment: Attachment) -> AsyncGenerator[bytes, None]:
        id, _, number = attachment.handle.partition("/")
        if (content := await self._transcript.content(MessageId(id), int(number))) is None:
            raise Refused("it is no longer in the browser chat")
        yield content

    async def close(self) -> None:
        self._closed = True
        for open_chat in self._open_chats.values():
            open_chat.close()

    def _open_chat(self, chat: ChatId) -> OpenChat:
        if chat not in self._open_chats:
            opened = OpenChat(chat, self._transcript, self._pending, self._previews, self._commands)
            self._open_chats[chat] = opened
            if self._closed:
                opened.close()
        return self._open_chats[chat]

    async def _join(self, admit: Admit, request: web.Request) -> web.StreamResponse:
        visitor = await admit(request)
        return await self._open_chat(visitor.chat).join(request, visitor)

    async def _take_files(self, admit: Admit, request: web.Request) -> web.StreamResponse:
        visitor = await admit(request)
        return await self._open_chat(visitor.chat).take(await files.read_upload(request), visitor)

    async def _blank(self, key: str, place: Place) -> ChatMessage:
        if not await self._transcript.knows(user := user_of(place.chat)):
            raise ChatGone(f"the browser chat is for `{OPERATOR}` and members, and not `{user}`")
        if not await is_open(self._transcript, place):
            raise ChatGone(f"the browser chat has no thread `{place.thread}`")
        id = MessageId(key)
        return ChatMessage(id, "bot", time.time(), "", thread=place.thread, chat=place.chat)

    async def _take(self, pending: PendingMessage, sink: Sink) -> None:
        say, open_chat = pending.say, self._open_chat(pending.chat)
        attached = tuple(file.about for file in say.files)
        entry = ChatMessage(say.id, "operator", time.time(), say.text, thread=say.thread)
        entry = replace(entry, chat=pending.chat, attached=attached, label=say.label)
        if not say.visible:
            return await self._pass_on(entry, sink, visible=False)
        # The message is stored first, so that its answer cannot appear above it.
        entry = await self._transcript.add(entry, attached=[file.content for file in say.files])
        if entry.chat != pending.chat:  # pages choose the ids, and this one is someone else's
            return open_chat.settle(say.id, "That id is taken. Send the message again.")
        open_chat.show(entry)
        return await self._pass_on(entry, sink)

    async def _catch_up(self, sink: Sink) -> None:
        """Messages are passed on one by one, so a crash can have cut off only the last."""
        last = await self._transcript.last_received()
        if last and last.position > int((await sink.cursors()).get(_CURSOR, 0)):
            await self._pass_on(last, sink)

    async def _pass_on(self, entry: ChatMessage, sink: Sink, *, visible: bool = True) -> None:
        user = user_of(entry.chat)
        message = Incoming(
            entry.id,
            _BOT,
            Place(entry.chat, entry.thread),
            Author(user, "Operator" if user == OPERATOR else user),
            entry.text,
            private=True,
            attachments=tuple(
                Attachment(file.name, file.mime, file.size, f"{entry.id}/{number}")
                for number, file in enumerate(entry.attached)
            ),
            visible=visible,
            cursor=Cursor(_CURSOR, str(entry.position)) if visible else None,
        )
        await sink.receive(message)
        self._open_chat(entry.chat).settle(entry.id)


def _with_content(entry: ChatMessage, message: Outgoing) -> ChatMessage:
    text = message.chunk.plain if message.plain else message.chunk.text
    return replace(entry, text=text, html=not message.plain, buttons=message.buttons)
