"""What every Database and the Store over it must do."""

import asyncio
import sqlite3
from contextlib import aclosing, closing

import pytest

from kt_engine.errors import SessionLockedError, StoreError
from kt_engine.session.events import ContextChanged, LogEntry
from kt_engine.session.inputs import Message
from kt_engine.session.outputs import Output
from kt_engine.store.codec import INPUTS
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.inbox import InputKey
from kt_engine.store.migrate import migrate
from kt_engine.store.search.vectors import passage_texts
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from tests.databases import open_database
from tests.engine.harness import ANA, HERE, ROOM


@pytest.fixture(params=["file", "memory"])
async def store(request, tmp_path):
    store = await Store.open(
        await open_database(tmp_path / "db" if request.param == "file" else None)
    )
    await store.database.commit(
        store.sessions.create("s", "c", "test", ROOM), Statement("CREATE TABLE t (n INT UNIQUE)")
    )
    yield store
    await store.database.close()


def insert(number):
    return Statement("INSERT INTO t VALUES (?)", [number])


async def append(store, session, after, name):
    await store.log.append(
        session, [LogEntry(after + 1, 0, ContextChanged(name))], after=after, turn=None
    )


async def test_a_batch_that_fails_is_undone_alone(store):
    commit = store.database.commit
    outcomes = await asyncio.gather(
        commit(insert(1)),
        commit(insert(2), insert(1)),
        commit(insert(3), Statement("DELETE FROM t WHERE n = 9", guard=True)),
        commit(insert(4), insert("\ud83c")),
        commit(insert(5)),
        return_exceptions=True,
    )
    assert [type(outcome) for outcome in outcomes] == [
        list,
        StoreError,
        GuardError,
        StoreError,
        list,
    ]
    assert await store.database.query("SELECT n FROM t ORDER BY n") == [(1,), (5,)]


def test_decoding_keeps_no_id_in_a_cache():
    stored = INPUTS.encode(Message("Hello", ANA, ref="message 1"))
    first, second = INPUTS.decode(*stored), INPUTS.decode(*stored)
    assert first == second and first.ref is not second.ref


async def test_a_query_that_fails_or_is_cancelled_spoils_none_beside_it(store):
    await store.database.commit(insert(1), insert(2))
    asked = ["SELECT MIN(n) FROM t", "SELECT 3", "SELECT nothing FROM t", "SELECT MAX(n) FROM t"]
    queries = [asyncio.create_task(store.database.query(sql)) for sql in asked]
    await asyncio.sleep(0)
    queries[1].cancel()
    least, cancelled, failed, most = await asyncio.gather(*queries, return_exceptions=True)
    assert (least, most) == ([(1,)], [(2,)])
    assert (type(cancelled), type(failed)) == (asyncio.CancelledError, StoreError)


@pytest.mark.sqlite
async def test_a_full_disk_stores_nothing_and_is_survived(store):
    commit = store.database.commit
    await commit(Statement("PRAGMA max_page_count = 1"))
    with pytest.raises(StoreError, match="full"):
        await store.inbox.accept(InputKey("m1", "c"), insert("x" * 100_000))
    await commit(Statement("PRAGMA max_page_count = 100000"))
    assert await store.inbox.accept(InputKey("m1", "c"), insert(1))
    assert await store.database.query("SELECT n FROM t") == [(1,)]


async def test_an_input_counts_once_for_each_creature_with_its_callers_rows(store):
    put, accept = store.inbox.put("s", Message("hi", ANA)), store.inbox.accept
    outcomes = await asyncio.gather(
        *(accept(InputKey("m1", "c"), put, insert(n)) for n in range(3))
    )
    assert outcomes == [True, False, False]
    assert await store.database.query("SELECT n FROM t") == [(0,)]
    assert await accept(InputKey("m1", "another"), put)
    assert len(await store.inbox.pending("s")) == 2


async def test_only_the_latest_claim_to_an_open_turn_may_write(store):
    await store.database.commit(Statement("UPDATE sessions SET turn_principal = 'ana'"))
    frozen = (await store.log.claim("s")).session
    holder = (await store.log.claim("s")).session
    with pytest.raises(SessionLockedError):
        await append(store, frozen, 0, "stale")
    await append(store, holder, 0, "fresh")
    assert [entry.event.hash for entry in await store.log.read("s")] == ["fresh"]


async def test_a_session_at_rest_goes_to_the_first_claim_that_appends(store):
    first, second = await store.log.claim("s"), await store.log.claim("s")
    await store.log.append(first.session, [], after=0, turn=None)
    with pytest.raises(SessionLockedError):
        await append(store, second.session, 0, "late")
    await store.log.append(first.session, [], after=0, turn=None, is_first=False)
    assert await store.log.read("s") == []


async def test_a_query_that_is_not_quick_leaves_the_event_loop_free(store):
    count = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 300000)"
    slow = asyncio.create_task(store.database.query(f"{count} SELECT MAX(i) FROM n"))
    rounds = 0
    while not slow.done():
        await asyncio.sleep(0)
        rounds += 1
    assert slow.result() == [(300_000,)] and rounds > 3


async def test_deleting_a_session_takes_its_descendants_and_leaves_its_keys(store):
    await store.inbox.accept(InputKey("m1", "c"), store.inbox.put("s", Message("hi", ANA)))
    await append(store, (await store.log.claim("s")).session, 0, "one")
    await store.database.commit(*store.sessions.fork("f", "s"), *store.sessions.fork("g", "f"))
    assert [entry.position for entry in await store.log.read("g")] == [1, 2, 3]
    await store.database.commit(store.sessions.delete("s"))
    for table in ("sessions", "events", "inbox"):
        assert await store.database.query(f"SELECT * FROM {table}") == []
    assert not await store.inbox.accept(InputKey("m1", "c"))


async def test_a_reply_takes_over_its_sessions_draft(store):
    draft = await store.outbox.draft("s", HERE, head=0)
    assert await store.outbox.draft("s", HERE, head=0) == draft
    assert await store.outbox.pending(HERE) == []
    for text in ("one", "two"):
        await store.database.commit(*store.outbox.reply("s", HERE, Output(text)))
    first, second = await store.outbox.pending(HERE)
    assert (first.id, first.output.text, second.output.text) == (draft.id, "one", "two")


async def test_no_draft_is_made_for_a_log_that_has_moved_on(store):
    await append(store, (await store.log.claim("s")).session, 0, "one")
    assert await store.outbox.draft("s", HERE, head=0) is None
    assert await store.database.query("SELECT * FROM outbox") == []


async def test_an_empty_list_of_ids_matches_nothing(store):
    assert await store.sessions.get_many([]) == []
    assert await passage_texts(store.database, []) == {}


async def test_migrations_run_once_whole_or_not_at_all_and_never_backwards(store, tmp_path):
    (tmp_path / "001_a.sql").write_text("INSERT INTO t VALUES (1); -- a; remark")
    await asyncio.gather(*(migrate(store.database, "p", tmp_path) for _ in range(2)))
    (second := tmp_path / "002_b.sql").write_text("INSERT INTO t VALUES (2); NONSENSE;")
    with pytest.raises(StoreError):
        await migrate(store.database, "p", tmp_path)
    second.write_text("INSERT INTO t VALUES (3);")
    await migrate(store.database, "p", tmp_path)
    assert await store.database.query("SELECT n FROM t ORDER BY n") == [(1,), (3,)]
    second.unlink()
    with pytest.raises(StoreError, match="Upgrade"):
        await migrate(store.database, "p", tmp_path)


async def test_an_event_from_a_later_release_is_not_misread(store):
    await append(store, (await store.log.claim("s")).session, 0, "one")
    await store.database.commit(Statement("UPDATE events SET version = 2"))
    with pytest.raises(StoreError, match="later release"):
        await store.log.read("s")


@pytest.mark.sqlite
async def test_an_unreadable_file_is_reported_and_kept(tmp_path):
    (file := tmp_path / "db").write_bytes(damaged := b"not a database" * 100)
    with pytest.raises(StoreError, match="left as it is"):
        await Sqlite.open(file)
    assert file.read_bytes() == damaged


@pytest.mark.sqlite
async def test_commits_are_durable_and_another_processs_are_noticed(tmp_path):
    database = await Sqlite.open(tmp_path / "db")
    pragmas = (Statement(f"PRAGMA {name}") for name in ("synchronous", "secure_delete"))
    assert await database.commit(*pragmas) == [[(2,)], [(1,)]]
    async with aclosing(database.outside_writes()) as writes:
        await anext(writes)
        with closing(sqlite3.connect(tmp_path / "db")) as other:
            other.execute("CREATE TABLE t (n)")
        await asyncio.wait_for(anext(writes), 10)
    await database.close()
