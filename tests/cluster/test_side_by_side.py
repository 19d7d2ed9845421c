"""What one writer at a time gave for free must also hold when commits overlap."""

import asyncio
from contextlib import suppress
from datetime import date

import pytest

from kt_engine.errors import StoreError
from kt_engine.models.messages import Usage
from kt_engine.session.inputs import Message, Stop
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.grants import Permit
from kt_engine.store.log import StoredContext
from kt_engine.store.notes import Notes
from kt_engine.store.search.fts import scrub
from kt_engine.store.search.words import search
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.room_log import RoomLine, RoomLog
from kt_gateway.db.runs import NewRun, RunTable
from kt_gateway.db.spending import BudgetKey, Spending
from kt_gateway.db.storage import postgres_store
from kt_gateway.maintenance.deletion import remove
from tests.engine.harness import ANA, HERE, ROOM
from tests.engine.tools.memory.helpers import EVERYTHING, log
from tests.waiting import until

PAUSE = Statement("SELECT pg_sleep(0.3)")


@pytest.fixture
async def store(database_url):
    async with postgres_store(database_url) as store:
        await store.database.commit(*(store.sessions.create(s, "c", "test", ROOM) for s in "st"))
        yield store


async def under_way(store, *batch):
    """Returns the task of a commit whose statements have run, and which has not ended."""
    task = asyncio.create_task(store.database.commit(*batch, PAUSE))
    sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"

    async def paused():
        return task.done() or await store.database.query(sleeping)

    await until(paused)
    return task


async def test_retention_spares_a_session_whose_input_is_being_accepted(store, tmp_path):
    accepting = await under_way(store, store.inbox.put("s", Message("hi", ANA)))
    assert await remove(store, DataFolder(tmp_path), ["s", "t"], store.clock.now() + 1) == 1
    await accepting
    assert len(await store.inbox.pending("s")) == 1


@pytest.mark.parametrize(("session", "limit"), [("s", 9), ("t", 1)])
async def test_two_nodes_overfill_neither_a_session_nor_a_pool(store, session, limit):
    table, task = RunTable(store), Message("go", ANA)
    for id, where in (("first", "s"), ("second", session)):
        await store.database.commit(table.add(NewRun(id, "x", None, "p", where, task, "", 9, 0)))
    first = await under_way(store, table.start("first", limit))
    with suppress(GuardError):
        await store.database.commit(table.start("second", limit))
    await first
    assert await table.running("p") == 1


async def test_a_stop_reaches_a_hand_off_that_is_being_committed(store):
    inbox, member = store.inbox, store.sessions.create("member", "c", "test", ROOM, parent="s")
    hand_off = inbox.unless_stopped("s", []), member, inbox.put("member", Message("go", ANA))
    first = await under_way(store, *hand_off)
    assert await store.database.commit(inbox.stop_family("s", Stop())) == [[("member",)]]
    await first


async def test_a_rooms_lines_appear_in_the_order_of_their_ids(store):
    room = RoomLog(store)
    first = await under_way(store, *room.add(HERE, RoomLine("person", "Ana", "one")))
    await store.database.commit(*room.add(HERE, RoomLine("person", "Ben", "two")))
    assert [line.text for line in await room.lines(HERE)] == ["one", "two"]
    await first


async def test_a_grant_can_be_given_twice_at_once(store):
    give = store.grants.give(Permit(ROOM, "c", "act"), ANA, 60)
    await asyncio.gather(await under_way(store, *give), store.database.commit(*give))
    assert len(await store.grants.in_force()) == 1


async def test_notes_keep_to_their_limit(store):
    await asyncio.gather(*(store.database.commit(PAUSE) for _ in range(8)))  # opens connections
    puts = (Notes(store).put(ROOM, "c", str(key), "text", most=3) for key in range(16))
    assert sum(await asyncio.gather(*puts)) == 3


async def test_long_terms_are_told_apart_and_a_deleted_one_is_not_found(store):
    stem = "".join(f"{number**7:x}" for number in range(2000))
    await log(store, "s", [f"{stem[:200]}a", f"{stem[:200]}b", stem])
    await log(store, "t", [f"{stem[:200]}a"])
    await store.database.commit(store.sessions.delete("t"))
    await scrub(store.database)
    hits = await search(store, f"{stem[:200]}a", EVERYTHING)
    assert [(hit.session, hit.position) for hit in hits] == [("s", 1)]


async def test_the_turns_of_two_processes_do_not_wait_for_each_other_and_add_up(store, monkeypatch):
    database, spending, day = store.database, Spending(store.database), date(2027, 3, 1)
    keys = [BudgetKey("total"), BudgetKey("creature", "c"), BudgetKey("model", "m")]
    keep_context = store.log.keep_context(StoredContext("hash", "{}"))

    def turn(shard):
        monkeypatch.setattr("kt_gateway.db.spending.OWN_SHARD", shard)
        return keep_context, spending.add(keys, day, Usage(5))

    await database.commit(*turn(1))
    stuck = await under_way(store, *turn(1), Statement("SELECT pg_sleep(600)"))
    await database.commit(*turn(2))
    await database.query(
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity"
        " WHERE datname = current_database() AND wait_event = 'PgSleep'"
    )
    with pytest.raises(StoreError):
        await stuck
    assert [spent.tokens_today for spent in (await spending.of(keys, day)).values()] == [10] * 3


async def test_pruning_waits_for_a_turn_that_is_taking_up_a_context(store):
    first = await under_way(store, store.log.keep_context(StoredContext("hash", "{}")))
    look = Statement("SELECT hash FROM contexts", lock="contexts")
    assert await store.database.commit(look) == [[("hash",)]]
    await first
