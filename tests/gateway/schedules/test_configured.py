"""Schedules from `gateway.yaml` and from a creature's triggers."""

import asyncio
import re

import pytest

from kt_engine.errors import ConfigError, ConflictError
from kt_gateway.cli.reports.check import check_gateway
from kt_gateway.schedules.scheduler import Scheduler
from tests.emulators.models import fails, says
from tests.emulators.slack import Slack
from tests.gateway.schedules.helpers import ended, instant, listed, schedules, start, travel
from tests.waiting import until
from tests.world import heard, relay

HOURLY = {"cron": "0 * * * *", "prompt": "Check"}


@pytest.fixture(autouse=True)
def monday_morning(world):
    travel(world, "2027-03-01T06:50Z")


def to(world, place=None):
    return {"deliver_to": f"{world.chat.type}:{(place or world.chat.room).chat}"}


async def hours_pass(world, name, first, last):
    for count in range(first, last + 1):
        world.clock.skip(3600)
        runs = await ended(world, name, count)
        await world.settled()
    return [run.status for run in runs]


@pytest.mark.slow
async def test_the_alarm_rings_long_before_the_backstop_and_a_text_needs_no_model(
    world, chat, model
):
    await start(world, schedules={"tick": {"every": 1, "text": "Tick"} | to(world)})
    first, second, *_ = await ended(world, "tick", 2)
    await world.shows(chat.room, "Tick")
    assert (second.due_at - first.due_at, model.requests) == (pytest.approx(1), [])


async def test_after_downtime_each_catches_up_once_within_its_grace_or_is_missed(world, model):
    jobs = {f"early{n}": {"cron": f"{n} 7 * * *", "prompt": "Early"} for n in range(10)}
    jobs |= {f"often{n}": {"cron": "*/20 * * * *", "prompt": "Often"} for n in range(10)}
    settings = {"schedules": jobs, "scheduling": {"max_concurrent": 3}}
    await start(world, **settings)
    await world.stop()
    travel(world, "2027-03-01T11:05Z")
    model.respond = lambda request: relay(request) if request.messages[1:] else world.work.call
    await world.start()
    await world.work.begun(3)
    for number in range(10):
        [missed] = await ended(world, f"early{number}", 1)
        assert (missed.status, missed.error[:6]) == ("missed", "1 run ")
        await ended(world, f"often{number}", 1)
    assert await world.gateway.services.runs.table.backlogs() == {"schedules": 7}
    world.work.finish()
    for number in range(10):
        missed, run = await ended(world, f"often{number}", 2)
        assert (missed.status, missed.error[:7]) == ("missed", "12 runs")
        assert (run.status, run.due_at) == ("done", instant("2027-03-01T11:00Z"))
    assert world.work.runs == 10


async def test_a_very_long_gap_is_one_row_and_one_run(world):
    await start(world, schedules={"tick": {"cron": "* * * * *", "prompt": "Go"}})
    travel(world, "2029-03-01T06:50:10Z")
    missed, run = await ended(world, "tick", 2)
    assert missed.error.startswith("Over 1000 runs")
    assert run.due_at == instant("2029-03-01T06:50Z")


async def test_a_one_off_runs_however_late_unless_it_was_stale_from_the_start(world, chat):
    soon, stale = {"at": "2027-03-01T09:00", "text": "Soon"}, {"at": "2026-01-01", "text": "Stale"}
    settings = {"schedules": {"soon": soon | to(world), "stale": stale | to(world)}}
    await start(world, **settings)
    await world.stop()
    travel(world, "2027-03-09T00:00Z")
    await start(world, **settings)
    await world.shows(chat.room, "late: it was due Mon 2027-03-01 09:00 UTC")
    await start(world, **settings)
    await world.settled()
    assert len(chat.seen(chat.room)) == 1
    assert [run.status for run in await ended(world, "stale", 1)] == ["missed"]


async def test_a_run_is_never_joined_by_the_next(world, model):
    await start(world, schedules={"slow": HOURLY | {"timeout": "1d"}})
    model.script(world.work.call)
    world.clock.skip(3600)
    await world.work.begun()
    world.clock.skip(3600)
    [skipped] = await ended(world, "slow", 1)
    assert (skipped.status, skipped.error) == ("missed", "The run before had not ended.")
    with pytest.raises(ConflictError, match="has not ended"):
        await schedules(world).run_now("slow")
    world.work.finish()
    await ended(world, "slow", 2)
    assert await hours_pass(world, "slow", 3, 3) == ["done", "missed", "done"]


async def test_rival_schedulers_and_a_clock_set_back_repeat_nothing(world, model):
    await start(world, schedules={"check": HOURLY})
    world.clock.skipped += 3600
    await asyncio.gather(*(Scheduler(world.gateway.services).round() for _ in range(3)))
    await ended(world, "check", 1)
    await schedules(world).pause("check")
    world.clock.skipped -= 3600
    await schedules(world).resume("check")
    world.clock.skip(3600)
    await Scheduler(world.gateway.services).round()
    assert (await listed(world, "check")).next_at == instant("2027-03-01T08:00Z")
    assert (len(await schedules(world).history("check")), len(model.requests)) == (1, 1)


@pytest.mark.slow
async def test_failures_in_a_row_pause_it_and_its_owner_is_told_once(world, chat, model):
    settings = {"schedules": {"check": HOURLY}, "scheduling": {"pause_after": 2}}
    await start(world, **settings)
    model.script(fails(400), says("Fine"), fails(400), fails(400, "No such model"), fails(400))
    assert await hours_pass(world, "check", 1, 4) == ["failed", "done", "failed", "failed"]
    told = await world.shows(chat.dm(world.owner), "paused the schedule check")
    assert "No such model" in told.text
    assert "!schedules resume check" in told.text  # Slack would refuse it with a slash
    world.clock.skip(7200)
    await start(world, **settings)
    assert "resumed" in await world.dm(world.owner, "!schedules resume check")
    assert (await hours_pass(world, "check", 5, 6))[4:] == ["failed", "done"]
    assert sum("has paused" in post.text for post in chat.posted) == 1


async def test_failures_that_no_one_has_acted_on_are_found_at_the_next_start(world, chat, model):
    await start(world, schedules={"check": HOURLY})
    model.script(fails(400), fails(400))
    await hours_pass(world, "check", 1, 2)
    await start(world, schedules={"check": HOURLY}, scheduling={"pause_after": 2})
    await world.shows(chat.dm(world.owner), "failed 2 times in a row")


async def test_a_failed_send_is_retried_without_the_model(world, chat, model):
    await start(world, schedules={"check": HOURLY | to(world)})
    chat.inject("send", 1, 1)
    world.clock.skip(3600)
    await world.clock.skip_until(lambda: chat.seen(chat.room), step=0.1)
    assert (chat.texts(chat.room), len(model.requests)) == (["re Check"], 1)


async def test_requests_grow_only_in_a_named_session(world, model):
    kept = HOURLY | {"prompt": "Recall", "session": "diary"}
    await start(world, schedules={"fresh": HOURLY, "kept": kept})
    for count in range(1, 6):
        await hours_pass(world, "fresh", count, count)
        await ended(world, "kept", count)
    fresh = [heard(request) for request in model.requests if "Check" in heard(request)]
    assert [text.count("last report") for text in fresh] == [0, 1, 1, 1, 1]
    assert [len(text) for text in fresh[1:]] == [len(fresh[1])] * 4
    assert max(heard(request).count("re Recall") for request in model.requests) == 4


async def test_a_run_sees_its_last_report_unless_that_was_for_other_people(world, chat, model):
    await start(world, schedules={"watch": HOURLY | {"text": "On the hour"} | to(world)})
    model.script(says("db1 is down"), says("db2 is down"), says("As before. [SILENT]"))
    model.script(fails(400), says("All are up"))
    await hours_pass(world, "watch", 1, 5)
    shown = [re.findall(r"report, of (.*?)\..*\n(.*)", heard(asked)) for asked in model.requests]
    db1, db2 = (
        [("Mon 2027-03-01 07:50 UTC", "db1 is down")],
        [("Mon 2027-03-01 08:50 UTC", "db2 is down")],
    )
    assert shown == [[], db1, db2, db2, db2]

    await start(world, schedules={"watch": HOURLY | to(world, chat.dm(world.ben))})
    await hours_pass(world, "watch", 6, 6)
    assert "All are up" not in heard(model.requests[5])


async def test_an_idle_gateway_asks_no_model(world, model):
    await start(world)
    world.clock.skip(7 * 86400)
    await world.settled()
    assert model.requests == []


@pytest.mark.parametrize("chat", [Slack], indirect=True)
async def test_each_run_has_a_post_of_its_own_in_the_channel(world, chat):
    await start(world, schedules={"check": HOURLY | {"session": "one"} | to(world)})
    await hours_pass(world, "check", 1, 2)
    assert chat.texts(chat.room) == ["re Check"] * 2


async def test_a_restart_takes_up_changes_and_keeps_the_rest(world):
    every = {"every": "5h", "prompt": "Fetch https://example.com/?key=kept-out-of-the-table"}
    every["deliver_to"] = "http://127.0.0.1:9/kept-out-of-the-table"
    await start(world, schedules={"moved": HOURLY, "gone": HOURLY, "same": every})
    before = await listed(world, "same")
    await schedules(world).pause("moved")
    world.clock.skip(120)
    moved = {"cron": "0 9 * * *", "timezone": "Asia/Tokyo", "prompt": "Go"}
    await start(world, schedules={"moved": moved, "same": every, "new": HOURLY})
    assert [info.id for info in await schedules(world).page()] == ["moved", "new", "same"]
    assert [info.id for info in await schedules(world).page(1, after="moved")] == ["new"]
    assert await listed(world, "same") == before
    assert (await listed(world, "moved")).paused
    assert (await schedules(world).resume("moved")).next_at == instant("2027-03-02T00:00Z")
    assert "kept-out" not in str(await world.store.database.query("SELECT * FROM schedules"))


async def test_triggers_become_schedules_and_run_once_beside_a_module(world, chat, model):
    triggers = [
        {"type": "timer", "interval": 3600, "immediate": True, "prompt": "timer"} | to(world),
        {"name": "noon", "type": "cron", "cron": "0 12 * * *", "prompt": "cron"} | to(world),
        {"module": "own.py", "class": "Quiet"},
    ]
    creatures = world.creature(triggers=triggers, startup_trigger={"prompt": "start"} | to(world))
    (world.folder / "creature/own.py").write_text("class Quiet:\n def wait_for_trigger(_): pass")
    for count in (1, 2):
        await start(world, creatures=creatures)
        await ended(world, "worker.timer", count)
        await ended(world, "worker.startup", count)
        await world.settled()
    travel(world, "2027-03-01T12:00:01Z")
    await ended(world, "worker.noon", 1)
    await ended(world, "worker.timer", 4)
    await world.settled()
    assert sorted(chat.texts(chat.room)) == ["re cron", *["re start"] * 2, *["re timer"] * 3]
    assert len(model.requests) == 6


async def test_a_creatures_own_output_hears_its_timers(world):
    own = {"module": "own.py", "class": "Own"}
    creatures = world.creature(triggers=[{"type": "timer", "prompt": "tick"}, own], output=own)
    (diary := world.folder / "diary").touch()
    (world.folder / "creature/own.py").write_text(
        "import pathlib\nclass Own:\n def wait_for_trigger(_): pass\n"
        f" def write(_, text): pathlib.Path({str(diary)!r}).write_text(text)"
    )
    await start(world, creatures=creatures)
    await listed(world, "worker.timer")
    world.clock.skip(61)
    await until(lambda: diary.read_text() == "re tick")


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"cron": "0 0 30 2 *"}, r"cron: .*impossible day-of-month"),
        ({"cron": "0 0 9 * * *"}, r"cron: .*five fields"),
        ({"cron": "@daily", "timezone": "Europe/Pariss"}, r"timezone: .*`Europe/Paris`"),
        ({"cron": "*/90 * * * *"}, r"cron: `\*/90` starts again after 60"),
        ({"cron": "0 */36 * * *"}, r"cron: `\*/36` starts again after 24"),
        ({"at": "soon"}, r"at: write a date"),
        ({"every": "0.1s"}, r"every: the shortest"),
        ({"every": "1h", "cron": "@daily"}, "just one of"),
        ({}, "just one of"),
    ],
)
async def test_a_bad_timing_is_refused_at_its_line(world, keys, problem):
    world.configure(schedules={"job": {"prompt": "Go"} | keys})
    with pytest.raises(ConfigError, match=rf"gateway.yaml:\d+: schedules.job.*{problem}"):
        check_gateway(world.folder / "gateway.yaml")


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"deliver_to": "web:operator@workr"}, "Did you mean `worker`"),
        ({"deliver_to": "telegran:1"}, "Did you mean `telegram`"),
        ({"deliver_to": "nowhere"}, "write platform:chat"),
        ({"interval": 0.1}, "one second"),
    ],
)
async def test_a_trigger_is_checked_against_the_gateway(world, keys, problem):
    world.configure(creatures=world.creature(triggers=[{"type": "timer"} | keys]))
    with pytest.raises(ConfigError, match=rf"worker.triggers.timer.*{problem}"):
        check_gateway(world.folder / "gateway.yaml")
