"""Carries out a confirmed `/erase`. Each step can be repeated, so a crash anywhere only delays it.

`clear` stops the person's turns and puts all that is theirs out of reach, in an instant. `finish`
does the slow part: it removes the files, rewrites the database, and says that it is done.
"""

import asyncio
from contextlib import suppress

from kt_engine.session.outputs import Output
from kt_engine.store.database import GuardError
from kt_engine.store.search.fts import scrub
from kt_engine.store.store import Store
from kt_gateway.core.runs.runs import Runs
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.erasures import Erasure, Erasures
from kt_gateway.maintenance.deletion import stop_sessions
from kt_gateway.maintenance.trash import Trash

_DONE = "It is done: our private conversations, my notes, your files and your schedules are erased."


class Eraser:
    def __init__(self, store: Store, folder: DataFolder, runs: Runs) -> None:
        self._runs = runs
        self._store = store
        self._folder = folder
        self._erasures = Erasures(store)

    async def take_up(self) -> None:
        """For start-up, when no tool is running. It is quicker than any waiting message."""
        erasures = await self._erasures.under_way(cleared=False)
        for erasure in erasures:
            self._trash(erasure).take(erasure.audiences)
        await asyncio.gather(*(self.clear(erasure, at_work=False) for erasure in erasures))

    async def clear(self, erasure: Erasure, *, at_work: bool = True) -> None:
        store, sessions = self._store, await self._erasures.sessions(erasure)
        if at_work:
            await stop_sessions(store, sessions)
        self._trash(erasure).take(erasure.audiences)
        with suppress(GuardError):  # the command and the background task have both got to it
            await store.database.commit(
                *self._erasures.clear(erasure), *map(store.sessions.delete, sessions)
            )
        self._runs.starter.recover()  # a slot may have come free

    async def finish(self) -> None:
        """All that are under way share one rewrite."""
        store, erasures = self._store, self._erasures
        for erasure in await erasures.under_way(cleared=False):
            await self.clear(erasure)
        cleared = await erasures.under_way(cleared=True)
        for erasure in cleared:
            await asyncio.to_thread(self._trash(erasure).empty)
            await store.database.commit(*erasures.stragglers(erasure))
        await scrub(store.database)
        for erasure in cleared:
            done = store.outbox.post(erasure.address, Output(_DONE, erasure.ref))
            with suppress(GuardError):  # another process was first
                await store.database.commit(erasures.end(erasure), done)
            self._trash(erasure).close()

    def _trash(self, erasure: Erasure) -> Trash:
        return Trash(self._folder, erasure.id)
