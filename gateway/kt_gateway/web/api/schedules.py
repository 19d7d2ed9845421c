"""/api/schedules"""

from typing import Literal

from kt_gateway.schedules.service import Schedules
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.runs import RunView, Waiting, get_run
from kt_gateway.web.api.shapes import BY_NAME, BY_NUMBER, Page, Paging, Time, View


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
