"""Storing an input and waking its session are two commits. This finds what fell between them."""

import logging

from kt_engine.errors import StoreError
from kt_engine.runtime.cluster.runner import TemporalRunner
from kt_engine.store.store import Store

log = logging.getLogger(__name__)

_EVERY_SECONDS = 2
_THOROUGH_EVERY = 15  # rounds
_GRACE_SECONDS = 2
_OVERDUE_SECONDS = 8


async def sweep(store: Store, runner: TemporalRunner, host: str) -> None:
    """Wakes overlooked sessions until it is cancelled. Only one node needs to run it."""
    rounds = 0
    while True:
        try:
            await _wake_unheard(store, runner, host)
            if not rounds % _THOROUGH_EVERY:  # after a migration, or if Temporal lost its data
                for session, _ in await store.sessions.unfinished(host):
                    runner.ensure(session)
            rounds += 1
        except StoreError as error:
            log.debug("No sweep: %s", error)
        await store.clock.sleep(_EVERY_SECONDS)


async def _wake_unheard(store: Store, runner: TemporalRunner, host: str) -> None:
    """A session with no turn is most likely in Temporal's queue, which a signal would lengthen."""
    if unheard := await store.sessions.unheard(host, _GRACE_SECONDS):
        overdue = set(await store.sessions.unheard(host, _OVERDUE_SECONDS))
        mid_turn = await store.sessions.mid_turn(host)
        for session in unheard:
            runner.remind(session, signal=session in mid_turn or session in overdue)
