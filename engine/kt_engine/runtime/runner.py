"""The Runner seam, which decides only where and when a session runs."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Protocol

from kt_engine.errors import SessionError, StoreError
from kt_engine.session.parties import SessionId
from kt_engine.util.clock import Clock

log = logging.getLogger(__name__)

Work = Callable[[SessionId, asyncio.Event], Awaitable[float | None]]
"""Runs one turn, and returns when the next is due. The event is set by each wake meanwhile."""

_RETRY_SECONDS = 5


class Runner(Protocol):
    def start(self) -> None:
        """The creatures are ready, so turns may begin."""

    def wake(self, session: SessionId, at: float | None = None) -> None:
        """Have the session's work done, now or at a time. Safe to repeat."""

    async def drain(self, seconds: float) -> None:
        """Start nothing more, give running turns this long, and cut off the rest."""


class LocalRunner:
    """A task for each session that has work now, and nothing for any other."""

    def __init__(self, work: Work, clock: Clock, max_turns: int) -> None:
        self._work = work
        self._clock = clock
        self._slots = asyncio.Semaphore(max_turns)
        self._tasks: dict[SessionId, asyncio.Task[None]] = {}
        self._wakeups: dict[SessionId, asyncio.Event] = {}
        self._woken: set[SessionId] = set()
        self._alarms: dict[SessionId, float] = {}
        self._next_alarm = 0.0
        self._sooner = asyncio.Event()
        self._timer: asyncio.Task[None] | None = None
        self._started = asyncio.Event()
        self._draining = False

    def start(self) -> None:
        self._started.set()

    def wake(self, session: SessionId, at: float | None = None) -> None:
        if at is not None and at > self._clock.now():
            self._set_alarm(session, at)
        elif session in self._tasks:
            self._woken.add(session)
            self._wakeups[session].set()
        elif not self._draining:
            self._wakeups[session] = asyncio.Event()
            self._tasks[session] = asyncio.create_task(self._run(session))

    async def drain(self, seconds: float) -> None:
        self._draining = True
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=seconds)
        left = [*self._tasks.values(), *filter(None, [self._timer])]
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)

    async def _run(self, session: SessionId) -> None:
        due = None
        try:
            await self._started.wait()
            async with self._slots:  # taken for one turn at a time, so sessions go in rotation
                self._woken.discard(session)
                self._alarms.pop(session, None)
                self._wakeups[session].clear()
                if not self._draining:
                    due = await self._work(session, self._wakeups[session])
        except SessionError as error:
            log.info("Left a session: %s", error)
        except Exception as error:
            text = "Session %s will be tried again in %d s: %s"
            is_a_bug = not isinstance(error, StoreError)
            log.error(text, session, _RETRY_SECONDS, error, exc_info=is_a_bug)
            due = self._clock.now() + _RETRY_SECONDS
        finally:
            del self._tasks[session], self._wakeups[session]
        if session in self._woken:
            self.wake(session)
        elif due is not None:
            self.wake(session, due)

    def _set_alarm(self, session: SessionId, at: float) -> None:
        """A session needs only its earliest, since each of its turns says when the next is due."""
        if self._draining:
            return
        self._alarms[session] = min(at, self._alarms.get(session, at))
        if self._timer is None or self._timer.done():
            self._timer = asyncio.create_task(self._fire_alarms())
        elif at < self._next_alarm:
            self._sooner.set()

    async def _fire_alarms(self) -> None:
        while self._alarms:
            self._sooner.clear()
            self._next_alarm, now = min(self._alarms.values()), self._clock.now()
            if self._next_alarm > now:
                await self._clock.wait(self._sooner, self._next_alarm - now)
                continue
            for session in [session for session, at in self._alarms.items() if at <= now]:
                del self._alarms[session]
                self.wake(session)
