"""Storing an input and waking its session are two commits. This finds what fell between them."""

import logging

from kt_engine.errors import StoreError
from kt_engine.runtime.cluster.runner import TemporalRunner
from kt_engine.session.parties import SessionId
from kt_engine.store.store import Store

log = logging.getLogger(__name__)

_EVERY_SECONDS = 2
_THOROUGH_EVERY = 15  # rounds
_REMIND_EVERY = 4  # rounds
_GRACE_SECONDS = 2


async def sweep(store: Store, runner: TemporalRunner, host: str) -> None:
    """Wakes overlooked sessions until it is cancelled. Only one node needs to run it."""
    rounds, waited = 0, dict[SessionId, int]()
    while True:
        try:
            waited = {} if runner.trouble else await _wake_unheard(store, runner, host, waited)
            if not rounds % _THOROUGH_EVERY:  # after a migration, or if Temporal lost its data
                for session, _ in await store.sessions.unfinished(host):
                    runner.ensure(session)
            rounds += 1
        except StoreError as error:
            log.debug("No sweep: %s", error)
        await store.clock.sleep(_EVERY_SECONDS)


async def _wake_unheard(
    store: Store, runner: TemporalRunner, host: str, before: dict[SessionId, int]
) -> dict[SessionId, int]:
    """Returns for how many earlier rounds each session has been unheard.

    One with no turn is most likely in Temporal's queue, which signals would only lengthen.
    """
    unheard = await store.sessions.unheard(host, _GRACE_SECONDS)
    waited = {session: before.get(session, -1) + 1 for session in unheard}
    if due := [session for session in unheard if not waited[session] % _REMIND_EVERY]:
        mid_turn = await store.sessions.mid_turn(host)
        for session in due:
            runner.remind(session, signal=session in mid_turn or waited[session] > 0)
    return waited
