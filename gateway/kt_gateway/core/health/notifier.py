"""Tells the operator of each problem once, whichever node of a cluster finds it first."""

import logging
import time

from kt_engine.errors import StoreError
from kt_engine.session.events import ModelAnswered, TurnFinished, TurnSuspended
from kt_engine.session.outputs import Output
from kt_engine.store.inbox import InputKey
from kt_engine.store.journal import Signal
from kt_gateway.core.health.problems import Problem, read_problems
from kt_gateway.core.notices import operator_addresses
from kt_gateway.core.services import Services
from kt_gateway.db.health import health_changed

log = logging.getLogger(__name__)

_GATHER_SECONDS = 0.2  # A busy gateway looks once for many changes.
_LONGEST_REST = 5
_SHARE_OF_TIME = 0.005  # A look sums everyone's spending, so it can be costly.
_BACKSTOP_SECONDS = 60  # Nothing announces that a link has now been down for too long.


async def notify_of_problems(services: Services) -> None:
    """Runs until cancelled."""
    store, changed = services.store, health_changed(services.store)

    def follow(signal: Signal) -> None:
        if isinstance(signal.event, ModelAnswered | TurnSuspended | TurnFinished):
            changed.set()

    told: set[str] = set()
    rest_until = 0.0
    with services.engine.subscribed(follow):
        while True:
            await store.clock.sleep(max(_GATHER_SECONDS, rest_until - time.monotonic()))
            changed.clear()
            began = time.monotonic()
            try:
                problems = await read_problems(services.config, store)
                to_tell = {problem.key: problem for problem in problems if problem.occurrence}
                for key, problem in to_tell.items():
                    if key not in told:
                        await _tell(problem, services)
                told = set(to_tell)
            except StoreError as error:
                log.error("%s", error)
            rest_until = began + min((time.monotonic() - began) / _SHARE_OF_TIME, _LONGEST_REST)
            await store.clock.wait(changed, _BACKSTOP_SECONDS)


async def _tell(problem: Problem, services: Services) -> None:
    store, notice = services.store, Output(str(problem))
    addresses = operator_addresses(services.settings.notify, services.accounts)
    posts = [store.outbox.post(to, notice) for to in addresses if to.outlet != problem.account]
    if await store.inbox.accept(InputKey(problem.key, ""), *posts):
        log.warning("%s", problem)
