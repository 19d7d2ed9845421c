"""Runs, as the serving gateway offers them: submit one, wait for it, stop it."""

import asyncio
from collections import Counter
from collections.abc import Callable
from datetime import tzinfo
from weakref import WeakValueDictionary

from kt_engine.session.events import TurnFinished, TurnSuspended
from kt_engine.store.database import Statement
from kt_engine.store.journal import Signal
from kt_engine.store.store import Store
from kt_gateway.core.runs.accept import RunReceipt, accept
from kt_gateway.core.runs.record import run_of
from kt_gateway.core.runs.request import RunRequest
from kt_gateway.core.runs.starter import RunStarter
from kt_gateway.db.runs import Run, RunTable

_POLL_SECONDS = 1.0


class Runs:
    """Takes requests for runs, and lets callers wait for a run or stop it."""

    def __init__(self, store: Store, limit: Callable[[str], int], zone: tzinfo | None) -> None:
        self.table = RunTable(store)
        self.starter = RunStarter(store, limit)
        self._store = store
        self.zone = zone
        self._endings: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._backlogs: Counter[str] = Counter()
        self._counted_at: dict[str, float] = {}
        self._counting = asyncio.Lock()

    async def submit(self, request: RunRequest, *rows: Statement) -> RunReceipt:
        """Returns once it is stored, with the rows. A guard among them may raise `GuardError`."""
        return await accept(self._store, request, *rows, zone=self.zone, queued=self.starter.queued)

    async def has_room(self, request: RunRequest, backlog: int) -> bool:
        """Whether fewer than so many of its pool wait to start, or of its texts to be posted.

        Between counts the figure only rises, so it errs on the safe side.
        """
        pool = request.pool
        async with self._counting:  # whoever comes during a count must not go by the old figure
            at, now = self._counted_at.get(pool), self._store.clock.now()
            if at is None or (self._backlogs[pool] >= backlog and now - at >= _POLL_SECONDS):
                targets = request.targets if request.text else ()
                unsent = [await self._store.outbox.waiting(target.address) for target in targets]
                queued = (await self.table.backlogs()).get(pool, 0)
                self._backlogs[pool], self._counted_at[pool] = max([queued, *unsent]), now
        if self._backlogs[pool] >= backlog:
            return False
        self._backlogs[pool] += 1
        return True

    async def result(self, id: str, seconds: float) -> Run | None:
        """The run when it is over, or as it stands after so long. None if there is none."""
        clock, ending = self._store.clock, self._endings.setdefault(id, asyncio.Event())
        deadline = clock.now() + seconds
        while (run := await self.table.get(id)) and not run.is_over:
            if (left := deadline - clock.now()) <= 0:
                break
            await clock.wait(ending, min(left, _POLL_SECONDS))  # another process may end it
            ending.clear()
        return run

    async def stop(self, id: str) -> None:
        await self.starter.stop(id)

    def follow(self, signal: Signal) -> None:
        """The engine's subscriber."""
        if isinstance(signal.event, TurnFinished):
            self.starter.session_freed()
        if isinstance(signal.event, TurnFinished | TurnSuspended) and (run := run_of(signal.turn)):
            self.starter.freed(run.pool)
            over = isinstance(signal.event, TurnFinished) and not signal.turn.handoff
            if over and (ending := self._endings.get(run.id)):
                ending.set()
