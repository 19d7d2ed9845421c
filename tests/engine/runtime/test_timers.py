"""Timings, and the triggers that go by them."""

from datetime import datetime
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

import kt_engine as kt
from kt_engine.config.timing import Cron, parse_cron
from kt_engine.errors import ConfigError
from kt_engine.runtime.io_modules import run_io_modules
from kt_engine.util.background import in_background
from tests.engine.harness import settings_of
from tests.waiting import until
from tests.world import last_word, parrot


def firings(line, start, count, form):
    zone = ZoneInfo("Europe/Paris")
    dues = Cron(parse_cron(line), zone.key).after(datetime.fromisoformat(start).timestamp())
    return " ".join(f"{datetime.fromtimestamp(due, zone):{form}}" for due in islice(dues, count))


@pytest.mark.parametrize(
    ("field", "days", "words"),
    [
        ("0", "Sun Sun", "on Sunday"),
        ("7", "Sun Sun", "on Sunday"),
        ("1-5", "Mon Tue Wed Thu Fri Mon", "on Monday through Friday"),
        ("mon-fri", "Mon Tue Wed Thu Fri Mon", "on Monday through Friday"),
        ("Fri-Sun", "Fri Sat Sun Fri", "on Friday through Sunday"),
    ],
)
def test_weekdays_are_crons_and_are_described_as_they_fire(field, days, words):
    line = f"0 9 * * {field}"
    assert firings(line, "2027-03-01T00:00Z", len(days.split()), "%a") == days
    assert words in str(Cron(parse_cron(line), "UTC"))


@pytest.mark.parametrize(
    ("line", "start", "times"),
    [
        ("0 8 * * *", "2027-03-27T00:00Z", "27/08:00+0100 28/08:00+0200"),
        ("0 8 * * *", "2027-10-30T00:00Z", "30/08:00+0200 31/08:00+0100"),
        ("30 2 * * *", "2027-03-28T00:00Z", "28/03:00+0200 29/02:30+0200"),
        ("0,30 2 * * *", "2027-03-28T00:00Z", "28/03:00+0200 29/02:00+0200"),
        ("30 2 * * *", "2027-10-31T00:00Z", "31/02:30+0200 01/02:30+0100"),
        ("30 2 * * *", "2027-10-31T01:10Z", "01/02:30+0100 02/02:30+0100"),
        ("30 * * * *", "2027-10-31T00:00Z", "31/02:30+0200 31/02:30+0100"),
    ],
)
def test_clock_changes_follow_the_written_rule(line, start, times):
    assert firings(line, start, 2, "%d/%H:%M%z") == times


async def test_an_agent_runs_its_timers_in_its_own_session(bench, model):
    model.respond = parrot
    triggers = [
        {"type": "timer", "interval": 0.02, "prompt": "often"},
        {"type": "timer", "interval": "1h", "immediate": True, "prompt": "immediate"},
        {"type": "timer", "prompt": "never"},
    ]
    folder = bench.creature(triggers=triggers, startup_trigger={"prompt": "start"})
    async with await kt.Agent.build(folder, models=settings_of(model), pwd=folder):
        await until(lambda: model.requests[4:])
    assert sorted(map(last_word, model.requests[:5])) == ["immediate", *["often"] * 3, "start"]
    assert len(model.requests[4].messages) == 9


async def test_a_cron_trigger_waits_for_its_time_in_its_zone(bench, model):
    model.respond = parrot
    cron = {"type": "cron", "cron": "15 7 * * *", "timezone": "Asia/Tokyo", "prompt": "morning"}
    due = datetime.fromisoformat("2027-03-01T22:15Z").timestamp()
    bench.clock.skip(due - 6 * 3600 - bench.clock.now())
    await bench.start(creature=bench.creature(triggers=[cron]))
    async with in_background(run_io_modules(bench.engine, bench.engine.creatures["c"], "s")):
        await bench.clock.skip_until(lambda: model.requests or bench.clock.now() > due, step=3601)
        await bench.ended()
    [first, *_] = await bench.store.log.read("s")
    assert first.at >= due and list(map(last_word, model.requests)) == ["morning"]


@pytest.mark.parametrize(
    ("trigger", "problem"),
    [
        ({"type": "timr"}, "Did you mean `timer`"),
        ({"type": "timer", "intervall": 5}, "Did you mean `interval`"),
        ({"type": "timer", "interval": 0}, "more than nothing"),
        ({"type": "cron"}, "cron: this key is required"),
        ({"type": "cron", "cron": "61 * * * *"}, "impossible minute"),
        ({"type": "cron", "cron": "0 0 */20 * 1#5"}, "no date matches"),
        ({"type": "startup", "module": "own.py"}, "has no module"),
    ],
)
async def test_a_bad_trigger_is_refused_at_its_line(bench, trigger, problem):
    with pytest.raises(ConfigError, match=rf"config.yaml:\d+: triggers.0.*{problem}"):
        await kt.Agent.build(bench.creature(triggers=[trigger]), llm="echo")
