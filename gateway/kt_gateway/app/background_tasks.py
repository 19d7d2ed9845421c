"""What the running gateway does besides answering messages."""

import logging
from collections.abc import Awaitable, Callable, Coroutine

from kt_engine.creature.io_modules import InputModule
from kt_engine.errors import StoreError
from kt_engine.runtime.io_modules import run_io_modules
from kt_engine.session.parties import Address, Audience
from kt_engine.util.background import in_background
from kt_gateway.config.destinations import parse_destination
from kt_gateway.core.services import Services
from kt_gateway.db.addresses import address_of
from kt_gateway.db.hosts import HOST
from kt_gateway.db.replays import ReplayTable
from kt_gateway.db.schedules import ScheduleTable

log = logging.getLogger(__name__)


async def take_up_stored_work(services: Services, recover: Callable[[], Awaitable[None]]) -> None:
    """Resume the work that the last process left, and then whatever another process stores."""
    while True:
        try:
            async for _ in services.store.database.outside_writes():
                await recover()
                await services.dispatcher.recover()
                services.runs.starter.recover()
                ScheduleTable(services.store).changed.set()
                ReplayTable(services.store).changed.set()
                services.outages.table.changed.set()
        except StoreError as error:
            log.error("%s", error)
            await services.store.clock.sleep(2)


async def run_own_modules(services: Services) -> None:
    """Run the creatures' triggers, input and output until cancelled. A reload replaces them."""
    while True:
        reloaded = services.reloaded
        try:
            async with in_background(*await _own_modules(services)):
                await reloaded.wait()
        except StoreError as error:
            log.error("%s", error)
            await services.store.clock.sleep(5)


async def _own_modules(services: Services) -> list[Coroutine[None, None, None]]:
    """A creature's own triggers, input and output run once, in a session of their own."""

    def address(source: InputModule) -> Address | None:
        to = parse_destination(source.deliver_to[0]) if source.deliver_to else None
        return address_of(to.account, to.place) if to else None

    jobs = []
    for name, creature in services.engine.creatures.items():
        if creature.sources or (creature.output and creature.timers):
            session = await services.store.sessions.sole(name, HOST, Audience("service", name))
            jobs.append(run_io_modules(services.engine, creature, session, address))
        elif creature.output:
            log.warning(
                "%s's `output` hears only its own triggers and input, and it has none", name
            )
    return jobs
