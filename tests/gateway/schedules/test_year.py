"""A year of the real gateway, against due times that are worked out without any cron library."""

import random
from bisect import bisect
from contextlib import AsyncExitStack
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest

from kt_gateway.config.load import load_config
from tests.databases import running_alone
from tests.end_to_end.process import write_config
from tests.gateway.schedules.helpers import instant
from tests.waiting import SkippingClock, until

START, END, HOUR = instant("2027-01-01T00:10Z"), instant("2028-01-01T00:10Z"), 3600
DAILY = {
    "Europe/Paris": time(2, 30),  # skipped in spring, repeated in autumn
    "America/New_York": time(1, 30),  # repeated in autumn
    "America/Santiago": time(0, 0),  # its clocks change at midnight
    "Australia/Lord_Howe": time(2, 15),  # by half an hour
}


def first_showing(day, at, zone):
    """The first minute at which the wall clock has got to that time."""
    wanted = datetime.combine(day, at)
    moment = wanted.replace(tzinfo=zone).astimezone(UTC) - timedelta(minutes=61)
    while moment.astimezone(zone).replace(tzinfo=None) < wanted:
        moment += timedelta(minutes=1)
    return moment.timestamp()


def year_of(at, zone, weekdays=range(7)):
    days = (date(2026, 12, 31) + timedelta(days=number) for number in range(368))
    dues = (first_showing(day, at, ZoneInfo(zone)) for day in days if day.weekday() in weekdays)
    return [due for due in dues if START < due <= END]


@pytest.mark.slow
async def test_a_year_of_restarts_and_sleep_fires_every_occurrence_once(tmp_path):
    given, expected = {}, {}
    for zone, at in DAILY.items():
        city = zone.partition("/")[2]
        given[city] = {"cron": f"{at.minute} {at.hour} * * *", "timezone": zone}
        given[f"{city}-sunday"] = {"cron": "0 8 * * 0", "timezone": zone}
        expected[city], expected[f"{city}-sunday"] = year_of(at, zone), year_of(time(8), zone, [6])
        assert len(expected[city]) == 365
    write_config(
        tmp_path,
        models={"default": {"provider": "echo"}},
        retention={"runs": "400d"},
        schedules={name: keys | {"prompt": "Go", "grace": "23h"} for name, keys in given.items()},
    )
    config, clock, dice = load_config(tmp_path / "gateway.yaml"), SkippingClock(), random.Random(7)
    every_due = sorted(due for dues in expected.values() for due in dues)
    clock.skip(START - clock.now())

    async def caught_up():
        sql = "SELECT COUNT(finished_at), (SELECT COUNT(*) FROM schedules) FROM runs"
        return await database.query(sql) == [(bisect(every_due, clock.now()), len(given))]

    async with AsyncExitStack() as serving:
        database = (
            await serving.enter_async_context(running_alone(config, clock))
        ).services.store.database
        await until(caught_up)
        while (left := END - clock.now()) > 0:
            step, fate = min(dice.uniform(10, 22) * HOUR, left), dice.random()
            if fate < 0.05:  # down, and cut off once more just as it starts to catch up
                await serving.aclose()
                clock.skip(step)
                async with running_alone(config, clock) as brief:
                    for _ in range(dice.randrange(8)):
                        await brief.services.store.database.query("SELECT 1")
                gateway = await serving.enter_async_context(running_alone(config, clock))
                database = gateway.services.store.database
            elif fate < 0.5:  # asleep: the date moves on, and no timer does
                clock.skipped += step
                clock.skip(59)
            else:
                clock.skip(step)
            await until(caught_up)
        runs = await database.query("SELECT source, due_at, status, finished_at FROM runs")
    for name, dues in expected.items():
        assert sorted(due for source, due, *_ in runs if source == f"schedule:{name}") == dues
    assert {status for _, _, status, _ in runs} == {"done"}
    assert all(finished >= due for _, due, _, finished in runs)
