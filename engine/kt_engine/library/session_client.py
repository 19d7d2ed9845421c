"""A Python caller's side of one session, on an engine that someone else runs."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

from kt_engine.errors import (
    AgentNotRunningError,
    ConflictError,
    InvalidRequestError,
    NotFoundError,
    TurnError,
    TurnTimeoutError,
)
from kt_engine.library.results import Activity, StreamEvent, TurnEnded, TurnResult
from kt_engine.library.typed_output import OutputError, ask_for
from kt_engine.models.messages import Image, ModelMessage
from kt_engine.models.model import Restart, TextChunk
from kt_engine.runtime.engine import Engine
from kt_engine.session import events
from kt_engine.session.history import History, in_effect
from kt_engine.session.inputs import Message, Rewind, Stop
from kt_engine.session.parties import Address, Principal, PrincipalId, SessionId
from kt_engine.session.replay import ToolUse
from kt_engine.session.turn import Turn
from kt_engine.store.journal import Signal
from kt_engine.store.store import Store

T = TypeVar("T")

CALLER = Principal("caller", PrincipalId("python"))


class _Options(TypedDict, total=False):
    images: Sequence[Image]
    timeout: float | None
    source: str
    output_retries: int


class SessionClient:
    """Runs turns of one session. It keeps no state between calls, so several may share one."""

    def __init__(
        self,
        engine: Engine | None,
        session: SessionId,
        caller: Principal = CALLER,
        address: Address | None = None,
    ) -> None:
        """With an `address`, what the turns say goes to the outbox as well."""
        self._engine = engine
        self._session = session
        self.caller = caller
        self._address = address
        self._waiters: set[Callable[[], None]] = set()

    @property
    def is_running(self) -> bool:
        return self._engine is not None

    @overload
    async def run(
        self, content: str, *, raise_on_error: bool = True, **options: Unpack[_Options]
    ) -> TurnResult: ...
    @overload
    async def run(
        self,
        content: str,
        *,
        output_type: type[T],
        raise_on_error: Literal[True] = True,
        **options: Unpack[_Options],
    ) -> TurnResult[T]: ...
    @overload
    async def run(
        self,
        content: str,
        *,
        output_type: type[T],
        raise_on_error: bool,
        **options: Unpack[_Options],
    ) -> TurnResult[T | None]: ...
    async def run(
        self,
        content: str,
        *,
        images: Sequence[Image] = (),
        timeout: float | None = None,
        source: str = "",
        output_type: type[Any] | None = None,
        output_retries: int = 2,
        raise_on_error: bool = True,
    ) -> TurnResult[Any]:
        """Take one turn. Calls that overlap queue up, and each gets its own answer.

        An answer that does not fit `output_type` is sent back, at most `output_retries` times.
        """
        message = self._message(content, images, source)
        if output_type is None:
            result = await self._turn(message, timeout)
            return _checked(result) if raise_on_error else result
        try:
            typed = await ask_for(output_type, self._turn, message, timeout, output_retries)
        except OutputError as error:
            if raise_on_error:
                raise
            return error.result
        if raise_on_error and typed.status == "interrupted":
            raise TurnError("the turn was interrupted, so there is no output")
        return _checked(typed) if raise_on_error else typed

    async def run_stream(
        self,
        content: str,
        *,
        images: Sequence[Image] = (),
        timeout: float | None = None,
        source: str = "",
    ) -> AsyncGenerator[StreamEvent, None]:
        """Take one turn as it happens. `TurnEnded` comes last; leaving before it stops the turn."""
        async with aclosing(self._follow(self._message(content, images, source), timeout)) as turn:
            async for event in turn:
                yield event

    async def inject_input(
        self, content: str, *, images: Sequence[Image] = (), source: str = ""
    ) -> None:
        """Say something and wait for no answer. It joins the caller's running turn, if any."""
        await self._running().send(self._session, self._message(content, images, source))

    async def interrupt(self) -> None:
        """Stop the running turn, all that are queued, background jobs and any summary."""
        engine = self._running()
        await self._stop_turns()
        for summariser in await engine.store.sessions.summarisers(self._session):
            await engine.send(summariser.id, Stop(notice=""))

    async def history(self) -> list[ModelMessage]:
        """The conversation as the model is shown it."""
        return History(await self._running().store.log.read(self._session)).messages

    async def rewind_to(self, index: int) -> None:
        """Forget the user's message at this place in the history, and all that came after it."""
        await self._take_back(index)

    async def regenerate_last_response(self, *, timeout: float | None = None) -> TurnResult:
        """Forget the last turn, and take it again."""
        return _checked(await self._turn(await self._take_back(None), timeout))

    async def edit_and_rerun(
        self, index: int, content: str, *, timeout: float | None = None
    ) -> TurnResult:
        """Rewind to a user's message, and send it again with another text."""
        _require_content(content, ())
        message = replace(await self._take_back(index), text=content)
        return _checked(await self._turn(message, timeout))

    async def leave(self) -> None:
        """Called before the engine stops. It interrupts the calls under way, and refuses more."""
        try:
            if self._engine:
                await self._stop_turns()  # a summary goes on at the next start
        finally:
            self.detach()

    def detach(self) -> None:
        """End the calls under way and refuse more, but leave the session's work to be resumed."""
        self._engine = None
        for give_up in self._waiters:
            give_up()

    def _running(self) -> Engine:
        if self._engine is None:
            raise AgentNotRunningError("start the agent first: `async with agent:` does so")
        return self._engine

    def _message(self, content: str, images: Sequence[Image], source: str) -> Message:
        _require_content(content, images)
        sender = replace(self.caller, name=source) if source else self.caller
        return Message(content, sender, self._address, images=tuple(images))

    async def _turn(self, message: Message, timeout: float | None) -> TurnResult:
        async with aclosing(self._follow(message, timeout)) as stream:
            [result] = [event.result async for event in stream if isinstance(event, TurnEnded)]
        return result

    async def _follow(
        self, message: Message, timeout: float | None
    ) -> AsyncGenerator[StreamEvent, None]:
        engine, follower = self._running(), TurnFollower(self._session, timeout)
        with engine.subscribed(follower.notice), self._until_leaving(follower.abandon):
            try:
                await engine.send(self._session, replace(message, ref=follower.ref, steers=False))
                while event := await follower.next_event():
                    yield event
            finally:
                if follower.end is None and self._engine is engine:
                    stop = Stop(ref=follower.ref, notice="")
                    await engine.send(self._session, stop)
                    await follower.wound_up(
                        children=False
                    )  # from here on, it starts no more of them
                    await self._stop_children(stop)
                    await follower.wound_up(children=True)
        yield TurnEnded(follower.result())

    async def _stop_turns(self) -> None:
        await self._running().send(self._session, Stop(notice=""))
        await self._stop_children(Stop(notice=""))

    async def _stop_children(self, stop: Stop) -> None:
        if engine := self._engine:
            for child in await engine.store.sessions.busy_children(self._session):
                await engine.send(child.id, stop)

    @contextmanager
    def _until_leaving(self, give_up: Callable[[], None]) -> Iterator[None]:
        self._waiters.add(give_up)
        try:
            yield
        finally:
            self._waiters.discard(give_up)

    async def _take_back(self, index: int | None) -> Message:
        """Returns what the forgotten turn was asked, as this caller's own message."""
        turn = await turn_to_take_back(self._running().store, self._session, index)
        engine, done = self._running(), asyncio.Event()

        def notice(signal: Signal) -> None:
            if signal.session == self._session and isinstance(signal.event, events.Rewound):
                done.set()

        with engine.subscribed(notice), self._until_leaving(done.set):
            await engine.send(self._session, Rewind(turn.position))
            await done.wait()
        text = "\n\n".join(message.text for message in turn.heard)
        images = [image for message in turn.heard for image in message.images]
        return self._message(text, images, turn.principal.name)


def _require_content(content: str, images: Sequence[Image]) -> None:
    if not content and not images:
        raise InvalidRequestError("there is nothing to answer: give some text or an image")


def _checked(result: TurnResult[T]) -> TurnResult[T]:
    if result.status == "timeout":
        raise TurnTimeoutError(result.error)
    if result.status == "error":
        raise TurnError(result.error)
    return result


async def turn_to_take_back(store: Store, session: SessionId, index: int | None) -> Turn:
    """Returns the turn that the message at `index` opened, or with no index the last turn."""
    queued = any(isinstance(p.input, Message) for p in await store.inbox.pending(session))
    history, turns = _read(await store.log.read(session))
    if queued or history.turn:
        raise ConflictError("a turn is running or queued. Wait for it, or `interrupt` it first")
    if not turns:
        raise NotFoundError("there is no turn to take back")
    if index is None:
        index = max(turns)
    if not (turn := turns.get(index if index >= 0 else index + len(history.messages))):
        raise NotFoundError(f"message {index} opens no turn. These do: {sorted(turns)}")
    return turn


def _read(entries: Iterable[events.LogEntry]) -> tuple[History, dict[int, Turn]]:
    """The history, and its turns by the place of their first message."""
    history = History()
    # Messages are told apart by identity, since a summary of older ones moves them.
    openers: dict[int, tuple[ModelMessage, Turn]] = {}
    for entry in in_effect(entries):
        history.apply(entry.position, entry.event)
        match entry.event:
            case events.Forked():
                openers.clear()  # those are its parent's
            case events.MessageHeard(message=heard) if heard.text or heard.images:
                if history.turn and len(history.turn.heard) == 1:
                    openers[id(history.messages[-1])] = history.messages[-1], history.turn
    places = enumerate(map(id, history.messages))
    return history, {place: openers[key][1] for place, key in places if key in openers}


class TurnFollower:
    """Collects the events and the result of one turn, for the caller who asked for it."""

    def __init__(self, session: SessionId, timeout: float | None) -> None:
        self.ref = secrets.token_hex(8)
        self.end: events.TurnFinished | None = None
        self._now = asyncio.get_running_loop().time
        self._began = self._now()
        self._timeout = timeout
        self._timed_out = False
        self._session = session
        self._ended: dict[SessionId, asyncio.Event] = {}
        """Holds an event for the session, and for each child that has begun work on this turn."""
        self._events: asyncio.Queue[StreamEvent | None] = asyncio.Queue()
        self._so_far = TurnResult("ok")

    def notice(self, signal: Signal) -> None:
        turn = signal.turn
        # A stop logs the messages that were queued as part of the turn that it ends.
        if self.ref not in (turn.ref, *(message.ref for message in turn.heard)):
            return
        if turn.handoff:
            self._track(signal)
            if isinstance(event := signal.event, events.ModelAnswered):
                self._so_far = replace(self._so_far, usage=self._so_far.usage + event.usage)
        elif signal.session == self._session and not self.end:
            self._track(signal)
            self._follow(signal)

    def _track(self, signal: Signal) -> None:
        if isinstance(signal.event, events.TurnStarted):
            self._ended[signal.session] = asyncio.Event()
        elif isinstance(signal.event, events.TurnFinished) and signal.session in self._ended:
            self._ended[signal.session].set()

    def _follow(self, signal: Signal) -> None:
        so_far = self._so_far
        match event := signal.event:
            case TextChunk() | Restart() if not signal.turn.muted:
                self._events.put_nowait(event)
            case events.ModelAnswered(withheld=True):
                self._so_far = replace(so_far, usage=so_far.usage + event.usage)
            case events.ModelAnswered(message=message):
                text = f"{so_far.text}\n\n{event.text}".strip()
                usage = so_far.usage + event.usage
                self._so_far = replace(so_far, text=text, answer=message.text, usage=usage)
            case events.ToolStarted():
                self._note(Activity("tool_start", event.name))
            case events.ToolFinished():
                use = ToolUse.of(event, signal.turn.calls)
                self._so_far = replace(so_far, tool_calls=(*so_far.tool_calls, use))
                ok = event.outcome is events.Outcome.OK
                self._note(Activity("tool_done" if ok else "tool_error", event.name))
            case events.TurnFinished():
                self.end = event
                self._events.put_nowait(None)

    def _note(self, activity: Activity) -> None:
        self._so_far = replace(self._so_far, activities=(*self._so_far.activities, activity))
        self._events.put_nowait(activity)

    def abandon(self) -> None:
        """Wait for nothing more."""
        self._events.put_nowait(None)
        for ended in self._ended.values():
            ended.set()

    async def next_event(self) -> StreamEvent | None:
        """None once the turn is over, or the time is up."""
        deadline = None if self._timeout is None else self._began + self._timeout
        try:
            async with asyncio.timeout_at(deadline):
                return await self._events.get()
        except TimeoutError:
            self._timed_out = True
            return None

    async def wound_up(self, *, children: bool) -> None:
        """Waits until the stopped turns have ended. One that is still queued will never run."""
        for session, ended in list(self._ended.items()):
            if children or session == self._session:
                await ended.wait()

    def result(self) -> TurnResult:
        result = replace(self._so_far, duration_s=self._now() - self._began)
        match self.end:
            case events.TurnFinished(status="done"):
                return result
            case events.TurnFinished(status="failed", error=error):
                return replace(result, status="error", error=error)
        if self._timed_out:
            return replace(result, status="timeout", error=f"no answer in {self._timeout} s")
        return replace(result, status="interrupted")
