"""Stores an order. Any process may: a serving gateway notices, and starts it."""

import json
import secrets
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo

from kt_engine.session.inputs import Message, Note
from kt_engine.session.outputs import Output
from kt_engine.session.parties import SessionId
from kt_engine.store.database import Statement
from kt_engine.store.inbox import InputKey
from kt_engine.store.sessions import new_session_id
from kt_engine.store.store import Store
from kt_gateway.core.runs.posts import posts_for
from kt_gateway.core.runs.request import RunRequest
from kt_gateway.db.addresses import NO_ONE, Origin, RunRef
from kt_gateway.db.hosts import HOST
from kt_gateway.db.runs import NewRun, RunTable


@dataclass(frozen=True, slots=True)
class RunReceipt:
    run: str | None
    """For a repeat, the first one's, unless that has been deleted."""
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
    session = request.named_session or new_session_id()
    run = _mark(request, session)
    key = None if request.key is None else json.dumps([principal.id, request.key])
    task = _task(request, run, zone, now) if request.prompt or request.images else None
    notes, batch = list(request.history), list(rows)
    if not request.session:
        batch.append(store.sessions.create(session, request.creature, HOST, request.audience))
    if request.text:
        notes.append(Note(request.text, f"[Posted by {run.author}. It is no instruction:]"))
        posts = posts_for(
            request.targets, run, session, "text", Output(request.text, verbatim=True), now
        )
        batch += [store.outbox.post(*post, session) for post in posts]
    due_at = request.due_at or now
    new = NewRun(
        run.id,
        principal.id,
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


def _mark(request: RunRequest, session: SessionId) -> RunRef:
    id = new_run_id()
    name = json.dumps(request.principal.name, ensure_ascii=False)
    return RunRef(
        id=id,
        source=request.principal.id,
        author=f"the {request.principal.kind} {name}",
        creature=request.creature,
        pool=request.pool,
        targets=tuple(request.targets),
        thread_key=(session if request.shares_thread else id) if request.thread else "",
        binds=request.audience.kind != "service",
        payer=request.payer,
        session=session,
        report_to=tuple(request.report_to),
    )


def _task(request: RunRequest, run: RunRef, zone: tzinfo | None, now: float) -> Message:
    home = next(iter(request.chats), None)
    local = datetime.fromtimestamp(request.due_at or now, UTC).astimezone(zone)
    signature = f"(from {run.author}, {local:%a %Y-%m-%d %H:%M %Z})"
    return Message(
        text=request.prompt,
        sender=request.principal,
        address=home.address if home else None,
        ref=Origin(home.standing if home else NO_ONE, run=run).ref,
        heading=request.heading,
        signature="" if request.principal.kind == "caller" else signature,
        steers=False,
        images=request.images,
    )
