"""Sends each part of an outbox row once, or gives the row up and tells whoever should know.

A part is marked in the database before it is sent. One that is found marked may have arrived, and
is looked for. Where the platform cannot tell, it is sent again and says that it may be a repeat.
"""

import logging
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Literal

from kt_adapters import (
    AdapterError,
    Attempt,
    ChatGone,
    FindsSends,
    MessageId,
    Place,
    Refused,
    Typing,
    Uncertain,
)
from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.inbox import InputKey
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.store import Store
from kt_engine.util.text import redact
from kt_gateway.core.delivery.outlet import Outlet
from kt_gateway.core.notices import literal
from kt_gateway.db.addresses import Origin, address_of, describe, run_in, target_of
from kt_gateway.db.parts import SentPart
from kt_gateway.db.runs import NOT_DELIVERED, RunTable
from kt_gateway.db.schedules import ScheduleTable

_MOST_UNANSWERED = 3  # a link that loses only the answers would fill the chat with copies
_MOST_TRIES = 10  # so would a crash loop. But a crash may come before the send leaves, so try more
log = logging.getLogger(__name__)

GivenUp = Literal["failed", "expired"]

_THREAD_GONE = "A side thread is gone, so I could not answer there. Please ask it again."
_UNDELIVERED = "This chat refused my reply. Whoever runs me can find it in my outbox."
_UNCONFIRMED = "My reply may not have reached you. Whoever runs me can find it in my outbox."


@dataclass(frozen=True, slots=True)
class Delivery:
    """One outbox row on its way to a chat, or several as a digest."""

    row: OutboxRow
    """What is shown. The parts are stored under its id."""
    rows: Sequence[OutboxRow]
    """The stored rows that it stands for."""
    before_call: Callable[[], Awaitable[None]] | None = None
    """A post waits here before each call to the platform, and may be interrupted."""


class InterruptedDeliveryError(Exception):
    """A reply goes first, or the row has changed. What is still pending goes on later."""

    def __init__(self, *, must_wait: bool = False) -> None:
        super().__init__()
        self.must_wait = must_wait


async def commit_if_unchanged(store: Store, rows: Sequence[OutboxRow], *batch: Statement) -> None:
    guards = [store.outbox.unchanged(row) for row in rows]
    try:
        await store.database.commit(*guards, *batch)
    except GuardError as error:
        if error.statement in guards:
            raise InterruptedDeliveryError from None
        raise


@dataclass(slots=True)
class PartSender:
    outlet: Outlet
    delivery: Delivery
    place: Place
    private: bool
    parts: dict[int, SentPart]
    _unsaved: list[Statement] = field(default_factory=list)

    def next_try(self, number: int) -> SentPart:
        before, unanswered = self.parts.get(number), self.outlet.unanswered
        if before and (
            min(before.tries, unanswered[before.key]) >= _MOST_UNANSWERED
            or before.tries >= _MOST_TRIES
        ):
            del unanswered[before.key]
            raise Unconfirmed(
                f"sent {before.tries} times, and none was confirmed. It may have arrived"
            )
        key, tries = (before.key, before.tries + 1) if before else (secrets.token_hex(12), 1)
        return SentPart(number, key, tries, marked_at=0, text="", streaming=False)

    async def send(
        self, part: SentPart, call: Callable[[], Awaitable[MessageId]], final: bool
    ) -> None:
        before, adapter = self.parts.get(part.number), self.outlet.account.adapter
        async with self.paced():
            if part.tries > 1 and isinstance(adapter, Typing):
                with suppress(Refused):  # spend no try on a link that is down
                    await adapter.typing(self.place, True)
            store, row = self.outlet.store, self.delivery.row
            part = self.parts[part.number] = replace(part, marked_at=store.clock.now())
            mark = self.outlet.parts.save(row, self.place, part)
            await commit_if_unchanged(store, self.delivery.rows, mark)
            try:
                sent = await call()
            except Uncertain:
                self.outlet.unanswered[part.key] += 1
                raise
            except AdapterError:  # it certainly did not arrive
                self.forget(part.number)
                if before:
                    self.remember(before)
                await self.commit()
                raise
        self.remember(replace(part, message=sent, final=final))

    async def resolve_doubt(self, number: int) -> SentPart | None:
        """The part, having asked the platform about one that may or may not have arrived."""
        part, account = self.parts.get(number), self.outlet.account
        in_doubt = part and part.tries and not part.message
        if not (part and in_doubt and isinstance(account.adapter, FindsSends)):
            return part
        await self.commit()
        known = await self.outlet.parts.recent(account.name, self.place)
        attempt = Attempt(part.key, self.place, part.text, part.streaming, part.marked_at, known)
        try:
            found = await account.adapter.find(attempt)
        except (Uncertain, Refused):
            return part
        self.remember(replace(part, message=found, tries=part.tries - (found is None)))
        return self.parts[number]

    @asynccontextmanager
    async def paced(self) -> AsyncIterator[None]:
        await self.commit()
        if self.delivery.before_call:
            await self.delivery.before_call()
        async with self.outlet.pacer.call(self.place, self.private):
            self.outlet.lease.check()  # an edit is marked nowhere, so no commit would refuse it
            yield

    def remember(self, part: SentPart) -> None:
        if part.message:
            del self.outlet.unanswered[part.key]
        self.parts[part.number] = part
        self._unsaved.append(self.outlet.parts.save(self.delivery.row, self.place, part))

    def forget(self, number: int) -> None:
        self.parts.pop(number, None)
        self._unsaved.append(self.outlet.parts.forget(self.delivery.row, number))

    async def commit(self, *rows: Statement) -> None:
        """Called only before a wait, so that the last part's record shares the row's commit."""
        if batch := [*self._unsaved, *rows]:
            await self.outlet.store.database.commit(*batch)
            self._unsaved = []


class Unconfirmed(Refused):
    """It was sent as often as is fair, and the platform never said whether it arrived."""


async def give_up(
    store: Store, rows: Sequence[OutboxRow], state: GivenUp, cause: str | Refused
) -> None:
    """Takes one row, or all those of a digest."""
    reason, posts, told = redact(str(cause)), [], set()
    for row in rows:
        log.warning("Reply %d to %s %s: %s", row.id, describe(row.address), state, reason)
        origin = Origin.from_ref(row.output.ref)
        notices = [
            store.outbox.post(to, Output(text, is_notice=True))
            for to, text in _notices(row, origin, cause)
        ]
        if not (origin and origin.run):
            posts = notices
        elif (source := origin.run.source) not in told:
            told.add(source)  # a flood to a dead chat must not become one to the operator
            key = InputKey(f"undelivered {source} {describe(row.address)}", "")
            await store.inbox.accept(key, *notices, key_lasts=3600)
    ends = [
        store.outbox.remove(row.id)
        if _is_apology(row)
        else store.outbox.give_up(row.id, state, reason)
        for row in rows
    ]
    place = target_of(rows[0].address) if isinstance(cause, ChatGone) else None
    if isinstance(place, Place) and not place.thread:
        ends += await ScheduleTable(store).pause_in_dm(rows[0].address.outlet, place.chat, reason)
    await store.database.commit(*ends, *run_faults(store, rows, reason), *posts)
    for row in rows:
        store.wakeups.delivery_ended(row, state)


def run_faults(store: Store, rows: Sequence[OutboxRow], reason: str) -> list[Statement]:
    """A post that is not delivered fails its run."""
    return [RunTable(store).fault(run, NOT_DELIVERED + reason) for run in sorted(runs_of(rows))]


def runs_of(rows: Iterable[OutboxRow]) -> set[str]:
    return {run.id for row in rows if (run := run_in(row.output.ref))}


def _is_apology(row: OutboxRow) -> bool:
    """Such a notice is about another output, so it is not kept as a failure of its own."""
    return row.output.is_notice and not row.session and not row.output.ref


def _notices(
    row: OutboxRow, origin: Origin | None, cause: str | Refused
) -> list[tuple[Address, str]]:
    """None of them holds the output itself, which was not meant for another place."""
    if origin and origin.if_undelivered:
        return [origin.if_undelivered]
    if origin and origin.run:
        where, why = literal(describe(row.address)), literal(redact(str(cause)))
        text = f"A post of {literal(origin.run.source)} could not be delivered to {where}: {why}"
        return [(to, text) for to in origin.run.report_to if to != row.address]
    if isinstance(cause, ChatGone):
        home = origin.home if origin else None
        return [(address_of(row.address.outlet, home), _THREAD_GONE)] if home else []
    if isinstance(cause, Refused) and row.session and row.output.text:
        return [(row.address, _UNCONFIRMED if isinstance(cause, Unconfirmed) else _UNDELIVERED)]
    return []
