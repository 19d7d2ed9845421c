"""/api/outbox"""

from typing import Literal

from pydantic import TypeAdapter

from kt_engine.errors import NotFoundError
from kt_engine.store.database import GuardError
from kt_engine.store.outbox import OutboxRow
from kt_gateway.db.addresses import describe
from kt_gateway.db.parts import Parts
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import BY_NUMBER, Page, Paging, Position, Time, View


class OutputView(View):
    id: int
    state: str
    """`pending`, `failed` or `expired`."""
    to: str
    session: str | None
    text: str
    reason: str
    queued_at: Time


class OutboxQuery(Paging):
    state: Literal["pending", "failed", "expired"] | None = None


class Retried(View):
    id: int


async def list_outbox(call: ApiCall, query: OutboxQuery) -> Page[OutputView]:
    """List the replies that have not been delivered, the oldest first."""
    outbox = call.services.store.outbox
    fetched = await outbox.undelivered(query.state, BY_NUMBER.read(query) or 0, query.to_fetch)
    rows, more = BY_NUMBER.cut(fetched, query, lambda row: row.id)
    return Page(items=[_view(row) for row in rows], next=more)


async def retry_output(call: ApiCall, id: str) -> Retried:
    """Send a failed or expired reply again."""
    store = call.services.store
    try:
        row = TypeAdapter[int](Position).validate_python(id)
        await store.database.commit(
            store.outbox.retry(row), Parts(store.database).allow_more_tries(row)
        )
    except (ValueError, GuardError):
        text = f"no reply {id[:100]} has failed or expired. /api/outbox lists them"
        raise NotFoundError(text) from None
    return Retried(id=row)


def _view(row: OutboxRow) -> OutputView:
    return OutputView(
        id=row.id,
        state=row.state,
        to=describe(row.address),
        session=row.session,
        text=row.output.text,
        reason=row.reason,
        queued_at=row.queued_at,
    )
