"""`kt-gateway migrate`."""

import asyncio
import sqlite3
from contextlib import closing
from importlib.resources import files

import asyncpg
import pytest

from kt_engine.session.outputs import Output
from kt_engine.store.database import Statement
from kt_engine.store.postgres import TABLES
from kt_engine.store.read_only import ReadOnlySqlite
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.storage import postgres_store
from tests.end_to_end.helpers import request_in
from tests.end_to_end.process import COMMAND, Process, write_config
from tests.engine.harness import HERE, ROOM
from tests.engine.tools.memory.helpers import log
from tests.waiting import until
from tests.world import heard, relay


@pytest.fixture
async def url(postgres):
    yield (url := await postgres.new_database(tables=False))
    await postgres.drop_database(url)


@pytest.fixture
async def source(tmp_path, url, postgres):
    """A fork that is stored ahead of its parent, odd text, and an outbox that has been emptied."""
    write_config(tmp_path, cluster={"database": url, "temporal": f"127.0.0.1:{postgres.port}"})
    async with (folder := DataFolder(tmp_path / "data")).store() as store:
        await store.database.commit(
            *(store.sessions.create(name, "c", "gateway", ROOM) for name in ("child", "s")),
            Statement("UPDATE sessions SET parent = 's', fork_position = 0 WHERE id = 'child'"),
            Statement("INSERT INTO scratchpad VALUES ('s', 'odd', ?)", ["a\0b\x01\n\\N 🎉"]),
            *[store.outbox.post(HERE, Output("delivered"))] * 3,
            Statement("DELETE FROM outbox"),
        )
        await log(store, "s", [f"café number {number}" for number in range(1200)])
        vector = Statement("INSERT INTO vectors SELECT MIN(id), 'm', ? FROM passages", [b"\0\xff"])
        await store.database.commit(vector)
    return folder


def migrate(folder):
    return Process(folder.path.parent).run("migrate")


async def contents(url):
    async with postgres_store(url) as store:
        query = store.database.query
        tables = {table: await query(f"SELECT * FROM {table}") for (table,) in await query(TABLES)}
    return {table: set(rows) for table, rows in tables.items() if rows and table != "migrations"}


async def test_every_row_arrives_and_no_id_is_used_again(source, url):
    before = source.database.read_bytes()
    finished = await migrate(source)
    assert finished.code == 0 and "1,200  events" in finished.output, finished.output
    assert source.database.read_bytes() == before
    tables = ("sessions", "scratchpad", "events", "passages", "vectors")
    read = ReadOnlySqlite(source.database).read
    assert await contents(url) == {table: set(read(f"SELECT * FROM {table}")) for table in tables}
    async with postgres_store(url) as store:
        assert len(await search(store, "cafe 1199", SearchScope((ROOM,)))) == 1
        await store.database.commit(store.outbox.post(HERE, Output("new")))
        assert [row.id for row in await store.outbox.pending(HERE)] == [4]

    copied, again = await contents(url), await migrate(source)
    assert again.code == 1 and "not empty" in again.output
    assert await contents(url) == copied


async def test_a_file_of_the_first_release_is_moved_and_left_as_it_was(source, url):
    source.database.unlink()
    with closing(sqlite3.connect(source.database)) as old:
        script = (files("kt_engine.store") / "migrations" / "001_sessions.sql").read_text()
        old.executescript(
            script.replace("BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT")
            + "CREATE TABLE migrations (package, version, PRIMARY KEY (package, version));"
            " INSERT INTO migrations VALUES ('kt_engine', 1);"
            " INSERT INTO input_keys VALUES ('m1', 'c', 5)"
        )
    before = source.database.read_bytes()
    assert (finished := await migrate(source)).code == 0, finished.output
    assert await contents(url) == {"input_keys": {("m1", "c", 5.0)}}
    assert source.database.read_bytes() == before


async def test_it_refuses_a_served_folder_and_a_table_that_it_would_lose(source, url):
    with source.serving():
        assert "Stop it first" in (await migrate(source)).output
    async with source.store() as store:
        await store.database.commit(Statement("CREATE TABLE recipes (name TEXT)"))
    finished = await migrate(source)
    assert finished.code == 2 and "recipes" in finished.output
    assert await contents(url) == {}


@pytest.mark.parametrize("trouble", ["kill", "write"])
async def test_a_kill_or_a_write_half_way_leaves_the_target_empty(source, url, trouble):
    await contents(url)  # which makes the tables
    other = await asyncpg.connect(url)
    await other.execute(
        "CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS"
        " 'BEGIN PERFORM set_config(''lock_timeout'', ''0'', true), pg_advisory_xact_lock(7);"
        " RETURN NULL; END';"
        " CREATE TRIGGER stall AFTER INSERT ON passages EXECUTE FUNCTION stall();"
        " SELECT pg_advisory_lock(7)"
    )
    process = await asyncio.create_subprocess_exec(
        COMMAND, "migrate", cwd=source.path.parent, stderr=asyncio.subprocess.PIPE
    )
    try:
        await until(lambda: other.fetch("SELECT 1 FROM pg_locks WHERE NOT granted"), timeout=60)
        if trouble == "kill":
            process.kill()
        else:
            async with source.store() as store:
                await store.database.commit(store.sessions.hold("s", True))
    finally:
        await other.close()
        _, output = await process.communicate()
    assert trouble == "kill" or b"the file changed" in output
    assert await contents(url) == {}
    assert (await migrate(source)).code == 0


async def test_a_moved_installation_resumes_its_sessions_schedules_and_approvals(
    world, chat, model, cluster
):
    schedule = {"every": "1h", "text": "Bins out.", "deliver_to": f"telegram:{world.cleo}"}
    settings = {"creatures": world.creature(require_approval="work"), "schedules": {"b": schedule}}
    world.work.finish()
    model.respond = relay
    await world.start(**settings)
    await world.dm(world.ben, "my word is quince")
    model.script(world.work.call)
    await chat.say(world.owner, dm := chat.dm(world.owner), "deploy")
    request = await request_in(world, dm)
    await world.command(world.owner, dm, "status")  # the send is on record
    await world.stop()
    async with DataFolder(world.folder / "data").store() as store:  # its hour has passed
        await store.database.commit(Statement("UPDATE schedules SET next_at = next_at - 3600"))

    world.configure(cluster=cluster, **settings)
    assert (finished := await Process(world.folder).run("migrate")).code == 0, finished.output
    async with Process(world.folder):
        await world.shows(chat.dm(world.cleo), "Bins out.")
        await chat.press(world.owner, request, "Allow once")
        await world.shows(dm, "got finished")
        await chat.say(world.ben, chat.dm(world.ben), "again")
        await world.shows(chat.dm(world.ben), "re again")
    assert "quince" in heard(model.requests[-1]) and world.work.runs == 1
    assert chat.texts(chat.dm(world.ben)) == ["re quince", "re again"]
