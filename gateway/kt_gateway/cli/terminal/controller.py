"""What a screen talks to: it takes what is typed, and moves from one session to the next."""

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace

from kt_adapters import ChatId
from kt_engine.errors import KTError
from kt_engine.session.parties import SessionId
from kt_engine.store.store import Store
from kt_gateway.cli.terminal.account import Loaded, load, services_for
from kt_gateway.cli.terminal.chats import Launch, TerminalChat, TerminalChats
from kt_gateway.cli.terminal.display import DisplayEvent, Notice, Opened
from kt_gateway.cli.terminal.open_session import Attendance, OpenSession, Typed
from kt_gateway.config.load import Config
from kt_gateway.core.services import Services

Screen = Callable[["TerminalController"], Awaitable[None]]
"""A screen shows the controller's events, and returns when the user leaves."""


def new_chat(launch: Launch) -> TerminalChat:
    return TerminalChat(ChatId(secrets.token_hex(8)), launch)


@dataclass(frozen=True, slots=True)
class _LockedChat:
    """A chat that is locked and loaded. Both can fail, so they precede leaving the last chat."""

    chat: TerminalChat
    loaded: Loaded
    lock: ExitStack


class TerminalController:
    """Queues what a screen types for the open session, and the events for it to show."""

    def __init__(self, config: Config, store: Store, attendance: Attendance) -> None:
        self.events: asyncio.Queue[DisplayEvent] = asyncio.Queue()
        self.chats = TerminalChats(store, config.data_dir)
        self.session: SessionId | None = None
        self.services: Services | None = None
        """Those of the open session."""
        self.menu: dict[str, str] = {}
        """The commands of the open session, each with its description."""
        self._config = config
        self._store = store
        self._attendance = attendance
        self._inputs: deque[Typed | TerminalChat | None] = deque()
        self._wakeup = asyncio.Event()
        self._warned: set[str] = set()

    def type(self, text: str, *, aside: bool = False) -> None:
        if text.strip():
            self._enqueue(Typed(text, aside))

    def open(self, chat: TerminalChat) -> None:
        self._enqueue(chat)

    def show(self, event: DisplayEvent) -> None:
        self.events.put_nowait(event)

    async def run(self, chat: TerminalChat, screen: Screen) -> None:
        """The screen starts only once the first session is open, so that errors come plainly."""
        locked: _LockedChat | None = self._take(chat)
        showing: asyncio.Future[None] | None = None
        try:
            while locked:
                with locked.lock:
                    opened = await self._open(locked)
                    async with opened.open():
                        if not showing:
                            showing = asyncio.ensure_future(screen(self))
                            showing.add_done_callback(lambda _: self._enqueue(None))
                        locked = await self._serve(opened)
        finally:
            if showing and showing.cancel():
                await asyncio.wait([showing])
        if showing:
            showing.result()

    async def _open(self, locked: _LockedChat) -> OpenSession:
        chat, loaded = locked.chat, locked.loaded
        services = await services_for(self._config, self._store, self.chats, chat, loaded)
        self.services, self.session, self.menu = services, chat.session, loaded.menu
        self.show(Opened(loaded.creature.name, loaded.model, chat.launch.folder))
        for warning in loaded.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self.show(Notice(warning, "warning"))
        return OpenSession(services, self.chats, chat, self._attendance, self.show, self._wakeup)

    async def _serve(self, opened: OpenSession) -> _LockedChat | None:
        """Returns where to go next, if anywhere."""
        while True:
            self.session = opened.session
            await opened.show_until(lambda: bool(self._inputs))
            if (item := self._inputs.popleft()) is None:
                return None
            try:
                chat = await self._send(opened, item) if isinstance(item, Typed) else item
                if chat and chat.id != opened.chat.id:
                    return self._take(chat)
            except KTError as error:
                await opened.stay()
                self.show(Notice(f"We stay in this session: {error}", "error"))

    async def _send(self, opened: OpenSession, typed: Typed) -> TerminalChat | None:
        """Returns the chat to move to, after a command such as `/new`."""
        if (bound := await opened.send(typed)) == opened.session:
            return None
        return await self.chats.find(bound) if bound else new_chat(opened.chat.launch)

    def _take(self, chat: TerminalChat) -> _LockedChat:
        with ExitStack() as lock:
            lock.enter_context(self.chats.lock(chat))
            loaded = load(self._config, chat.launch, self._attendance.attended)
            # The session knows it by this name, even if its config comes to give another.
            launch = replace(chat.launch, name=loaded.creature.name)
            return _LockedChat(replace(chat, launch=launch), loaded, lock.pop_all())

    def _enqueue(self, item: Typed | TerminalChat | None) -> None:
        self._inputs.append(item)
        self._wakeup.set()
