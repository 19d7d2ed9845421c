"""What the running gateway does for its data, in the background."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from kt_engine.errors import StoreError
from kt_engine.store.store import Store
from kt_engine.util.clock import Clock
from kt_gateway.core.connections.revoking import disconnect_shut_out, revoke_retired
from kt_gateway.core.services import Services
from kt_gateway.db.erasures import Erasures
from kt_gateway.db.renames import record_types
from kt_gateway.maintenance.deletion import Eraser, delete_retired
from kt_gateway.maintenance.retention import apply_retention, prune_leftovers
from kt_gateway.maintenance.stranded import reused_keys, stranded

log = logging.getLogger(__name__)

_FIRST_SWEEP_SECONDS = 60  # start-up has enough to do
_LOOK_SECONDS = 1
_RETRY_SECONDS = 30
_REVOKE_SECONDS = 60


async def run_maintenance(services: Services) -> None:
    store = services.store
    eraser = Eraser.serving(services)
    sweeps = {
        "Retention": (3600, lambda: apply_retention(store, services.config)),
        "Pruning": (86400, lambda: prune_leftovers(store, services.settings)),
        "Deleting": (3600, lambda: delete_retired(store, services.folder)),
    }
    await _attempt("Erasing", eraser.take_up())
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_finish_erasures(store, eraser))
        tasks.create_task(_watch_for_stranded_data(services))
        tasks.create_task(_revoke_tokens(services))
        tasks.create_task(_watch_for_people_shut_out(services))
        for name, (seconds, sweep) in sweeps.items():
            tasks.create_task(_every(store.clock, seconds, name, sweep))


async def _finish_erasures(store: Store, eraser: Eraser) -> None:
    async def look() -> None:
        if await Erasures(store).any_under_way():
            began = time.monotonic()
            await eraser.finish()
            # With this rest, no one can keep the disk busy by erasing again and again.
            await store.clock.sleep(time.monotonic() - began)

    while True:
        went_well = await _attempt("Erasing", look())
        await store.clock.sleep(_LOOK_SECONDS if went_well else _RETRY_SECONDS)


async def _watch_for_stranded_data(services: Services) -> None:
    async def look() -> None:
        database, config = services.store.database, services.config
        findings = [*await stranded(database, config), *await reused_keys(database, config)]
        await database.commit(*record_types(config))
        for finding in findings:
            log.warning("%s. %s", finding.cause, finding.fix)

    while True:
        reloaded = services.reloaded
        await _attempt("Checking the stored data", look())
        await reloaded.wait()


async def _revoke_tokens(services: Services) -> None:
    store, connections = services.store, services.connections
    while True:
        connections.vault.has_retired.clear()
        await _attempt("Revoking", revoke_retired(store, connections))
        # It looks by the clock too, to try again and to find what another process has retired.
        await store.clock.wait(connections.vault.has_retired, _REVOKE_SECONDS)


async def _watch_for_people_shut_out(services: Services) -> None:
    while True:
        reloaded, policies = services.reloaded, services.config.policies
        ending = disconnect_shut_out(services.store, services.connections, policies)
        await _attempt("Disconnecting those who are shut out", ending)
        await reloaded.wait()


async def _every(
    clock: Clock, seconds: float, name: str, sweep: Callable[[], Awaitable[None]]
) -> None:
    await clock.sleep(_FIRST_SWEEP_SECONDS)
    while True:
        await _attempt(name, sweep())
        await clock.sleep(seconds)


async def _attempt(name: str, work: Awaitable[None]) -> bool:
    try:
        await work
    except Exception as error:
        is_a_bug = not isinstance(error, StoreError | OSError)
        log.error("%s must wait: %s", name, error, exc_info=is_a_bug)
        return False
    return True
