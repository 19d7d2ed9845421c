"""Retries or discards what has not been delivered, for the command line, the API and `/stop`."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from kt_engine.errors import NotFoundError
from kt_engine.session.parties import Address
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.store import Store
from kt_gateway.core.delivery.marks import run_faults, runs_of
from kt_gateway.db.addresses import Origin, describe
from kt_gateway.db.parts import Parts
from kt_gateway.db.runs import RunTable


async def given_up_like(store: Store, last: int) -> list[int]:
    """Lists a failed or expired row, and the earlier such rows for its address."""
    given_up = await _given_up(store)
    [named] = _named(given_up, [last], "has failed or expired")
    return [row.id for row in given_up if row.address == named.address and row.id <= last]


async def retry(store: Store, ids: Collection[int] | None) -> int:
    """Queues failed or expired rows again, or all of them, and returns how many.

    A row brings the rest of its digest along, since they share the record of their sends.
    """
    given_up = await _given_up(store)
    keys = {row.digest or row.id for row in _named(given_up, ids, "has failed or expired")}
    rows = [row for row in given_up if (row.digest or row.id) in keys]
    mended = runs_of(rows) - runs_of(row for row in given_up if (row.digest or row.id) not in keys)
    with suppress(GuardError):
        await store.database.commit(
            *(store.outbox.retry(row.id) for row in rows),
            *map(Parts(store.database).allow_more_tries, keys),
            *map(RunTable(store).redeliver, sorted(mended)),
        )
        return len(rows)
    raise NotFoundError("someone else has just retried or discarded it")


async def discard(
    store: Store, ids: Collection[int] | None, *, state: str | None = None, to: str | None = None
) -> int:
    """Discards the rows named, or else all in a state and for a place, and returns how many."""
    rows = [
        row
        for row in _named(await store.outbox.undelivered(state), ids, "is in the outbox")
        if to in (None, describe(row.address))
    ]
    await store.database.commit(*await discarding(store, rows, "discarded"))
    return len(rows)


async def discarding(store: Store, rows: Sequence[OutboxRow], reason: str) -> list[Statement]:
    """A worker that has one of the rows in hand finds that out when it marks its next part.

    A row with an unfinished preview is emptied instead, so that the worker takes that down.
    """
    parts, outbox = Parts(store.database), store.outbox
    previewed = await parts.previewed() if rows else set()
    statements = run_faults(store, rows, reason)
    for row in rows:
        if row.id in previewed and row.state == "pending":
            statements += [parts.keep_all_but_last(row.id), outbox.empty(row)]
        else:
            statements.append(outbox.discard(row))
    return statements


async def long_replies(store: Store, address: Address, size: int) -> list[tuple[OutboxRow, Origin]]:
    """Lists what takes more than one message of that size: any reply, and a post once begun."""
    rows = await store.outbox.pending(address)
    long = [row for row in rows if len(row.output.text) > size and not row.output.choices]
    begun = await Parts(store.database).begun() if long else set()
    return [
        (row, origin)
        for row in long
        if (origin := Origin.from_ref(row.output.ref)) and (not origin.run or row.id in begun)
    ]


async def _given_up(store: Store) -> list[OutboxRow]:
    return [row for row in await store.outbox.undelivered() if row.state != "pending"]


def _named(rows: list[OutboxRow], ids: Collection[int] | None, what: str) -> list[OutboxRow]:
    if ids is None:
        return rows
    if unknown := set(ids) - {row.id for row in rows}:
        raise NotFoundError(f"no reply {min(unknown)} {what}")
    return [row for row in rows if row.id in ids]
