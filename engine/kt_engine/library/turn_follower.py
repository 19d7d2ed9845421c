"""Follows one turn for the Python caller who asked for it."""

import asyncio
import secrets
from dataclasses import replace

from kt_engine.library.results import Activity, StreamEvent, TurnResult
from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import (
    ModelAnswered,
    Outcome,
    ToolFinished,
    ToolStarted,
    TurnFinished,
    TurnStarted,
)
from kt_engine.session.parties import SessionId
from kt_engine.session.replay import ToolUse
from kt_engine.store.journal import Signal


class TurnFollower:
    def __init__(self, session: SessionId, timeout: float | None) -> None:
        self.ref = secrets.token_hex(8)
        self.end: TurnFinished | None = None
        self._now = asyncio.get_running_loop().time
        self._began = self._now()
        self._timeout = timeout
        self._timed_out = False
        self._session = session
        self._ended: dict[SessionId, asyncio.Event] = {}
        """For the session, and for each child that has begun work on this turn."""
        self._events: asyncio.Queue[StreamEvent | None] = asyncio.Queue()
        self._so_far = TurnResult("ok")

    def notice(self, signal: Signal) -> None:
        turn = signal.turn
        # A stop logs the messages that were queued as part of the turn that it ends.
        if self.ref not in (turn.ref, *(message.ref for message in turn.heard)):
            return
        if turn.handoff:
            self._track(signal)
            if isinstance(event := signal.event, ModelAnswered):
                self._so_far = replace(self._so_far, usage=self._so_far.usage + event.usage)
        elif signal.session == self._session and not self.end:
            self._track(signal)
            self._follow(signal)

    def _track(self, signal: Signal) -> None:
        if isinstance(signal.event, TurnStarted):
            self._ended[signal.session] = asyncio.Event()
        elif isinstance(signal.event, TurnFinished) and signal.session in self._ended:
            self._ended[signal.session].set()

    def _follow(self, signal: Signal) -> None:
        so_far = self._so_far
        match event := signal.event:
            case TextChunk() | Restart():
                self._events.put_nowait(event)
            case ModelAnswered(withheld=True):
                self._so_far = replace(so_far, usage=so_far.usage + event.usage)
            case ModelAnswered(message=message):
                text = f"{so_far.text}\n\n{message.text}".strip()
                usage = so_far.usage + event.usage
                self._so_far = replace(so_far, text=text, answer=message.text, usage=usage)
            case ToolStarted():
                self._note(Activity("tool_start", event.name))
            case ToolFinished():
                use = ToolUse.of(event, signal.turn.calls)
                self._so_far = replace(so_far, tool_calls=(*so_far.tool_calls, use))
                ok = event.outcome is Outcome.OK
                self._note(Activity("tool_done" if ok else "tool_error", event.name))
            case TurnFinished():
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
        """After a stop: see a running turn cancelled. One that is still queued will never run."""
        for session, ended in list(self._ended.items()):
            if children or session == self._session:
                await ended.wait()

    def result(self) -> TurnResult:
        result = replace(self._so_far, duration_s=self._now() - self._began)
        match self.end:
            case TurnFinished(status="done"):
                return result
            case TurnFinished(status="failed", error=error):
                return replace(result, status="error", error=error)
        if self._timed_out:
            return replace(result, status="timeout", error=f"no answer in {self._timeout} s")
        return replace(result, status="interrupted")
