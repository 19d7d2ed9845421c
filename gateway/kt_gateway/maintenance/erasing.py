"""Carries out a confirmed `/erase`. Each step can be repeated, so a crash anywhere only delays it.

`clear` stops the person's turns and puts all that is theirs out of reach, in an instant. `finish`
does the slow part: it removes the files, rewrites the database, and says that it is done.
"""

import asyncio
from contextlib import suppress

from kt_engine.session.outputs import Output
from kt_engine.store.database import GuardError
from kt_engine.store.search.fts import scrub
from kt_gateway.core.services import Services
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.erasures import Erasure, Erasures
from kt_gateway.maintenance.deletion import delete_sessions, stop_sessions
from kt_gateway.maintenance.trash import Trash

_DONE = "It is done: our private conversations, my notes, your files and your schedules are erased."


async def take_up_erasures(services: Services) -> None:
    """For start-up, when no tool is running. It is quicker than any message that may be waiting."""
    erasures = await Erasures(services.store).under_way(cleared=False)
    for erasure in erasures:
        _trash(erasure, services).take(erasure.audiences)
    await asyncio.gather(*(clear(erasure, services, at_work=False) for erasure in erasures))


async def clear(erasure: Erasure, services: Services, *, at_work: bool = True) -> None:
    store, erasures = services.store, Erasures(services.store)
    sessions = await erasures.sessions(erasure)
    if at_work:
        await stop_sessions(store, sessions, services.engine.runner.wake)
    _trash(erasure, services).take(erasure.audiences)
    with suppress(GuardError):  # the command and the chore have both got to it
        await store.database.commit(*erasures.clear(erasure), *delete_sessions(sessions))
    services.runs.starter.recover()  # a slot may have come free


async def finish(services: Services) -> None:
    """All that are under way share one rewrite."""
    store, erasures = services.store, Erasures(services.store)
    for erasure in await erasures.under_way(cleared=False):
        await clear(erasure, services)
    cleared = await erasures.under_way(cleared=True)
    for erasure in cleared:
        await asyncio.to_thread(_trash(erasure, services).empty)
        await store.database.commit(*erasures.stragglers(erasure))
    await scrub(store.database)
    for erasure in cleared:
        done = store.outbox.post(erasure.address, Output(_DONE, erasure.ref))
        with suppress(GuardError):  # another process was first
            await store.database.commit(erasures.end(erasure), done)
        services.dispatcher.wake(erasure.address)
        _trash(erasure, services).close()


def _trash(erasure: Erasure, services: Services) -> Trash:
    return Trash(DataFolder(services.config.data_dir), erasure.id)
