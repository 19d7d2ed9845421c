"""The totals that turns leave behind, and the plots that are made of them."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from kt_engine.store.database import Statement
from kt_gateway.studio.plots import plots_for
from kt_gateway.studio.wording import Times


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
        sql = "INSERT INTO turn_totals VALUES (?, ?, 0, 1, 2.0, 2.0, 100, 0.25)"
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
