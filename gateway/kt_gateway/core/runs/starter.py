"""Hands queued runs to their sessions, so many of a pool at a time, and ends the overdue.

A queued run is a row and nothing else, so a flood costs no memory and delays no one but itself.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from kt_engine.errors import StoreError
from kt_engine.session.inputs import Stop
from kt_engine.session.outputs import Output
from kt_engine.store.database import GuardError
from kt_engine.store.store import Store
from kt_gateway.core.notices import literal
from kt_gateway.db.runs import QueuedRun, RunTable

log = logging.getLogger(__name__)

_TIMED_OUT = "It ran out of time."
_LOOK_AGAIN_SECONDS = 60  # for a slot that was freed by deleting a session


class RunStarter:
    """Moves queued runs into their sessions' inboxes, and stops those that are overdue."""

    def __init__(self, store: Store, limit: Callable[[str], int]) -> None:
        self._store = store
        self._table = RunTable(store)
        self._limit = limit
        self._wakeup = asyncio.Event()
        self._to_fill: set[str] = set()
        self._full: set[str] = set()
        self._blocked: set[str] = set()
        """The pools that have room, but whose queued runs all wait for busy sessions."""
        self._survey_at = 0.0
        self._has_begun = False

    def queued(self, pool: str) -> None:
        if pool not in self._full:
            self.freed(pool)

    def freed(self, pool: str) -> None:
        self._full.discard(pool)
        self._to_fill.add(pool)
        self._wakeup.set()

    def session_freed(self) -> None:
        while self._blocked:
            self.freed(self._blocked.pop())

    def recover(self) -> None:
        self._survey_at = 0
        self._wakeup.set()

    async def run(self) -> None:
        while True:
            self._wakeup.clear()
            try:
                pause = await self._round()
            except StoreError as error:
                log.error("%s", error)
                pause, self._survey_at = 5, 0
            await self._store.clock.wait(self._wakeup, pause)

    async def stop(self, id: str, fault: str = "") -> None:
        """Stops a run. With a `fault` it counts as failed, and its chat is told."""
        table, database = self._table, self._store.database
        await database.commit(table.withdraw(id))
        if not (run := await table.get(id)) or not run.session:
            return
        inbox, notices = self._store.inbox, []
        # A run's own turn says that it was stopped, but its job or its team does not.
        if fault and (address := await table.address_of(id)):
            told = Output(f"{literal(run.source)}: {fault}")
            notices.append(self._store.outbox.post_unless_mid_turn(address, told, run.session))
        with suppress(GuardError):  # it is over
            await database.commit(
                table.call_off(id),
                table.fault(id, fault),
                table.finish(id, stopped=True),
                inbox.put(run.session, Stop(run.source, notice=fault)),
                *notices,
                inbox.stop_family(run.session, Stop(run.source, notice="")),
            )
            self.recover()  # its slot is free

    async def _round(self) -> float:
        """Returns how long nothing need be done, unless it is woken."""
        now = self._store.clock.now
        if not self._has_begun:
            await self._store.database.commit(self._table.excuse_outage())
            self._has_begun = True
        if not 0 < self._survey_at - now() <= _LOOK_AGAIN_SECONDS:  # the clock may go back too
            self._survey_at = now() + _LOOK_AGAIN_SECONDS
            self._to_fill |= set(await self._table.backlogs())
        pools, self._to_fill = self._to_fill, set()
        await asyncio.gather(*map(self._fill, pools))
        for deadline, run in await self._table.deadlines():
            if deadline > now():
                return min(deadline, self._survey_at) - now()
            await self.stop(run, _TIMED_OUT)
            self._wakeup.set()
        return self._survey_at - now()

    async def _fill(self, pool: str) -> None:
        self._full.add(pool)  # before looking, so that a slot freed meanwhile is not missed
        if (free := self._limit(pool) - await self._table.running(pool)) <= 0:
            return
        self._full.discard(pool)
        self._blocked.add(pool)  # also before looking, so that a freed session is not missed
        if runs := await self._table.next_up(pool, free):
            await asyncio.gather(*(self._start(run, pool) for run in runs))
            self.freed(pool)  # those behind a run of their own session were passed over
        elif not await self._table.has_queued(pool):
            self._blocked.discard(pool)

    async def _start(self, run: QueuedRun, pool: str) -> None:
        with suppress(GuardError):  # it was withdrawn, or another process was first
            task = self._store.inbox.put(run.session, run.task)
            await self._store.database.commit(self._table.start(run.id, self._limit(pool)), task)
