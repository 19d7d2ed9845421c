"""The totals that turns leave behind, and the plots that are made of them."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from kt_engine.store.database import Statement
from kt_gateway.db.turn_totals import totals_between
from kt_gateway.web.studio.pages.overview import plots_for
from kt_gateway.web.studio.wording import Times
from tests.emulators.models import calls, fails, says
from tests.waiting import until

SCOUT = {"name": "scout", "description": "Looks.", "system_prompt": "Look."}


async def test_turns_are_counted_and_timed_without_the_wait_for_a_person(studio, world, model):
    await studio.start(creatures=world.creature(subagents=[SCOUT], require_approval="whoami"))
    model.script(world.work.call, calls("scout", task="Look"), says("Seen"), says("Done"))
    run = await studio.send("slow", wait=0)
    await world.work.begun()
    world.clock.skip(30)
    world.work.finish()
    runs = [await studio.ended(run["id"])]

    model.script(calls("whoami"), says("Asked"), fails(400))
    run = await studio.send("gated", wait=0)
    [wait] = await until(lambda: studio.every("/api/approvals"))
    world.clock.skip(600)
    await studio.post(f"/api/approvals/{wait['ticket']}", verdict="once")
    runs += [await studio.ended(run["id"]), await studio.send("broken")]

    [totals] = await totals_between(world.store.database, [0, 2**40])
    assert (totals.turns, totals.failed, totals.timed) == (3, 1, 1)
    assert totals.seconds == totals.slowest == pytest.approx(90, abs=60)
    assert totals.tokens == sum(run["tokens"] for run in runs)
    text = (await studio.page("/")).text
    assert "Turns 3 1 failed" in text and f"Spend {totals.tokens:,} tokens" in text


@pytest.mark.parametrize("name", ["Asia/Kathmandu", "Europe/Berlin"])
async def test_a_day_is_the_gateways_own_also_when_its_clocks_change(studio, world, name):
    await studio.start()
    zone, database = ZoneInfo(name), world.store.database

    def at(day, hour, minute):
        return int(datetime(2027, 3, day, hour, minute, tzinfo=zone).timestamp())

    for since, turns in {
        at(27, 23, 45): 1,
        at(28, 0, 0): 2,
        at(28, 23, 45): 4,
        at(29, 0, 0): 8,
    }.items():
        sql = "INSERT INTO turn_totals VALUES (?, ?, 0, 1, 2.0, 2.0, 100, 0.25, 0)"
        await database.commit(Statement(sql, [since, turns]))
    turns, latency, spend = await plots_for("month", database, Times(at(29, 0, 20), zone))
    assert [(bar.label, bar.text, bar.height) for bar in turns.bars[-3:]] == [
        ("27 Mar", "1 turn", 12.5),
        ("28 Mar", "6 turns", 75),
        ("29 Mar", "8 turns", 100),
    ]
    assert (len(turns.bars), latency.figure, spend.figure) == (30, "2 s", "$1.00")
    hours, *_ = await plots_for("day", database, Times(at(29, 0, 20), zone))
    assert [(bar.label, bar.text) for bar in hours.bars[-2:]] == [
        ("23:00", "4 turns"),
        ("00:00", "8 turns"),
    ]
