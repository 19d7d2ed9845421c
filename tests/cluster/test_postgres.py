"""What the Database on PostgreSQL must do beyond the suites that it shares with SQLite's."""

import asyncio
import signal
import sys

import asyncpg
import pytest

from kt_engine.errors import ConfigError, StoreError
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.postgres import Postgres
from kt_engine.store.sqlite import Sqlite
from kt_gateway.db.storage import postgres_store
from tests.cluster.servers import PASSWORD
from tests.end_to_end.process import Process, write_config
from tests.waiting import until

ODD_TEXTS = ["\0", "a\0b", "\x01", "\x01\x01", "\x01\x02\0", "B", "a", "_", "é", "\\", "'?", ""]

# Eight transactions that each take one row's lock, and then run a given statement.
HOLDER = """
import asyncio, sys
from kt_engine.store.database import Statement
from kt_engine.store.postgres import Postgres

async def main(url, then):
    database = await Postgres.open(url)
    batch = Statement("UPDATE t SET n = n + 100 WHERE id = 1"), Statement(then)
    await asyncio.gather(*(database.commit(*batch) for _ in range(8)))

asyncio.run(main(*sys.argv[1:]))
"""


@pytest.fixture
async def database(database_url):
    database = await Postgres.open(database_url)
    await database.commit(
        Statement("CREATE TABLE t (id INTEGER PRIMARY KEY, n BIGINT)"),
        Statement("INSERT INTO t VALUES (1, 0), (2, 0)"),
    )
    yield database
    await database.close()


def add_to(id):
    return Statement("UPDATE t SET n = n + 1 WHERE id = ?", [id])


async def test_rows_have_the_types_that_sqlite_gives(database):
    sqlite = await Sqlite.open(None)
    sql = "SELECT ?, ?, ?, ?, ?, ? IS NULL, 1 = 1, SUM(?), 3 / 2.0, 4 / 2.0, substr('a?c', ?, 1)"
    values = ["a", b"\0b", 2**40, 0.1, None, None, 2**40, 2]
    assert repr(await database.query(sql, *values)) == repr(await sqlite.query(sql, *values))
    await sqlite.close()


async def test_any_text_comes_back_whole_and_in_sqlites_order(database):
    add = "INSERT INTO cursors VALUES ('a', ?, ?)"
    await database.commit(*(Statement(add, [text, text]) for text in ODD_TEXTS))
    rows = await database.query("SELECT value FROM cursors ORDER BY name")
    assert [value for (value,) in rows] == sorted(ODD_TEXTS)
    assert await database.query("SELECT value FROM cursors WHERE name = ?", "a\0b") == [("a\0b",)]


async def test_a_select_can_be_a_guard(database):
    sql = "SELECT 1 FROM t WHERE id = ? FOR SHARE"
    assert await database.commit(Statement(sql, [1], guard=True), add_to(2)) == [[(1,)], []]
    with pytest.raises(GuardError):
        await database.commit(add_to(2), Statement(sql, [9], guard=True))
    assert await database.query("SELECT n FROM t WHERE id = 2") == [(1,)]


async def test_an_empty_batch_waits_for_those_under_way(database):
    slow = asyncio.create_task(database.commit(add_to(1), Statement("SELECT pg_sleep(0.3)")))
    await asyncio.sleep(0)
    await database.commit()
    assert await database.query("SELECT n FROM t WHERE id = 1") == [(1,)]
    await slow


async def test_batches_that_deadlock_are_both_done_once(database):
    pause = Statement("SELECT pg_sleep(0.2)")
    await asyncio.gather(
        database.commit(add_to(1), pause, add_to(2)), database.commit(add_to(2), pause, add_to(1))
    )
    assert await database.query("SELECT n FROM t") == [(2,), (2,)]


@pytest.mark.parametrize(
    "then", ["SELECT pg_sleep(0.5)", "SELECT pg_sleep(0.5), repeat('x', 50000000)"]
)
async def test_a_frozen_process_loses_its_locks(database, database_url, then):
    holder = await asyncio.create_subprocess_exec(sys.executable, "-c", HOLDER, database_url, then)
    try:
        sleeping = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
        await until(lambda: database.query(sleeping))
        holder.send_signal(signal.SIGSTOP)
        await database.commit(add_to(1))  # it would give up before eight had each had their turn
        assert await database.query("SELECT n % 100 FROM t WHERE id = 1") == [(1,)]
    finally:
        holder.kill()
        await holder.wait()


async def test_long_work_is_not_cut_off_and_holds_up_nothing_else(database):
    slow = [database.scan("SELECT pg_sleep(7)") for _ in range(2)]
    work = asyncio.gather(*slow, database.commit(add_to(1), Statement("SELECT pg_sleep(7)")))
    await database.commit(add_to(2))
    assert await database.query("SELECT n FROM t ORDER BY id") == [(0,), (1,)]
    await work
    assert await database.query("SELECT n FROM t ORDER BY id") == [(1,), (1,)]


@pytest.mark.parametrize(
    ("fault", "cause"), [("stop", "Connect call"), ("kill", ""), ("freeze", "no answer")]
)
async def test_every_call_fails_without_the_server_and_works_when_it_is_back(
    database, postgres, fault, cause
):
    postgres.freeze() if fault == "freeze" else await getattr(postgres, fault)()
    calls = [database.query("SELECT 1"), database.scan("SELECT 1"), database.purge()]
    calls += [database.commit(add_to(1), add_to(2)) for _ in range(40)]
    errors = await asyncio.gather(*calls, return_exceptions=True)
    assert {type(error) for error in errors} == {StoreError}
    assert f"127.0.0.1:{postgres.port}" in str(errors[-1]) and cause in str(errors[-1])
    assert PASSWORD not in repr(errors)
    await postgres.start()
    await database.commit(add_to(1))
    assert await database.query("SELECT n FROM t ORDER BY id") == [(1,), (0,)]


async def test_a_query_outlasts_another_nodes_change_to_its_table(database, database_url):
    assert await database.query("SELECT * FROM t WHERE id = 1") == [(1, 0)]
    other = await asyncpg.connect(database_url)
    await other.execute("ALTER TABLE t ADD COLUMN more TEXT")
    await other.close()
    assert await database.query("SELECT * FROM t WHERE id = 1") == [(1, 0, None)]


async def test_nodes_that_start_together_make_the_tables_once(postgres, database):
    url, table = (
        await postgres.new_database(tables=False),
        "SELECT * FROM migrations ORDER BY 1, 2",
    )

    async def start():
        async with postgres_store(url) as store:
            return await store.database.query(table)

    assert await asyncio.gather(*(start() for _ in range(6))) == [await database.query(table)] * 6


async def test_a_database_that_cannot_be_used_says_why_and_keeps_the_password(postgres):
    await postgres.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    for url, cause in [
        (postgres.url("latin"), "UTF8"),
        (postgres.url("missing"), "does not exist"),
        (postgres.url().replace(PASSWORD, f"{PASSWORD}2"), "authentication failed"),
        (postgres.url().replace(PASSWORD, f"{PASSWORD}/x"), "Percent-encode"),
    ]:
        with pytest.raises(StoreError, match=cause) as raised:
            await Postgres.open(url)
        assert PASSWORD not in str(raised.value)


@pytest.mark.parametrize("command", [["backup"], ["restore", "old.tar.gz"]])
async def test_sqlites_own_commands_say_what_to_use(tmp_path, database_url, postgres, command):
    cluster = {"database": database_url, "temporal": f"127.0.0.1:{postgres.port}"}
    write_config(tmp_path, cluster=cluster)
    finished = await Process(tmp_path).run(*command)
    assert finished.code == 2 and "pg_dump" in finished.output


async def test_without_the_extra_it_says_what_to_install(database_url, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    with pytest.raises(ConfigError, match="its `cluster` extra"):
        await postgres_store(database_url).__aenter__()
