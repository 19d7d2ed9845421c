"""Schedules: what is due, and what became of each run."""

from itertools import islice

from kt_gateway.db.schedules import ScheduleTable, source_of
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.schedules import get_schedule, list_schedule_runs, list_schedules
from kt_gateway.web.studio.page import PageContent, Query

_AHEAD = 5


async def show_all(call: ApiCall, query: Query) -> PageContent:
    page, table = await list_schedules(call, query.paging), call.services.runs.table
    last_runs = {s.id: run for s in page.items for run in await table.history(source_of(s.id), 1)}
    return PageContent(
        "schedules.html", schedules=page.items, last_runs=last_runs, query=query, more=page.next
    )


async def show(call: ApiCall, schedule: str, query: Query) -> PageContent:
    found = await get_schedule(call, schedule)
    runs = await list_schedule_runs(call, schedule, query.paging)
    stored = await ScheduleTable(call.services.store).get(schedule)
    ahead = []
    if stored and found.next_at:
        ahead = [found.next_at, *islice(stored.timing.after(found.next_at), _AHEAD - 1)]
    return PageContent(
        "schedule.html", schedule=found, ahead=ahead, runs=runs.items, query=query, more=runs.next
    )
