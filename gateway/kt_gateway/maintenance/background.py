"""What the running gateway does for its data, in the background."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from kt_engine.errors import StoreError
from kt_engine.store.search.indexing import backfill
from kt_gateway.core.services import Services
from kt_gateway.db.erasures import Erasures
from kt_gateway.maintenance.erasing import finish, take_up_erasures
from kt_gateway.maintenance.leftovers import prune_leftovers
from kt_gateway.maintenance.retention import apply_retention

log = logging.getLogger(__name__)

_FIRST_SWEEP_SECONDS = 60  # start-up has enough to do
_LOOK_SECONDS = 1
_RETRY_SECONDS = 30
_REST = 10  # times as long as a rewrite took, so that no one can hold up all chats by erasing


async def run_maintenance(services: Services) -> None:
    await _attempt("Erasing", take_up_erasures(services))
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(_attempt("Indexing older sessions", backfill(services.store)))
        tasks.create_task(_finish_erasures(services))
        tasks.create_task(_every(3600, "Retention", apply_retention, services))
        tasks.create_task(_every(86400, "Pruning", prune_leftovers, services))


async def _finish_erasures(services: Services) -> None:
    async def look() -> None:
        if await Erasures(services.store).any_under_way():
            began = time.monotonic()
            await finish(services)
            await services.store.clock.sleep(_REST * (time.monotonic() - began))

    while True:
        went_well = await _attempt("Erasing", look())
        await services.store.clock.sleep(_LOOK_SECONDS if went_well else _RETRY_SECONDS)


async def _every(
    seconds: float, name: str, sweep: Callable[[Services], Awaitable[None]], services: Services
) -> None:
    await services.store.clock.sleep(_FIRST_SWEEP_SECONDS)
    while True:
        await _attempt(name, sweep(services))
        await services.store.clock.sleep(seconds)


async def _attempt(name: str, work: Awaitable[None]) -> bool:
    try:
        await work
    except Exception as error:
        is_a_bug = not isinstance(error, StoreError | OSError)
        log.error("%s must wait: %s", name, error, exc_info=is_a_bug)
        return False
    return True
