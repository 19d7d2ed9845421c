"""A chat's open pages: what they are shown, and their messages until the gateway has them."""

import asyncio
import time
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import WSMsgType, web

from kt_adapters.messages import ChatId, MessageId, Place, ThreadId
from kt_adapters.web import frames
from kt_adapters.web.chats import ChatHistory, ChatMessage, ChatState, Visitor, is_open
from kt_adapters.web.frames import Earlier, Frame, Rejected, Say

_MOST_WAITING = 100
_LONGEST_BACKLOG = 500
_PAGE = 50
_HEARTBEAT = 30
_LOOK_SECONDS = 2  # another process may delete a conversation, or answer an approval
_NO_THREAD = "There is no such side thread."
_TOO_MANY = "Too many messages are waiting for the gateway. Try again in a while."


@dataclass(slots=True)
class PendingMessage:
    chat: ChatId
    say: Say
    refusal: str | None = None
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class PendingMessages:
    """Queues the messages of all chats until the gateway has stored or refused them."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[ChatId, MessageId], PendingMessage] = {}
        self._added = asyncio.Event()

    def add(self, chat: ChatId, say: Say) -> PendingMessage | None:
        """Queue a message. Return None if its chat has too many waiting."""
        ahead = sum(pending.chat == chat for pending in self._waiting.values())
        if ahead < _MOST_WAITING:
            self._waiting.setdefault((chat, say.id), PendingMessage(chat, say))
            self._added.set()
        return self._waiting.get((chat, say.id))

    async def oldest(self) -> PendingMessage:
        while not self._waiting:
            self._added.clear()
            await self._added.wait()
        return next(iter(self._waiting.values()))

    def settle(self, chat: ChatId, id: MessageId, refusal: str | None = None) -> None:
        if pending := self._waiting.pop((chat, id), None):
            pending.refusal = refusal
            pending.settled.set()


class Tab:
    """Sends frames to one open page. Posting never waits, so a stalled page holds up nobody."""

    def __init__(self, request: web.Request, socket: web.WebSocketResponse) -> None:
        self._request = request
        self._socket = socket
        self._backlog: dict[Hashable, Frame] = {}
        self._posted = asyncio.Event()
        self._is_stale = False

    def post(self, frame: Frame, about: Hashable = None) -> None:
        """A frame replaces any that is still waiting and is about the same thing."""
        self._backlog[about or object()] = frame
        self._posted.set()
        if len(self._backlog) > _LONGEST_BACKLOG:
            self.drop()

    def mark_stale(self) -> None:
        """Called when the chat's state may have changed."""
        self._is_stale = True
        self._posted.set()

    def drop(self) -> None:
        """Close with no handshake, which a stalled page would not answer. It will reconnect."""
        if transport := self._request.transport:
            transport.abort()

    async def send(self, frame: Frame) -> None:
        """Send a frame ahead of those that are posted."""
        await self._socket.send_json(frame)

    async def send_posted(self) -> None:
        """Send what is posted, until it is time to look at the chat's state again."""
        until = asyncio.get_running_loop().time() + _LOOK_SECONDS
        with suppress(TimeoutError):
            while True:
                async with asyncio.timeout_at(until):
                    await self._posted.wait()
                self._posted.clear()
                while self._backlog:
                    await self.send(self._backlog.pop(next(iter(self._backlog))))
                if self._is_stale:
                    break
        self._is_stale = False


class OpenChat:
    """Serves the pages that are open on one chat, and keeps them all up to date."""

    def __init__(
        self,
        chat: ChatId,
        transcript: ChatHistory,
        pending: PendingMessages,
        previews: dict[MessageId, ChatMessage],
        commands: Mapping[str, str],
    ) -> None:
        """`previews` are the messages that are being written, which are ahead of the transcript."""
        self._chat = chat
        self._transcript = transcript
        self._pending = pending
        self._previews = previews
        self._commands = commands
        self._tabs: set[Tab] = set()
        self._typing_until: dict[ThreadId | None, float] = {}
        self._closed = False

    def settle(self, id: MessageId, refusal: str | None = None) -> None:
        self._pending.settle(self._chat, id, refusal)
        self._broadcast(_error(Rejected(refusal, id)) if refusal else {"type": "ack", "id": id})
        self._mark_stale()

    def show(self, entry: ChatMessage, *, streaming: bool = False) -> None:
        if streaming:
            self._previews[entry.id] = entry
        else:
            self._previews.pop(entry.id, None)
            self._mark_stale()
        frame = {"type": "entry", "entry": frames.shown(entry, streaming=streaming)}
        self._broadcast(frame, about=("entry", entry.id))

    def remove(self, id: MessageId) -> None:
        self._previews.pop(id, None)
        self._broadcast({"type": "removed", "id": id}, about=("entry", id))

    def show_typing(self, thread: ThreadId | None, seconds: float) -> None:
        if seconds:
            self._typing_until[thread] = time.monotonic() + seconds
        else:
            self._typing_until.pop(thread, None)
            self._mark_stale()
        frame = {"type": "typing", "thread": thread, "seconds": seconds}
        self._broadcast(frame, about=("typing", thread))

    def close(self) -> None:
        self._closed = True
        for tab in self._tabs:
            tab.drop()

    async def join(self, request: web.Request, visitor: Visitor) -> web.StreamResponse:
        socket = web.WebSocketResponse(
            heartbeat=_HEARTBEAT, max_msg_size=frames.LARGEST_FRAME, compress=False
        )
        await socket.prepare(request)
        tab = Tab(request, socket)
        if self._closed:
            tab.drop()
            return socket
        self._tabs.add(tab)  # before the history is read, so that nothing falls between the two
        try:
            async with asyncio.TaskGroup() as tasks:
                writer = tasks.create_task(self._write_to(tab))
                async for message in socket:
                    if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                        await self._handle_frame(tab, visitor, frames.read(message.data))
                writer.cancel()
        except Exception:
            tab.drop()  # it is too late for an HTTP error
            raise
        finally:
            self._tabs.discard(tab)
        return socket

    async def take(self, say: Say, visitor: Visitor) -> web.Response:
        """Take a message that came as an HTTP request. The response acknowledges it."""
        pending = await self._queue(say, visitor)
        if isinstance(pending, Rejected):
            raise web.HTTPBadRequest(text=pending.reason)
        await pending.settled.wait()
        if pending.refusal:
            raise web.HTTPBadRequest(text=pending.refusal)
        return web.Response(status=204)

    async def _write_to(self, tab: Tab) -> None:
        """What is posted while the history is being read is sent after it, so none is lost."""
        before: ChatState | None = None
        try:
            while True:
                state = await self._transcript.state(self._chat)
                shown = frames.shown_state(state)
                if not (before and state.continues(before)):
                    await tab.send(await self._hello() | {"state": shown})
                elif shown != frames.shown_state(before):
                    await tab.send({"type": "state", "state": shown})
                before = state
                await tab.send_posted()
        except ConnectionError:
            tab.drop()

    async def _handle_frame(
        self, tab: Tab, visitor: Visitor, frame: Say | Earlier | Rejected
    ) -> None:
        match frame:
            case Say():
                if isinstance(pending := await self._queue(frame, visitor), Rejected):
                    tab.post(_error(pending))
            case Earlier() if not await is_open(self._transcript, Place(self._chat, frame.thread)):
                tab.post(_error(Rejected(_NO_THREAD)))
            case Earlier():
                page = await self._page(frame.thread, frame.before)
                answer = {"type": "earlier", "thread": frame.thread, **page}
                tab.post(answer, about=("earlier", frame.thread))
            case Rejected():
                tab.post(_error(frame))

    async def _queue(self, say: Say, visitor: Visitor) -> PendingMessage | Rejected:
        if not await is_open(self._transcript, Place(self._chat, say.thread)):
            return Rejected(_NO_THREAD, say.id)
        if objection := await visitor.objection(say.text):
            return Rejected(objection, say.id)
        return self._pending.add(self._chat, say) or Rejected(_TOO_MANY, say.id)

    async def _hello(self) -> Frame:
        return {
            "type": "hello",
            **await self._page(None, None),
            "commands": dict(self._commands),
            "longest": frames.LONGEST_TEXT,
            "most_files": frames.MOST_FILES,
            "most_bytes": frames.MOST_BYTES,
        }

    async def _page(self, thread: ThreadId | None, before: int | None) -> Frame:
        stored = await self._transcript.latest(thread, _PAGE + 1, before, self._chat)
        entries = [
            frames.shown(self._previews.get(entry.id, entry), streaming=entry.id in self._previews)
            for entry in stored[-_PAGE:]
        ]
        typing = max(self._typing_until.get(thread, 0) - time.monotonic(), 0)
        return {"entries": entries, "more": len(stored) > _PAGE, "typing": typing}

    def _mark_stale(self) -> None:
        for tab in self._tabs:
            tab.mark_stale()

    def _broadcast(self, frame: Frame, about: Hashable = None) -> None:
        for tab in self._tabs:
            tab.post(frame, about)


def _error(rejected: Rejected) -> Frame:
    return {"type": "error", "id": rejected.id, "reason": rejected.reason}
