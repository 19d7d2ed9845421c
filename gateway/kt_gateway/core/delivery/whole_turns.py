"""Sends a turn's remarks and files with its answer, where `Limits.whole_turns` asks for that.

The rows stay apart in the outbox. Their parts are stored under the first row's id, so a send that
a crash cut off is known as such even if a later row has joined it since.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from kt_adapters import Adapter
from kt_engine.session.parties import Address
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.store import Store
from kt_gateway.core.delivery.marks import Delivery
from kt_gateway.core.delivery.posting import final_text
from kt_gateway.db.addresses import Origin


async def ready_rows(store: Store, address: Address) -> tuple[list[OutboxRow], bool]:
    """The pending rows that can go, and whether others wait for the answer of an open turn."""
    waiting = {row.session for row in await store.outbox.pending(address) if _leads_up(row)}
    sessions = await store.sessions.get_many([id for id in waiting if id]) if waiting else []
    ended = {session.id for session in sessions if not session.turn_principal}
    # They are read again, since a turn that has just ended has added its answer.
    rows, ready = await store.outbox.pending(address), []
    for row in reversed(rows):
        if row.session and not _leads_up(row):
            ended.add(row.session)
        if not _leads_up(row) or row.session in ended:
            ready.append(row)
    return ready[::-1], len(ready) < len(rows)


def with_its_answer(first: OutboxRow, queue: Iterable[OutboxRow]) -> list[OutboxRow]:
    """The first row of a queue, and the rest of its turn's."""
    rows = []
    for row in queue:
        if (row.session, row.output.ref) == (first.session, first.output.ref):
            rows.append(row)
            if not _leads_up(row):
                break
    return rows


def joined(rows: Sequence[OutboxRow], adapter: Adapter) -> Delivery:
    origin = Origin.from_ref(rows[0].output.ref)
    texts = (final_text(replace(row.output, files=()), origin, adapter) for row in rows)
    output = replace(
        rows[-1].output,
        text="\n\n".join(filter(None, texts)),
        files=tuple(file for row in rows for file in row.output.files),
        verbatim=True,
        is_notice=False,
        is_interim=False,
    )
    return Delivery(replace(rows[0], output=output), rows)


def _leads_up(row: OutboxRow) -> bool:
    output = row.output
    is_partial = output.is_interim or (output.files and not output.text)
    return bool(row.session and is_partial and not row.digest)
