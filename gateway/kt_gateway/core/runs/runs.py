"""Submitting a run, waiting for it and stopping it."""

import asyncio
import json
import secrets
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import tzinfo
from weakref import WeakValueDictionary

from kt_engine.session.events import TurnFinished, TurnSuspended
from kt_engine.session.inputs import Message, Note
from kt_engine.session.outputs import Output
from kt_engine.session.parties import SessionId
from kt_engine.store.database import Statement
from kt_engine.store.inbox import InputKey
from kt_engine.store.journal import Signal
from kt_engine.store.sessions import new_session_id
from kt_engine.store.store import Store
from kt_engine.util.clock import local_time
from kt_gateway.core.runs.named_sessions import named_session
from kt_gateway.core.runs.record import posts_for, run_of
from kt_gateway.core.runs.request import RunRequest
from kt_gateway.core.runs.starter import RunStarter
from kt_gateway.db.addresses import NO_ONE, Origin, RunRef
from kt_gateway.db.hosts import HOST
from kt_gateway.db.runs import NewRun, Run, RunTable

_POLL_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class RunReceipt:
    run: str | None
    """A repeated request gets the first one's run, or None if that has been deleted."""
    session: SessionId | None
    is_new: bool


def new_run_id() -> str:
    return secrets.token_hex(16)


async def accept(
    store: Store,
    request: RunRequest,
    *rows: Statement,
    zone: tzinfo | None,
    queued: Callable[[str], None] = lambda pool: None,
) -> RunReceipt:
    """The rows share its commit. A guard among them that fails raises `GuardError`.

    `queued` is called with the pool, once a run that needs a turn has been stored.
    """
    now, principal = store.clock.now(), request.principal
    session = await named_session(store, request) or new_session_id()
    run = _new_run_ref(request, session, now)
    key = None if request.key is None else json.dumps([principal.id, request.key])
    needs_turn = request.prompt or request.images or request.results
    task = _task(request, run, zone, now) if needs_turn else None
    notes, batch = list(request.history), list(rows)
    if not request.session:
        batch.append(store.sessions.create(session, request.creature, HOST, request.audience))
    if request.text:
        notes.append(Note(request.text, f"[Posted by {run.author}. It is no instruction:]"))
        output = Output(request.text, verbatim=True)
        posts = posts_for(request.targets, run, session, "text", output, now)
        batch += [store.outbox.post(*post, session) for post in posts]
    due_at = request.due_at or now
    new = NewRun(
        run.id,
        run.source,
        key,
        request.pool,
        session,
        task,
        request.text,
        request.timeout,
        due_at,
        request.payer,
    )
    add = RunTable(store).add(new)
    if task:
        add = replace(add, on_commit=lambda _: queued(request.pool))
    batch += [add, *(store.inbox.put(session, note) for note in notes)]
    if key is None:
        await store.database.commit(*batch)
    elif not await store.inbox.accept(InputKey(key, ""), *batch, key_lasts=request.key_lasts):
        first = await RunTable(store).by_key(key)
        return RunReceipt(first.id if first else None, first.session if first else None, False)
    return RunReceipt(run.id, session, True)


def _new_run_ref(request: RunRequest, session: SessionId, now: float) -> RunRef:
    id, sender = new_run_id(), request.sender
    name = json.dumps(sender.name, ensure_ascii=False)
    return RunRef(
        id=id,
        source=sender.id,
        author=f"the {sender.kind} {name}",
        creature=request.creature,
        pool=request.pool,
        targets=tuple(request.targets),
        thread_key=(session if request.shares_thread else id) if request.thread else "",
        binds=request.audience.kind != "service",
        payer=request.payer,
        session=session,
        report_to=tuple(request.report_to),
        wait_until=request.wait_until,
        recurs=request.recurs,
        due_at=request.due_at or now,
    )


def _task(request: RunRequest, run: RunRef, zone: tzinfo | None, now: float) -> Message:
    home = next(iter(request.chats), None)
    local = local_time(request.due_at or now, zone)
    return Message(
        text=request.prompt,
        sender=request.sender,
        address=home.address if home else None,
        ref=Origin(home.standing if home else NO_ONE, run=run).ref,
        heading=request.heading,
        records=request.records,
        signature=f"(from {run.author}, {local:%a %Y-%m-%d %H:%M %Z})",
        steers=False,
        images=request.images,
        client=request.client,
        results=request.results,
    )


class Runs:
    """Takes requests for runs, and lets callers wait for a run or stop it."""

    def __init__(self, store: Store, limit: Callable[[str], int], zone: tzinfo | None) -> None:
        self.table = RunTable(store)
        self.starter = RunStarter(store, limit)
        self._store = store
        self.zone = zone
        self._endings: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._backlogs: Counter[str] = Counter()
        self._counted_at: dict[str, float] = {}
        self._counting = asyncio.Lock()

    async def submit(self, request: RunRequest, *rows: Statement) -> RunReceipt:
        """Returns once it is stored, with the rows. A guard among them may raise `GuardError`."""
        return await accept(self._store, request, *rows, zone=self.zone, queued=self.starter.queued)

    async def has_room(self, request: RunRequest, backlog: int) -> bool:
        """Whether fewer than so many of its pool wait to start, or of its texts to be posted.

        Between counts the figure only rises, so it errs on the safe side.
        """
        pool = request.pool
        async with self._counting:  # whoever comes during a count must not go by the old figure
            at, now = self._counted_at.get(pool), self._store.clock.now()
            # The count is old too if the clock has been set back since.
            if at is None or (self._backlogs[pool] >= backlog and abs(now - at) >= _POLL_SECONDS):
                targets = request.targets if request.text else ()
                unsent = [await self._store.outbox.waiting(target.address) for target in targets]
                queued = (await self.table.backlogs()).get(pool, 0)
                self._backlogs[pool], self._counted_at[pool] = max([queued, *unsent]), now
        if self._backlogs[pool] >= backlog:
            return False
        self._backlogs[pool] += 1
        return True

    async def result(self, id: str, seconds: float) -> Run | None:
        """The run when it is over, or as it stands after so long. None if there is none."""
        clock, ending = self._store.clock, self._endings.setdefault(id, asyncio.Event())
        deadline = clock.now() + seconds
        while (run := await self.table.get(id)) and not run.is_over:
            if (left := deadline - clock.now()) <= 0:
                break
            await clock.wait(ending, min(left, _POLL_SECONDS))  # another process may end it
            ending.clear()
        return run

    async def stop(self, id: str) -> None:
        await self.starter.stop(id)

    def follow(self, signal: Signal) -> None:
        """The engine's subscriber."""
        if isinstance(signal.event, TurnFinished):
            self.starter.session_freed()
        if isinstance(signal.event, TurnFinished | TurnSuspended) and (run := run_of(signal.turn)):
            self.starter.freed(run.pool)
            over = isinstance(signal.event, TurnFinished) and not signal.turn.handoff
            if over and (ending := self._endings.get(run.id)):
                ending.set()
