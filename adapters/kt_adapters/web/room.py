"""The open pages: what they are all shown, and what they have said."""

import asyncio
import time
from collections.abc import Hashable, Mapping

from aiohttp import WSMsgType, web

from kt_adapters.messages import MessageId, ThreadId
from kt_adapters.web import frames
from kt_adapters.web.frames import Earlier, Frame, Rejected, Say
from kt_adapters.web.tab import Tab
from kt_adapters.web.transcript import Entry, Transcript, is_open

_PAGE = 50
_MOST_WAITING = 100
_HEARTBEAT = 30


class Room:
    def __init__(self, transcript: Transcript, commands: Mapping[str, str]) -> None:
        self.previews: dict[MessageId, Entry] = {}
        """Messages that are being written, which are ahead of the transcript."""
        self._transcript = transcript
        self._commands = commands
        self._tabs: set[Tab] = set()
        self._waiting: dict[MessageId, Say] = {}
        self._spoken = asyncio.Event()
        self._typing_until: dict[ThreadId | None, float] = {}
        self._closed = False

    async def next_said(self) -> Say:
        """The oldest message that has not been acknowledged."""
        while not self._waiting:
            self._spoken.clear()
            await self._spoken.wait()
        return next(iter(self._waiting.values()))

    def acknowledge(self, id: MessageId) -> None:
        self._waiting.pop(id, None)
        self._tell_all({"type": "ack", "id": id})

    def show(self, entry: Entry, *, streaming: bool = False) -> None:
        if streaming:
            self.previews[entry.id] = entry
        else:
            self.previews.pop(entry.id, None)
        frame = {"type": "entry", "entry": frames.shown(entry, streaming=streaming)}
        self._tell_all(frame, about=("entry", entry.id))

    def take_down(self, id: MessageId) -> None:
        self.previews.pop(id, None)
        self._tell_all({"type": "removed", "id": id}, about=("entry", id))

    def show_typing(self, thread: ThreadId | None, seconds: float) -> None:
        if seconds:
            self._typing_until[thread] = time.monotonic() + seconds
        else:
            self._typing_until.pop(thread, None)
        frame = {"type": "typing", "thread": thread, "seconds": seconds}
        self._tell_all(frame, about=("typing", thread))

    def close(self) -> None:
        self._closed = True
        for tab in self._tabs:
            tab.drop()

    async def join(self, request: web.Request) -> web.StreamResponse:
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
                writer = tasks.create_task(tab.write(await self._hello()))
                async for message in socket:
                    if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                        await self._hear(tab, frames.read(message.data))
                writer.cancel()
        except Exception:
            tab.drop()  # it is too late for an HTTP error
            raise
        finally:
            self._tabs.discard(tab)
        return socket

    async def _hear(self, tab: Tab, frame: Say | Earlier | Rejected) -> None:
        match frame:
            case Say() | Earlier() if not await is_open(self._transcript, frame.thread):
                id = frame.id if isinstance(frame, Say) else None
                await self._hear(tab, Rejected("There is no such side thread.", id))
            case Say() if frame.id in self._waiting or len(self._waiting) < _MOST_WAITING:
                self._waiting.setdefault(frame.id, frame)
                self._spoken.set()
            case Say():
                reason = "Too many messages are waiting for the gateway. Try again in a while."
                await self._hear(tab, Rejected(reason, frame.id))
            case Earlier():
                page = await self._page(frame.thread, frame.before)
                answer = {"type": "earlier", "thread": frame.thread, **page}
                tab.post(answer, about=("earlier", frame.thread))
            case Rejected():
                tab.post({"type": "error", "id": frame.id, "reason": frame.reason})

    async def _hello(self) -> Frame:
        return {
            "type": "hello",
            **await self._page(None, None),
            "commands": dict(self._commands),
            "longest": frames.LONGEST_TEXT,
        }

    async def _page(self, thread: ThreadId | None, before: int | None) -> Frame:
        stored = await self._transcript.latest(thread, _PAGE + 1, before)
        entries = [
            frames.shown(self.previews.get(entry.id, entry), streaming=entry.id in self.previews)
            for entry in stored[-_PAGE:]
        ]
        typing = max(self._typing_until.get(thread, 0) - time.monotonic(), 0)
        return {"entries": entries, "more": len(stored) > _PAGE, "typing": typing}

    def _tell_all(self, frame: Frame, about: Hashable = None) -> None:
        for tab in self._tabs:
            tab.post(frame, about)
