"""Stores an order. Any process may: a serving gateway notices, and starts it."""

import json
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from kt_engine.session.inputs import Message, Note
from kt_engine.session.outputs import Output
from kt_engine.session.parties import SessionId
from kt_engine.store.database import Statement
from kt_engine.store.inbox import InputKey
from kt_engine.store.sessions import new_session_id
from kt_engine.store.store import Store
from kt_gateway.core.runs.posts import posts_for
from kt_gateway.core.runs.request import Order
from kt_gateway.db.addresses import NO_ONE, Origin, RunMark
from kt_gateway.db.hosts import HOST
from kt_gateway.db.runs import Ledger, NewRun


@dataclass(frozen=True, slots=True)
class Receipt:
    run: str | None
    """For a repeat, the first one's, unless that has been deleted."""
    session: SessionId | None
    is_new: bool


def new_run_id() -> str:
    return secrets.token_hex(16)


async def accept(store: Store, order: Order, *rows: Statement, zone: tzinfo | None) -> Receipt:
    """The rows share its commit. A guard among them that fails raises `GuardError`."""
    now, principal = store.clock.now(), order.principal
    session = order.named_session or new_session_id()
    run = _mark(order, session)
    key = None if order.key is None else json.dumps([principal.id, order.key])
    task = _task(order, run, zone, now) if order.prompt or order.images else None
    notes, batch = list(order.history), list(rows)
    if not order.session:
        batch.append(store.sessions.create(session, order.creature, HOST, order.audience))
    if order.text:
        notes.append(Note(order.text, f"[Posted by {run.author}. It is no instruction:]"))
        posts = posts_for(
            order.targets, run, session, "text", Output(order.text, verbatim=True), now
        )
        batch += [store.outbox.post(*post, session) for post in posts]
    due_at = order.due_at or now
    new = NewRun(
        run.id,
        principal.id,
        key,
        order.pool,
        session,
        task,
        order.text,
        order.timeout,
        due_at,
        order.payer,
    )
    batch += [Ledger(store).add(new), *(store.inbox.put(session, note) for note in notes)]
    if key is None:
        await store.database.commit(*batch)
    elif not await store.inbox.accept(InputKey(key, ""), *batch, key_lasts=order.key_lasts):
        first = await Ledger(store).by_key(key)
        return Receipt(first.id if first else None, first.session if first else None, False)
    return Receipt(run.id, session, True)


def _mark(order: Order, session: SessionId) -> RunMark:
    id = new_run_id()
    return RunMark(
        id=id,
        source=order.principal.id,
        author=f"the {order.principal.kind} {json.dumps(order.principal.name, ensure_ascii=False)}",
        creature=order.creature,
        pool=order.pool,
        targets=tuple(order.targets),
        thread_key=(session if order.shares_thread else id) if order.thread else "",
        binds=order.audience.kind != "service",
        payer=order.payer,
        session=session,
        report_to=tuple(order.report_to),
    )


def _task(order: Order, run: RunMark, zone: tzinfo | None, now: float) -> Message:
    home = next(iter(order.chats), None)
    local = datetime.fromtimestamp(order.due_at or now, UTC).astimezone(zone)
    signature = f"(from {run.author}, {local:%a %Y-%m-%d %H:%M %Z})"
    return Message(
        text=order.prompt,
        sender=order.principal,
        address=home.address if home else None,
        ref=Origin(home.standing if home else NO_ONE, run=run).ref,
        heading=order.heading,
        signature="" if order.principal.kind == "caller" else signature,
        steers=False,
        images=order.images,
    )
