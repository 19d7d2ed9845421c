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
from kt_gateway.cli.terminal.account import services_for
from kt_gateway.cli.terminal.asking import Attendance
from kt_gateway.cli.terminal.chats import Chat, Chats, Launch
from kt_gateway.cli.terminal.display import Opened, Remark, Sight
from kt_gateway.cli.terminal.loading import Loaded, load
from kt_gateway.cli.terminal.open_session import Sitting, Typed
from kt_gateway.config.load import Config

Screen = Callable[["Desk"], Awaitable[None]]
"""Shows the desk's sights, and returns when the user leaves."""


def new_chat(launch: Launch) -> Chat:
    return Chat(ChatId(secrets.token_hex(8)), launch)


@dataclass(frozen=True, slots=True)
class _Seat:
    """All that can go wrong in moving to a chat, done before the last one is given up."""

    chat: Chat
    loaded: Loaded
    lock: ExitStack


class Desk:
    def __init__(self, config: Config, store: Store, attendance: Attendance) -> None:
        self.sights: asyncio.Queue[Sight] = asyncio.Queue()
        self.chats = Chats(store, config.data_dir)
        self.session: SessionId | None = None
        self._config = config
        self._store = store
        self._attendance = attendance
        self._orders: deque[Typed | Chat | None] = deque()
        self._bell = asyncio.Event()
        self._warned: set[str] = set()

    def type(self, text: str, *, aside: bool = False) -> None:
        if text.strip():
            self._order(Typed(text, aside))

    def open(self, chat: Chat) -> None:
        self._order(chat)

    def show(self, sight: Sight) -> None:
        self.sights.put_nowait(sight)

    async def run(self, chat: Chat, screen: Screen) -> None:
        """The screen starts only once the first session is open, so that errors come plainly."""
        seat: _Seat | None = self._take(chat)
        showing: asyncio.Future[None] | None = None
        try:
            while seat:
                with seat.lock:
                    sitting = await self._sit(seat)
                    async with sitting.open():
                        if not showing:
                            showing = asyncio.ensure_future(screen(self))
                            showing.add_done_callback(lambda _: self._order(None))
                        seat = await self._serve(sitting)
        finally:
            if showing and showing.cancel():
                await asyncio.wait([showing])
        if showing:
            showing.result()

    async def _sit(self, seat: _Seat) -> Sitting:
        chat, loaded = seat.chat, seat.loaded
        self.show(Opened(loaded.creature.name, loaded.model, chat.launch.folder))
        for warning in loaded.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self.show(Remark(warning, "warning"))
        services = await services_for(self._config, self._store, self.chats, chat, loaded)
        return Sitting(services, self.chats, chat, self._attendance, self.show, self._bell)

    async def _serve(self, sitting: Sitting) -> _Seat | None:
        """Returns where to go next, if anywhere."""
        while True:
            self.session = sitting.session
            await sitting.attend(lambda: bool(self._orders))
            if (order := self._orders.popleft()) is None:
                return None
            try:
                chat = await self._hear(sitting, order) if isinstance(order, Typed) else order
                if chat and chat.id != sitting.chat.id:
                    return self._take(chat)
            except KTError as error:
                await sitting.stay()
                self.show(Remark(f"We stay in this session: {error}", "error"))

    async def _hear(self, sitting: Sitting, typed: Typed) -> Chat | None:
        """Returns the chat to move to, after a command such as `/new`."""
        if (bound := await sitting.hear(typed)) == sitting.session:
            return None
        return await self.chats.find(bound) if bound else new_chat(sitting.chat.launch)

    def _take(self, chat: Chat) -> _Seat:
        with ExitStack() as lock:
            lock.enter_context(self.chats.hold(chat))
            loaded = load(self._config, chat.launch, self._attendance.attended)
            # The session knows it by this name, even if its config comes to give another.
            launch = replace(chat.launch, name=loaded.creature.name)
            return _Seat(replace(chat, launch=launch), loaded, lock.pop_all())

    def _order(self, order: Typed | Chat | None) -> None:
        self._orders.append(order)
        self._bell.set()
