"""One session that is open in this terminal, and its calls that wait for the user."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase

from kt_adapters import Author, Incoming, MessageId, Place, ThreadId, UserId
from kt_engine.runtime.io_modules import run_io_modules
from kt_engine.session.history import History
from kt_engine.session.inputs import Stop
from kt_engine.session.parties import Audience, Principal, SessionId
from kt_engine.store.sessions import SUMMARISER, new_session_id
from kt_engine.store.store import Store
from kt_engine.store.waits import NotWaitingError, Verdict, WaitingCall
from kt_engine.util.background import in_background
from kt_gateway.chat.commands.registry import parse_command
from kt_gateway.chat.inbound.handler import InboundHandler
from kt_gateway.cli.terminal.account import LEFT_OUT, USER, place_in, user_name
from kt_gateway.cli.terminal.chats import TerminalChat, TerminalChats
from kt_gateway.cli.terminal.display import AssistantText, DisplayEvent, Notice, SessionState
from kt_gateway.cli.terminal.feed import Feed, recent_history
from kt_gateway.core.account import Account
from kt_gateway.core.approvals import ask_approval
from kt_gateway.core.leases import Lease
from kt_gateway.core.services import Services
from kt_gateway.db import cursors
from kt_gateway.db.conversations import Conversation
from kt_gateway.db.hosts import TERMINAL, TERMINAL_HOST
from kt_gateway.db.people import first_person_id

_NO_ONE = "no one is here to answer"
_SHORT_ANSWERS = {
    **dict.fromkeys(("y", "yes"), "/approve {}"),
    **dict.fromkeys(("a", "always"), "/approve {} always"),
    **dict.fromkeys(("n", "no"), "/deny {}"),
}
_POLL_SECONDS = 0.25  # an input can be dealt with, and cause no signal
_STOP_SECONDS = 3


@dataclass(frozen=True, slots=True)
class Attendance:
    attended: bool = True
    """Whether there is someone to ask."""
    allowed: Sequence[str] = ()
    """Patterns for the tools that they have allowed beforehand."""


class PendingQuestions:
    """Puts waiting calls to the user, or answers them where `Attendance` already decides."""

    def __init__(
        self,
        store: Store,
        accounts: Mapping[str, Account],
        attendance: Attendance,
        show: Callable[[DisplayEvent], None],
    ) -> None:
        self._store = store
        self._accounts = accounts
        self._attendance = attendance
        self._show = show
        self.current: WaitingCall | None = None
        """The call that the user is being asked about. It is only one, so that "y" is clear."""

    def in_full(self, text: str) -> str:
        """The command that a short answer stands for."""
        command = _SHORT_ANSWERS.get(text.strip().lower())
        wait = self.current
        return command.format(wait.ticket) if command and wait and wait.action else text

    async def review(self) -> None:
        waits = [w for w in await self._store.waits.open() if not await self._settled(w)]
        if self.current in waits:
            return
        self.current = next(iter(waits), None)
        if self.current and self.current.action:
            await self._request(self.current)

    async def _settled(self, wait: WaitingCall) -> bool:
        if wait.action and any(fnmatchcase(wait.action, p) for p in self._attendance.allowed):
            text: str = Verdict.ONCE
        elif self._attendance.attended:
            return False
        else:
            text = _NO_ONE
            if wait.action:
                hint = f"`--allow {wait.action}` lets it run"
                self._show(
                    Notice(f"{wait.action} needs approval, and was denied. {hint}.", "warning")
                )
        with suppress(NotWaitingError):
            sender = Principal("person", wait.principal)
            await self._store.waits.answer(wait, text, sender, failed=text == _NO_ONE)
        return True

    async def _request(self, wait: WaitingCall) -> None:
        turn = History(await self._store.log.recent(wait.session)).turn
        for waiting in turn.steps[-1].waiting.values() if turn else ():
            if turn and waiting.ticket == wait.ticket and waiting.proposal:
                posts = ask_approval(self._accounts, turn, wait.ticket, waiting.proposal)
                for _, request in posts or ():
                    without_commands = request.text.rpartition("\n\n")[0]
                    self._show(AssistantText(without_commands, "request"))


@dataclass(frozen=True, slots=True)
class Typed:
    text: str
    aside: bool = False
    """Whether it is for the latest side thread."""


class OpenSession:
    """Runs one session's engine, passes it what is typed, and reports its state to the screen."""

    def __init__(
        self,
        services: Services,
        chats: TerminalChats,
        chat: TerminalChat,
        attendance: Attendance,
        show: Callable[[DisplayEvent], None],
        wakeup: asyncio.Event,
    ) -> None:
        [self._creature] = services.engine.creatures.values()
        self.chat = chat
        self.session = chat.session
        self._services = services
        self._store = services.store
        self._chats = chats
        self._attended = attendance.attended
        self._show = show
        self._wakeup = wakeup
        self._conversation = Conversation(TERMINAL, Place(chat.id), None, self._creature.name)
        self._inbound = InboundHandler(
            services.accounts[TERMINAL], services, alive=lambda: None, lease=Lease(services.store)
        )
        self._feed = Feed(services.store, chat, show, wakeup)
        self._questions = PendingQuestions(services.store, services.accounts, attendance, show)
        self._side: ThreadId | None = None
        self._state: SessionState | None = None
        self._is_stale = True

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Takes up what the session has left to do, and on leaving stops what it is doing."""
        engine, creature = self._services.engine, self._creature
        async with AsyncExitStack() as stack:
            stack.enter_context(engine.subscribed(self._feed.follow))
            await stack.enter_async_context(engine.running(drain_seconds=0))
            if self.session:
                await self._take_up(self.session)
            async with AsyncExitStack() as own_modules:
                if self._attended and (creature.sources or creature.timers or creature.output):
                    io_modules = run_io_modules(
                        engine, creature, self.session or await self._begin()
                    )
                    await own_modules.enter_async_context(in_background(io_modules))
                yield
            await self._stop_work()

    async def send(self, typed: Typed) -> SessionId | None:
        """Returns the session that the conversation is then bound to."""
        self._state, self._is_stale = None, True  # screens prompt again when they are told it
        text, id = self._questions.in_full(typed.text), MessageId(secrets.token_hex(8))
        command = parse_command(self._message(id, text), [self._creature])
        name, wait = command.name if command else "", self._questions.current
        if name in LEFT_OUT:
            self._show(Notice(f"/{name} is for chats on the gateway.", "warning"))
            return self.session
        thread = self._side if typed.aside or name == "merge" else None
        if wait and not wait.action and not (command or typed.aside):  # it answers the question
            thread = place.thread if (place := place_in(self.chat, wait.address)) else None
        if typed.aside and not thread and not command:
            text, name = f"/btw {text}", "btw"
        await self._inbound.receive(self._message(id, text, thread))
        opened = Place(self.chat.id, ThreadId(id))
        if name == "btw" and await self._services.side_threads.in_thread(TERMINAL, opened):
            self._side = opened.thread
        bound = await self._chats.bound(self._conversation)
        if not self.session and name != "resume":
            self.session = bound
        return bound

    async def show_until(self, has_more: Callable[[], bool]) -> None:
        """Show what happens, until the user has typed more."""
        while True:
            self._wakeup.clear()
            self._is_stale |= await self._feed.catch_up()
            if self._is_stale:
                self._is_stale = not await self._settle(has_more)
            if has_more():
                return
            idle = self._state and self._state.activity != "working" and not self._is_stale
            try:
                await asyncio.wait_for(self._wakeup.wait(), None if idle else _POLL_SECONDS)
            except TimeoutError:
                self._is_stale = True

    async def stay(self) -> None:
        """Undo a command's move to another session."""
        bind = self._services.conversations.bind(self._conversation, self.session)
        await self._store.database.commit(bind)

    async def _settle(self, has_more: Callable[[], bool]) -> bool:
        """Say how things stand, unless they have moved on meanwhile."""
        busy = await self._store.sessions.unsettled(self.session)
        if not await self._feed.deliver_rest():
            return False
        await self._questions.review()
        state = SessionState("working" if busy else "idle", self.session)
        if wait := self._questions.current:
            action = wait.action or ""
            state = SessionState(
                "approval" if action else "question", self.session, action, wait.grantable
            )
        if self._feed.is_behind or has_more():
            return False
        if state != self._state:
            self._show(state)
        self._state = state
        return True

    async def _take_up(self, session: SessionId) -> None:
        await self.stay()
        if self._attended:
            team = {member.name for member in self._creature.team}
            children = await self._store.listing.children(session, None)
            members = [c.id for c in children if c.creature in team and c.fork_position is None]
            for event in (history := await recent_history(self._store, [session, *members])):
                self._show(event)
            await self._feed.deliver_rest(shown=history)
        for busy in await self._store.sessions.unsettled(session):
            self._services.engine.runner.wake(busy.id)

    async def _begin(self) -> SessionId:
        """A creature's own triggers do not wait for a first message."""
        session, name = new_session_id(), self._creature.name
        person, conversations = first_person_id(TERMINAL, USER), self._services.conversations
        await self._store.database.commit(
            self._store.sessions.create(session, name, TERMINAL_HOST, Audience("person", person)),
            conversations.record_origin(self._conversation, session, person, name),
            conversations.bind(self._conversation, session),
            cursors.advance(TERMINAL, self.chat.cursor),
        )
        self.session = session
        return session

    async def _stop_work(self) -> None:
        """Stop running turns, or the next `resume` would take them for crashed and go on."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                told: set[SessionId] = set()
                while busy := await self._stoppable():
                    for session in busy - told:
                        await self._services.engine.send(session, Stop())
                    told |= busy
                    await asyncio.sleep(0.02)
        await self._feed.catch_up()
        await self._feed.deliver_rest()

    async def _stoppable(self) -> set[SessionId]:
        busy = await self._store.sessions.unsettled(self.session)
        return {session.id for session in busy if not session.creature.endswith(SUMMARISER)}

    def _message(self, id: MessageId, text: str, thread: ThreadId | None = None) -> Incoming:
        place, author = Place(self.chat.id, thread), Author(USER, user_name())
        return Incoming(id, UserId(""), place, author, text, private=True, cursor=self.chat.cursor)
