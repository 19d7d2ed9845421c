"""The routes that are for the operator alone: /api/schedules, /api/approvals and /api/outbox."""

from dataclasses import asdict
from typing import Annotated, Literal, Self

from pydantic import Field, TypeAdapter, model_validator

from kt_engine.errors import NotFoundError
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.waits import Verdict, denial
from kt_engine.util.text import Text, redact
from kt_gateway.core.delivery import undelivered
from kt_gateway.db.addresses import describe
from kt_gateway.members.audit import verdict_on
from kt_gateway.schedules.service import Schedules
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.runs import RunView, Waiting, get_run
from kt_gateway.web.api.sessions import find_own_session
from kt_gateway.web.api.shapes import (
    BY_NAME,
    BY_NUMBER,
    BY_TIME,
    Given,
    Page,
    Paging,
    Position,
    Time,
    View,
)


class ScheduleView(View):
    id: str
    origin: Literal["config", "trigger", "chat"]
    creature: str
    when: str
    """In words."""
    timezone: str
    next_at: Time | None
    paused: str
    """Why, if it is."""
    prompt: str
    text: str
    deliver_to: list[str]
    creator: str | None
    creator_name: str


async def list_schedules(call: ApiCall, query: Paging) -> Page[ScheduleView]:
    """List the schedules of the config, of creatures and from chats, by id."""
    fetched = await _schedules(call).page(query.to_fetch, BY_NAME.read(query) or "")
    rows, more = BY_NAME.cut(fetched, query, lambda row: row.id)
    return Page(items=[ScheduleView.model_validate(row) for row in rows], next=more)


async def get_schedule(call: ApiCall, schedule: str) -> ScheduleView:
    """Show a schedule."""
    return ScheduleView.model_validate(await _schedules(call).get(schedule))


async def delete_schedule(call: ApiCall, schedule: str) -> ScheduleView:
    """Delete a schedule that was made in a chat."""
    as_it_was = await get_schedule(call, schedule)
    await _schedules(call).delete(schedule)
    return as_it_was


async def list_schedule_runs(call: ApiCall, schedule: str, query: Paging) -> Page[RunView]:
    """List a schedule's runs, the latest first."""
    fetched = await _schedules(call).history(schedule, query.to_fetch, BY_NUMBER.read(query))
    runs, more = BY_NUMBER.cut(fetched, query, lambda run: run.number)
    return Page(items=[RunView.model_validate(run) for run in runs], next=more)


async def run_schedule(call: ApiCall, schedule: str, query: Waiting) -> RunView:
    """Run a schedule now. Its next due time stays."""
    receipt = await _schedules(call).run_now(schedule)
    return await get_run(call, receipt.run or "", query)


async def pause_schedule(call: ApiCall, schedule: str) -> ScheduleView:
    """Pause a schedule."""
    return ScheduleView.model_validate(await _schedules(call).pause(schedule))


async def resume_schedule(call: ApiCall, schedule: str) -> ScheduleView:
    """Resume a schedule. What fell due meanwhile is skipped."""
    return ScheduleView.model_validate(await _schedules(call).resume(schedule))


def _schedules(call: ApiCall) -> Schedules:
    return Schedules.serving(call.services)


class ApprovalView(View):
    ticket: str
    session: str
    creature: str
    principal: str
    """Whose turn it is."""
    action: str
    arguments: str
    """Exactly what would run, as JSON."""
    grantable: bool
    """Whether it may be approved `always`."""
    deadline: Time


class Decision(Given):
    verdict: Verdict
    reason: Annotated[Text, Field(max_length=2000)] = ""
    """For the model, when it is denied."""

    @model_validator(mode="after")
    def _reason_denies(self) -> Self:
        if self.reason and self.verdict is not Verdict.DENY:
            raise ValueError("a `reason` goes only with the verdict `deny`")
        return self


class Decided(View):
    ticket: str
    session: str
    verdict: Verdict


async def list_approvals(call: ApiCall, query: Paging) -> Page[ApprovalView]:
    """List the tool calls that wait for approval, the most pressing first."""
    store = call.services.store
    after = BY_TIME.read(query) or (0, "")
    fetched = [w for w in await store.waits.open() if w.action and (w.deadline, w.ticket) > after]
    waits, more = BY_TIME.cut(fetched, query, lambda wait: (wait.deadline, wait.ticket))
    items = [
        ApprovalView.model_validate(
            asdict(wait) | {"creature": session.creature, "arguments": redact(proposal.arguments)}
        )
        for wait in waits
        for session in await store.sessions.get_many([wait.session])
        if (proposal := await store.log.proposal(wait.session, wait.ticket))
    ]
    return Page(items=items, next=more)


async def decide_approval(call: ApiCall, ticket: str, body: Decision) -> Decided:
    """Allow a waiting call once or always, or deny it."""
    waits = call.services.store.waits
    if not (wait := await waits.find(ticket)) or not wait.action:
        raise NotFoundError(f"no call waits with ticket {ticket[:100]}. /api/approvals lists them")
    await find_own_session(call, wait.session)
    text = denial(body.reason) if body.verdict is Verdict.DENY else body.verdict
    await waits.answer(wait, text, call.caller.principal)
    call.audit(await verdict_on(wait, text, call.services.people))
    return Decided(ticket=ticket, session=wait.session, verdict=body.verdict)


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


class Discarded(View):
    id: int


async def list_outbox(call: ApiCall, query: OutboxQuery) -> Page[OutputView]:
    """List the replies that have not been delivered, the oldest first."""
    outbox = call.services.store.outbox
    fetched = await outbox.undelivered(query.state, BY_NUMBER.read(query) or 0, query.to_fetch)
    rows, more = BY_NUMBER.cut(fetched, query, lambda row: row.id)
    return Page(items=[_view(row) for row in rows], next=more)


async def retry_output(call: ApiCall, id: str) -> Retried:
    """Send a failed or expired reply again."""
    await undelivered.retry(call.services.store, [row := _row_id(id)])
    return Retried(id=row)


async def discard_output(call: ApiCall, id: str) -> Discarded:
    """Delete a reply that is waiting, has failed or has expired."""
    await undelivered.discard(call.services.store, [row := _row_id(id)])
    return Discarded(id=row)


def _row_id(id: str) -> int:
    try:
        return TypeAdapter[int](Position).validate_python(id)
    except ValueError:
        raise NotFoundError(f"there is no reply {id[:100]}. /api/outbox lists them") from None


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
