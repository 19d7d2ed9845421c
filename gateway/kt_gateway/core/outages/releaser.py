"""Probes each model that turns wait for, and releases them at a pace once it answers."""

import asyncio
import logging
from contextlib import aclosing, suppress
from dataclasses import replace

from kt_engine.errors import KTError, StoreError
from kt_engine.models.messages import Context, UserMessage
from kt_engine.models.model import Fault, ModelError, ModelRequest
from kt_engine.runtime.engine import Engine
from kt_engine.store.database import GuardError
from kt_engine.store.waits import RESUME
from kt_gateway.core.notices import literal
from kt_gateway.core.outages.delays import FIXES, PROBE_SECONDS, Outages, pause_before_probe
from kt_gateway.db.outages import FOR_NON_OWNERS, Outage

log = logging.getLogger(__name__)

# A request of its own tells an outage from one turn's request that the provider cannot take.
PROBE = ModelRequest(Context("", ()), [UserMessage("Say OK.")], retries=False)

_TICK_SECONDS = 1
_RELEASED_A_TICK = 10
# An outage is over only after so long without a failure, or a flapping model would flood `notify`.
_QUIET_SECONDS = 30
_QUIET_AFTER_A_LIMIT = 300
_FORGET_AFTER = 86400


async def wake_delayed(outages: Outages, engine: Engine) -> None:
    """Has each delayed turn see whether a new config gives it another model to wait for."""
    with suppress(StoreError):
        for session in await outages.table.sessions():
            engine.runner.wake(session)


class Releaser:
    """It runs in one process of a cluster."""

    def __init__(self, outages: Outages, engine: Engine) -> None:
        self._outages = outages
        self._table = outages.table
        self._engine = engine
        self._store = engine.store
        self._probes: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Probes and releases, until cancelled."""
        await wake_delayed(self._outages, self._engine)
        async with asyncio.TaskGroup() as tasks:
            while True:
                self._table.changed.clear()
                try:
                    pause = await self._round(tasks)
                except StoreError as error:
                    log.error("%s", error)
                    pause = 5
                await self._store.clock.wait(self._table.changed, pause)

    async def _round(self, tasks: asyncio.TaskGroup) -> float:
        """Returns how long nothing need be done."""
        # A probe that ends while the table is read must not be made again.
        probed = {model for model, probe in self._probes.items() if not probe.done()}
        outages, awaited = await self._table.all(), await self._table.awaited()
        self._outages.suspects |= {outage.model for outage in outages}
        now = self._store.clock.now()
        for outage in outages:
            # After a reload it is probed once even if nothing waits, since it may have been mended.
            was_reloaded = outage.retry_at == outage.failed_at
            if outage.failed_at > now + _QUIET_SECONDS:  # The clock has been set back.
                await self._store.database.commit(self._table.forget(outage))
            elif outage.model not in awaited and not was_reloaded:
                await self._end_if_over(outage, now)
            elif outage.retry_at and outage.retry_at <= now and outage.model not in probed:
                self._probes[outage.model] = tasks.create_task(self._probe(outage))
        for model in awaited.keys() - {outage.model for outage in outages if outage.retry_at}:
            for session in await self._table.next_up(model, now, _RELEASED_A_TICK):
                with suppress(GuardError):  # It has ended meanwhile.
                    resume = self._store.inbox.put(session, RESUME)
                    await self._store.database.commit(self._table.release(session), resume)
                await self._store.clock.sleep(_TICK_SECONDS / _RELEASED_A_TICK)
                self._table.changed.set()  # There may be more.
        return _TICK_SECONDS if awaited else PROBE_SECONDS if outages else 3600

    async def _probe(self, outage: Outage) -> None:
        began = self._store.clock.now()
        result = self._table.answered(outage.model, began)
        model = outage.model.removesuffix(FOR_NON_OWNERS)
        probe = replace(PROBE, for_owner=model == outage.model)
        try:
            async with aclosing(self._engine.models.get(model).stream(probe)) as deltas:
                await anext(deltas)
        except ModelError as error:
            if error.fault in FIXES:
                pause = pause_before_probe(began - outage.since, error)
                now = self._store.clock.now()
                result = self._table.probe_failed(outage.model, now, began + pause)
        except Exception as error:  # It has left the config, say. Each turn then finds that out.
            log.warning(
                "No probe of %s: %s", outage.model, error, exc_info=not isinstance(error, KTError)
            )
            result = self._table.forget(outage)
        with suppress(StoreError):
            await self._store.database.commit(result)

    async def _end_if_over(self, outage: Outage, now: float) -> None:
        """With nothing waiting there is no probe, so only the next answer shows that it is back."""
        quiet = _QUIET_AFTER_A_LIMIT if outage.fault == Fault.RATE_LIMIT else _QUIET_SECONDS
        if now - outage.failed_at < (_FORGET_AFTER if outage.retry_at else quiet):
            return
        text = f"The model {literal(outage.model)} answers again, and nothing waits for it."
        posts = [] if outage.retry_at else self._outages.to_operators(text)
        with suppress(GuardError):
            await self._store.database.commit(self._table.end(outage), *posts)
