"""Turns due schedules into runs. The table is the truth, and none of it is held in memory."""

import asyncio
import logging
import math
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any

from kt_engine.config.timing import Every, Once, Timing, next_due
from kt_engine.errors import StoreError
from kt_engine.session.events import TurnFinished
from kt_engine.session.outputs import Output
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.journal import Signal
from kt_gateway.config.load import Config
from kt_gateway.core.notices import literal
from kt_gateway.core.runs.pools import SCHEDULES
from kt_gateway.core.runs.runs import new_run_id
from kt_gateway.core.services import Services
from kt_gateway.db.health import health_changed
from kt_gateway.db.schedules import Schedule, ScheduleTable, source_of
from kt_gateway.schedules.configured import CannotRunError, Declarations, RequestBuilder

log = logging.getLogger(__name__)

_BACKSTOP_SECONDS = 30  # an alarm knows nothing of a machine that slept, or a clock that was set
_RETRY_SECONDS = 5
_LATE_SECONDS = 60
_AT_ONCE = 50
_OVERLAP = "The run before had not ended."
_MOST_COUNTED = 1000


@dataclass(frozen=True, slots=True)
class Overdue:
    to_run: float | None
    missed: str
    """For the run history, or empty if none was."""


class Alarm:
    """Sets an event at a given time, through APScheduler."""

    def __init__(self, wakeup: asyncio.Event) -> None:
        self._wakeup = wakeup
        self._scheduler: Any = None

    def ring_in(self, seconds: float) -> None:
        """This takes the place of whatever it was set for."""
        if not self._scheduler:
            from apscheduler.schedulers.asyncio import (  # type: ignore[import-untyped]
                AsyncIOScheduler,
            )

            self._scheduler = AsyncIOScheduler(timezone=UTC)
            self._scheduler.start()
        self._scheduler.add_job(
            self._ring,
            "date",
            run_date=datetime.now(UTC) + timedelta(seconds=seconds),
            id="alarm",
            replace_existing=True,
            misfire_grace_time=None,  # by default, it drops a job that is a second late
            max_instances=2,  # it may be set again before it has noted the last ring
        )

    def close(self) -> None:
        if self._scheduler:
            self._scheduler.shutdown(wait=False)

    async def _ring(self) -> None:
        self._wakeup.set()


async def run_scheduler(services: Services) -> None:
    scheduler, clock = Scheduler(services), services.store.clock
    wakeup = ScheduleTable(services.store).changed

    def notice_failure(signal: Signal) -> None:
        ended = signal.event if signal.turn.principal.kind == "schedule" else None
        if isinstance(ended, TurnFinished) and ended.status != "done":
            wakeup.set()

    with closing(Alarm(wakeup)) as alarm, services.engine.subscribed(notice_failure):
        while True:
            wakeup.clear()
            try:
                nearest = await scheduler.round()
            except Exception as error:
                is_a_bug = not isinstance(error, StoreError)
                log.error("Schedules must wait: %s", error, exc_info=is_a_bug)
                await clock.sleep(_RETRY_SECONDS)
                continue
            if nearest is None or nearest > clock.now():
                if nearest:
                    alarm.ring_in(nearest - clock.now())
                await clock.wait(wakeup, _BACKSTOP_SECONDS)


class Scheduler:
    """Submits a run for each schedule that is due, and pauses those that keep failing."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._store = services.store
        self._table = ScheduleTable(services.store)
        self._config: Config | None = None
        self._last_round = math.inf

    async def round(self) -> float | None:
        """Deals with some of what is due, and returns when the next is."""
        if (config := self._services.config) is not self._config:
            self._limits = config.settings.scheduling
            self._declarations = Declarations(config, self._services.engine.creatures)
            self._requests = RequestBuilder(config, self._store, self._declarations)
            await self._declarations.reconcile(self._store, starting=not self._config, serving=True)
            self._config = config
        for schedule in await self._table.failing(SCHEDULES, self._limits.pause_after):
            await self._pause_for_failing(schedule)
        due = await self._table.due(self._store.clock.now(), _AT_ONCE)
        await asyncio.gather(*map(self._attend, due))  # together, they share commits
        if (now := self._store.clock.now()) < self._last_round - _LATE_SECONDS:
            await self._follow_clock_back(now)  # At a start, it may have been set back meanwhile.
        self._last_round = now
        return await self._table.nearest_due()

    async def _follow_clock_back(self, now: float) -> None:
        """Due times that were worked out while the clock was ahead are worked out again."""
        last = ""
        while page := await self._table.page(last, _AT_ONCE):
            rows, last = [], page[-1].id
            for schedule in page:
                if isinstance(timing := schedule.timing, Every) and timing.since > now:
                    timing = replace(timing, since=now)
                if (due := next_due(timing, now)) and due < (schedule.next_at or 0):
                    rows.append(self._table.retime(schedule, timing, due))
            if rows:
                await self._store.database.commit(*rows)

    async def _attend(self, schedule: Schedule) -> None:
        try:
            with suppress(GuardError):  # it was changed meanwhile, or another process was first
                await self._fire(schedule)
        except CannotRunError as error:
            await self._hold(schedule, str(error), tell=error.may_tell)
        except StoreError:
            raise
        except Exception:
            log.exception("The schedule %s broke", schedule.id)
            await self._hold(schedule, "of a fault in the gateway", tell=True)

    async def _fire(self, schedule: Schedule) -> None:
        assert schedule.next_at is not None
        timing, now, database = schedule.timing, self._store.clock.now(), self._store.database
        declared = self._declarations.get(schedule.id, now)
        grace = declared.grace if declared else self._limits.grace
        found = overdue(timing, schedule.next_at, now, grace)
        rows = [self._table.advance(schedule, next_due(timing, now))]
        if found.missed:
            rows.append(self._missed(schedule, found.missed, schedule.next_at))
        if (due := found.to_run) is not None:
            is_one_off = isinstance(timing, Once)
            late = is_one_off and now - due > min(grace, _LATE_SECONDS)
            request = await self._requests.request(schedule, due, key=repr(due), late=late)
            idle = [] if is_one_off else [self._table.require_idle(schedule.id, superseding=True)]
            try:
                if (await self._services.runs.submit(request, *rows, *idle)).is_new:
                    return
            except GuardError as error:
                if error.statement not in idle:
                    raise
                rows.append(self._missed(schedule, _OVERLAP, due))
        await database.commit(*rows)

    async def _pause_for_failing(self, schedule: Schedule) -> None:
        times = self._limits.pause_after
        await self._pause(
            schedule, f"it failed {times} times in a row" if times > 1 else "it failed"
        )

    async def _hold(self, schedule: Schedule, why: str, *, tell: bool) -> None:
        missed = self._missed(schedule, f"Not run, because {why}.", schedule.next_at or 0)
        await self._pause(schedule, why, missed, tell=tell)

    async def _pause(
        self, schedule: Schedule, why: str, *rows: Statement, tell: bool = True
    ) -> None:
        """A schedule's maker is told here. The operator hears of it as one of the problems."""
        notice = Output(
            f"I have paused the schedule {literal(schedule.id)}, because {why}."
            f" To go on with it, send me {literal(f'!schedules resume {schedule.id}')}."
        )
        owners = self._requests.owners(schedule) if tell and schedule.has_maker else []
        notices = [self._store.outbox.post(owner, notice) for owner in owners]
        with suppress(GuardError):  # another process was first
            pause = self._table.pause(schedule.id, f"because {why}", guard=True)
            await self._store.database.commit(pause, *rows, *notices)
            log.warning("The schedule %s is paused, because %s", schedule.id, why)
            health_changed(self._store).set()

    def _missed(self, schedule: Schedule, why: str, due: float) -> Statement:
        table = self._services.runs.table
        return table.add_unrun(new_run_id(), source_of(schedule.id), "missed", why, due)


def overdue(timing: Timing, first: float, now: float, grace: float) -> Overdue:
    """Picks the latest due time to run, if it is within the grace. A one-off always runs."""
    if isinstance(timing, Once):
        return Overdue(first, "")

    def since(instant: float) -> Iterator[float]:
        return takewhile(lambda due: due <= now, timing.after(instant))

    dues = [first, *islice(since(first), _MOST_COUNTED)]
    latest = max(since(max(dues[-1], now - grace)), default=dues[-1])
    to_run = latest if now - latest <= grace else None
    if not (count := len(dues) - (to_run == dues[-1])):
        return Overdue(to_run, "")
    runs = "1 run" if count == 1 else f"{count} runs"
    if count > _MOST_COUNTED:
        runs = f"Over {_MOST_COUNTED} runs"
    return Overdue(to_run, f"{runs} fell due while the gateway was down or asleep.")
