"""Combines the posts that have piled up at one address, as many as fit in one message.

The rows stay in the outbox, each with its own session and run, and only get a digest's number.
That is one commit, made before any of them has a marked part. From then on they are sent, given up
and retried together, so a digest is looked for after a crash like any other message. Since it is
one message, a row that is erased or discarded meanwhile cannot shift the text of a later part.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

from kt_engine.session.outputs import Output
from kt_engine.store.outbox import OutboxRow
from kt_engine.util.threads import computed
from kt_gateway.core.delivery.marks import Delivery, commit_if_unchanged
from kt_gateway.core.delivery.outlet import Outlet
from kt_gateway.core.delivery.posting import REPEAT, final_text
from kt_gateway.db.addresses import Origin
from kt_gateway.db.posts import Posts

PILE = 10
"""Fewer posts than this are sent one by one."""
_MOST_ROWS = 200
_FENCE = re.compile(r"^ {0,3}```", re.MULTILINE)


async def combine(outlet: Outlet, waiting: Sequence[OutboxRow]) -> list[OutboxRow]:
    """Makes a digest that begins with the first row. Returns its rows, or none if there is none."""
    if len(waiting) < PILE:
        return []
    rows = await _fitting(outlet, await _alike(outlet, waiting[:_MOST_ROWS]))
    if len(rows) < 2:
        return []
    number, outbox = rows[0].id, outlet.store.outbox
    await commit_if_unchanged(outlet.store, rows, outbox.combine([row.id for row in rows], number))
    return [replace(row, digest=number) for row in rows]


def digest_delivery(outlet: Outlet, rows: Sequence[OutboxRow]) -> Delivery:
    """It opens or joins a thread only if all of its posts belong in that thread."""
    first, origins = rows[0], [Origin.from_ref(row.output.ref) for row in rows]
    assert first.digest is not None
    origin, keys = origins[0], {o.run.thread_key for o in origins if o and o.run}
    if origin and origin.run and len(keys) > 1:
        origin = replace(origin, run=replace(origin.run, thread_key=""))
    output = Output(_text(_texts(outlet, rows)), origin.ref if origin else "", verbatim=True)
    return Delivery(replace(first, id=first.digest, output=output), rows)


async def _alike(outlet: Outlet, rows: Sequence[OutboxRow]) -> list[OutboxRow]:
    """The rows that can go with the first. None overtakes an earlier post of its own source."""
    origins = [Origin.from_ref(row.output.ref) for row in rows]
    keys = {origin.run.thread_key for origin in origins if origin and origin.run}
    threads = await Posts(outlet.store).threads(keys, rows[0].address)
    begun = await outlet.parts.begun()
    chosen: list[OutboxRow] = []
    wanted, passed_over = None, set()
    for row, origin in zip(rows, origins, strict=True):
        run, output = origin.run if origin else None, row.output
        thread = threads.get(run.thread_key) if run else None
        source = (run.source if run else None, thread)
        # A reply to the digest goes to one creature, and one set of rules says whom it may ping.
        kind = (thread, run.creature, run.binds, origin.standing) if origin and run else ()
        stands_alone = output.files or output.choices or row.digest or row.id in begun
        if not chosen:
            if stands_alone:
                break
            wanted = kind
        if stands_alone or kind != wanted or source in passed_over:
            passed_over.add(source)
        else:
            chosen.append(row)
    return chosen


async def _fitting(outlet: Outlet, rows: list[OutboxRow]) -> list[OutboxRow]:
    limits, texts = outlet.account.adapter.limits, _texts(outlet, rows)
    size, count = limits.text - len(REPEAT), 0
    while count < len(rows) and len(_text(texts[: count + 1])) <= size:
        count += 1
    while count > 1:  # the platform's markup may take more room than ours
        pings = outlet.pings(Origin.from_ref(rows[0].output.ref))
        render = partial(limits.dialect, _text(texts[:count]), size, pings)
        if len(await computed(render, is_large=True)) <= 1:
            break
        count = count * 7 // 8
    return rows[:count]


def _texts(outlet: Outlet, rows: Iterable[OutboxRow]) -> list[str]:
    adapter = outlet.account.adapter
    texts = (final_text(row.output, Origin.from_ref(row.output.ref), adapter) for row in rows)
    return [text + "\n```" * (len(_FENCE.findall(text)) % 2) for text in texts]


def _text(texts: Iterable[str]) -> str:
    shown = [text for text in texts if text.strip()]
    heading = [f"**{len(shown)} posts**"] if len(shown) > 1 else []
    return "\n\n".join([*heading, *_counted(shown)])


def _counted(texts: Iterable[str]) -> Iterator[str]:
    """Only neighbours are counted as one, so that "down, up, down" still ends in "down"."""
    for text, same in groupby(texts):
        times = len(list(same))
        yield text if times == 1 else f"{text}\n({times} times)"
