"""One chat's open pages: what they are all shown, and what they have said."""

import asyncio
import time
from collections.abc import Hashable, Mapping

from aiohttp import WSMsgType, web

from kt_adapters.messages import ChatId, MessageId, Place, ThreadId
from kt_adapters.web import frames
from kt_adapters.web.chats import Visitor
from kt_adapters.web.frames import Earlier, Frame, Rejected, Say
from kt_adapters.web.pending import PendingMessage, PendingMessages
from kt_adapters.web.tab import Tab
from kt_adapters.web.transcript import ChatHistory, ChatMessage, is_open

_PAGE = 50
_HEARTBEAT = 30
_NO_THREAD = "There is no such side thread."
_TOO_MANY = "Too many messages are waiting for the gateway. Try again in a while."


class OpenChat:
    def __init__(
        self,
        chat: ChatId,
        transcript: ChatHistory,
        backlog: PendingMessages,
        previews: dict[MessageId, ChatMessage],
        commands: Mapping[str, str],
    ) -> None:
        """`previews` are the messages that are being written, which are ahead of the transcript."""
        self._chat = chat
        self._transcript = transcript
        self._backlog = backlog
        self._previews = previews
        self._commands = commands
        self._tabs: set[Tab] = set()
        self._typing_until: dict[ThreadId | None, float] = {}
        self._closed = False

    def settle(self, id: MessageId, refusal: str | None = None) -> None:
        self._backlog.settle(self._chat, id, refusal)
        self._tell_all(_error(Rejected(refusal, id)) if refusal else {"type": "ack", "id": id})

    def show(self, entry: ChatMessage, *, streaming: bool = False) -> None:
        if streaming:
            self._previews[entry.id] = entry
        else:
            self._previews.pop(entry.id, None)
        frame = {"type": "entry", "entry": frames.shown(entry, streaming=streaming)}
        self._tell_all(frame, about=("entry", entry.id))

    def take_down(self, id: MessageId) -> None:
        self._previews.pop(id, None)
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
                writer = tasks.create_task(tab.write(await self._hello()))
                async for message in socket:
                    if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                        await self._hear(tab, visitor, frames.read(message.data))
                writer.cancel()
        except Exception:
            tab.drop()  # it is too late for an HTTP error
            raise
        finally:
            self._tabs.discard(tab)
        return socket

    async def take(self, say: Say, visitor: Visitor) -> web.Response:
        """A message that came as a request. The answer is its acknowledgement."""
        said = await self._queue(say, visitor)
        if isinstance(said, Rejected):
            raise web.HTTPBadRequest(text=said.reason)
        await said.settled.wait()
        if said.refusal:
            raise web.HTTPBadRequest(text=said.refusal)
        return web.Response(status=204)

    async def _hear(self, tab: Tab, visitor: Visitor, frame: Say | Earlier | Rejected) -> None:
        match frame:
            case Say():
                if isinstance(said := await self._queue(frame, visitor), Rejected):
                    tab.post(_error(said))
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
        return self._backlog.add(self._chat, say) or Rejected(_TOO_MANY, say.id)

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

    def _tell_all(self, frame: Frame, about: Hashable = None) -> None:
        for tab in self._tabs:
            tab.post(frame, about)


def _error(rejected: Rejected) -> Frame:
    return {"type": "error", "id": rejected.id, "reason": rejected.reason}
