"""Deleting sessions, for `/erase`, the command line and retention alike.

A session goes with its forks, its sub-agents and every row that refers to one of them.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Self

from kt_engine.session.outputs import Output
from kt_engine.session.parties import Audience, SessionId
from kt_engine.store import retiring
from kt_engine.store.database import GuardError, Statement, placeholders
from kt_engine.store.notes import Notes
from kt_engine.store.search.fts import scrub
from kt_engine.store.search.indexing import unindex
from kt_engine.store.sessions import HAS_INPUT, HAS_OUTPUT, family
from kt_engine.store.store import Store
from kt_gateway.core.services import Services
from kt_gateway.db import transcript
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.erasures import Erasure, Erasures, PastErasure
from kt_gateway.db.people import People
from kt_gateway.maintenance.erasure_log import log_erasures
from kt_gateway.maintenance.files import Trash

_AT_ONCE = 500
_LOOK_SECONDS = 0.02
_TURN_SECONDS = 10
_DELIVERY_SECONDS = 2

_AT_WORK = f"""(
    turn_principal IS NOT NULL OR {HAS_INPUT}
    OR EXISTS (SELECT 1 FROM runs WHERE session = sessions.id AND status = 'queued')
)"""
_BUSY = f"""{family("{}", forks=True)}
SELECT id, {_AT_WORK} FROM family JOIN sessions USING (id) WHERE {_AT_WORK} OR {HAS_OUTPUT}"""
_IN_USE = f"""EXISTS ({family(forks=True)}
SELECT 1 FROM family JOIN sessions USING (id)
WHERE updated_at >= ? OR {_AT_WORK} OR {HAS_OUTPUT})"""
_DONE = "It is done: our private conversations, my notes, your files and your schedules are erased."
_PARTLY_DONE = (
    "I have erased our private conversations, my notes, your files and your schedules, but there"
    " may be more. I have data from a former account of mine under your user id, and cannot tell"
    " whether it is yours. Ask my operator to run `kt-gateway doctor`, then send `/erase` again."
)
# Through these, a chat could still find a retired session or be shown its text.
_WAYS_IN = ("session_origins", "side_threads", "run_threads", "posts", "room_lines")


async def stop_sessions(store: Store, sessions: Sequence[SessionId]) -> None:
    """Drop what waits for them, and wait a while for their turns to end and their previews to go.

    A turn whose session merely vanished would let its tool run on.
    """
    waited = 0.0
    while waited < _TURN_SECONDS:
        busy = [
            row
            for some in retiring.batches(sessions)
            for row in await store.database.query(_BUSY.format(placeholders(some)), *some)
        ]
        working = [session for session, at_work in busy if at_work]
        if not working and (not busy or waited >= _DELIVERY_SECONDS):
            return
        if working:  # again each time, since a turn may have begun a child meanwhile
            await store.database.commit(*(row for id in working for row in _halt(store, id)))
        await asyncio.sleep(pause := max(_LOOK_SECONDS, waited / 4))
        waited += pause


async def retire(store: Store, sessions: Sequence[SessionId]) -> None:
    """Puts them out of reach. It leaves their logs, so it is quick however long they are."""
    for some in retiring.batches(sessions):
        theirs = f"session IN {retiring.with_descendants(some)}"
        await store.database.commit(
            *retiring.retire(some),
            transcript.delete_copies(some),
            Statement(f"UPDATE bindings SET session = NULL WHERE {theirs}", some),
            Statement(f"DELETE FROM runs WHERE finished_at IS NULL AND {theirs}", some),
            *(Statement(f"DELETE FROM {table} WHERE {theirs}", some) for table in _WAYS_IN),
        )


async def delete_retired(store: Store, folder: DataFolder) -> None:
    """Deletes all retired sessions in small commits, whichever process retired them."""
    database = store.database
    sessions = await retiring.retired(database)
    await retiring.delete_rows(database, "runs", "number", sessions, size="length(reply)")
    await retiring.delete_logs(database, sessions)
    await retiring.delete_rows(database, "sent_parts", "outbox_id", sessions)
    for some in retiring.batches(sessions):
        await remove(store, folder, some)


async def unindex_idle(store: Store, session: SessionId, head: int, idle_since: float) -> None:
    """Removes most of a long session from the index in small commits, before it is deleted.

    If it is taken up again meanwhile, its log is whole, though search misses the oldest part.
    """
    in_use = Statement(_IN_USE, [session, idle_since])
    for first in range(0, head - _AT_ONCE, _AT_ONCE):
        await store.database.commit(unindex(session, first + 1, first + _AT_ONCE, in_use))


async def remove(
    store: Store, folder: DataFolder, sessions: Sequence[SessionId], idle_since: float | None = None
) -> int:
    """Delete them, and the notes and files that no one could reach any more. Returns how many.

    With `idle_since`, one stays if it or a descendant has been used since then or has work left.
    """
    in_use = {id: Statement(_IN_USE, [id, idle_since]) if idle_since else None for id in sessions}
    first = [
        *map(store.sessions.lock_family, sessions),
        *(transcript.delete_copies([id], in_use[id]) for id in sessions),
    ]
    deletions = [store.sessions.delete(id, in_use[id]) for id in sessions]
    results = await store.database.commit(*first, *deletions)
    audiences = [Audience(*row) for rows in results[len(first) :] for row in rows]
    for_one_call = filter(is_for_one_call, set(audiences))
    if gone := [audience for audience in for_one_call if not await store.sessions.any_of(audience)]:
        await store.database.commit(*map(Notes(store).erase, gone))
        (trash := Trash(folder, secrets.token_hex(8))).take(gone)
        await asyncio.to_thread(trash.empty)
        trash.close()
    return len(audiences)


def is_for_one_call(audience: Audience) -> bool:
    """Whether it is that of an API call that names neither a user nor a session."""
    return audience.kind == "service" and audience.id.split("/")[1:2] == ["once"]


def _halt(store: Store, session: SessionId) -> list[Statement]:
    return [
        Statement("DELETE FROM runs WHERE session = ? AND status = 'queued'", [session]),
        *store.inbox.halt(session),
    ]


class Eraser:
    """Carries out a confirmed `/erase`. Each step can be repeated, so a crash only delays it.

    `clear` stops the person's turns and puts their data out of reach at once. `finish` does the
    slow part: it removes the files and rows, scrubs the database, and says that it is done.
    """

    def __init__(
        self, store: Store, folder: DataFolder, runs_ended: Callable[[], None] = lambda: None
    ) -> None:
        self._runs_ended = runs_ended
        self._store = store
        self._folder = folder
        self._erasures = Erasures(store)

    @classmethod
    def serving(cls, services: Services) -> Self:
        """Makes the eraser of a running gateway, whose waiting runs may take the freed slots."""
        return cls(services.store, services.folder, services.runs.starter.recover)

    async def take_up(self) -> None:
        """Clears unfinished erasures at start-up, before any waiting message can run a tool."""
        erasures = await self._erasures.under_way(cleared=False)
        for erasure in erasures:
            self._trash(erasure).take(erasure.audiences)
        await asyncio.gather(*(self.clear(erasure, at_work=False) for erasure in erasures))

    async def clear(self, erasure: Erasure, *, at_work: bool = True) -> None:
        store, sessions = self._store, await self._erasures.sessions(erasure)
        if at_work:
            await asyncio.gather(stop_sessions(store, sessions), self._await_stops(erasure))
        self._trash(erasure).take(erasure.audiences)
        await retire(store, sessions)
        with suppress(GuardError):  # the command and the background task have both got to it
            await store.database.commit(*await self._erasures.clear(erasure))
        self._runs_ended()  # a slot may have come free

    async def finish(self) -> None:
        """Completes all open erasures, with one scrub of the database for them all."""
        store, erasures = self._store, self._erasures
        for erasure in await erasures.under_way(cleared=False):
            await self.clear(erasure)
        cleared = await erasures.under_way(cleared=True)
        await asyncio.to_thread(log_erasures, self._folder, [erasure.past for erasure in cleared])
        await delete_retired(store, self._folder)
        for erasure in cleared:
            await asyncio.to_thread(self._trash(erasure).empty)
            await store.database.commit(*erasures.stragglers(erasure))
        await scrub(store.database)
        for erasure in cleared:
            done = Output(_PARTLY_DONE if erasure.unsure else _DONE, erasure.ref)
            posts = [store.outbox.post(erasure.address, done)] if erasure.address else []
            with suppress(GuardError):  # another process was first
                await store.database.commit(erasures.end(erasure), *posts)
            self._trash(erasure).close()

    async def repeat(self, known: Iterable[PastErasure]) -> int:
        """Carries out those that restored data has not had, while nothing serves it. Counts them.

        Such data is older than the erasure, so all that it has of the person was to be erased.
        """
        store, people = self._store, People(self._store)
        had = {erasure.id for erasure in await self._erasures.past()}
        missed = [erasure for erasure in known if erasure.id not in had]
        for past in missed:
            # An account may have had another name then.
            users = [user for person in past.people for user in await people.users_of(person)]
            erasure = Erasure(
                id=past.id,
                person=past.people[0],
                former_ids=past.people[1:],
                users=tuple(dict.fromkeys([*past.users, *users])),
                last_output=await store.outbox.last_id(),
            )
            await store.database.commit(*await self._erasures.begin(erasure))
        if await self._erasures.any_under_way():
            await self.take_up()
            await self.finish()
        return len(missed)

    async def _await_stops(self, erasure: Erasure) -> None:
        """Waits a while for their turns in rooms to end, since those can still add a schedule."""
        principals, waited = await self._erasures.principals(erasure), 0.0
        while waited < _TURN_SECONDS and await self._store.inbox.any_stopping(principals):
            await asyncio.sleep(pause := max(_LOOK_SECONDS, waited / 4))
            waited += pause

    def _trash(self, erasure: Erasure) -> Trash:
        return Trash(self._folder, erasure.id)
