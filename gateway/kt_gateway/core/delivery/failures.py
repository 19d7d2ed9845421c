"""Giving up on an output, and telling whoever should know."""

import logging
from typing import Literal

from kt_adapters import ChatGone, Refused
from kt_engine.session.outputs import Output
from kt_engine.session.parties import Address
from kt_engine.store.inbox import InputKey
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.store import Store
from kt_engine.util.text import redact
from kt_gateway.core.notices import literal
from kt_gateway.db.addresses import Origin, address_of, describe
from kt_gateway.db.runs import RunTable

log = logging.getLogger(__name__)

GivenUp = Literal["failed", "expired"]

_THREAD_GONE = "A side thread is gone, so I could not answer there. Please ask it again."
_UNDELIVERED = "This chat refused my reply. Whoever runs me can find it in my outbox."
_UNCONFIRMED = "My reply may not have reached you. Whoever runs me can find it in my outbox."


class Unconfirmed(Refused):
    """It was sent as often as is fair, and the platform never said whether it arrived."""


async def give_up(store: Store, row: OutboxRow, state: GivenUp, cause: str | Refused) -> None:
    reason, origin = redact(str(cause)), Origin.from_ref(row.output.ref)
    log.warning("Reply %d to %s %s: %s", row.id, describe(row.address), state, reason)
    rows = [store.outbox.give_up(row.id, state, reason)]
    if origin and origin.run:
        rows.append(RunTable(store).fault(origin.run.id, f"not delivered: {reason}"))
    notices = _notices(row, origin, cause)
    posts = [store.outbox.post(to, Output(text)) for to, text in notices]
    if origin and origin.run:  # a flood to a dead chat must not become one to the operator
        key = InputKey(f"undelivered {origin.run.source} {describe(row.address)}", "")
        await store.inbox.accept(key, *posts, key_lasts=3600)
        posts = []
    await store.database.commit(*rows, *posts)


def _notices(
    row: OutboxRow, origin: Origin | None, cause: str | Refused
) -> list[tuple[Address, str]]:
    """None of them holds the output itself, which was not meant for another place."""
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
