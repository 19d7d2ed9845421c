"""The index follows the log: through deletion, and from before there was an index."""

import asyncio
import random
import sqlite3
from contextlib import closing, suppress
from importlib.resources import files

import pytest

from kt_engine.errors import StoreError
from kt_engine.session.inputs import Handoff, Rewind
from kt_engine.store.database import Statement
from kt_engine.store.migrate import migrate
from kt_engine.store.notes import Notes
from kt_engine.store.search.fts import scrub
from kt_engine.store.search.indexing import backfill, is_behind
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search
from kt_engine.store.sqlite import Sqlite
from tests.engine.harness import ROOM
from tests.engine.tools.memory.helpers import ANAS, BENS, EVERYTHING, log, move_mark

pytestmark = pytest.mark.sqlite

MIGRATIONS = files("kt_engine.store") / "migrations"
CHECK = Statement("INSERT INTO passage_index (passage_index, rank) VALUES ('integrity-check', 1)")


async def test_a_deleted_session_and_its_forks_leave_the_index_and_then_the_files(memory):
    await memory.turn("my pin is zebracorn", "ana")
    await memory.use("ana", "remember", key="pin", text="zebracorn")
    await move_mark(memory.store)
    await memory.commit(*memory.store.sessions.fork("fork", "ana"))
    await memory.turn("zebracorn again", "fork")
    await memory.turn("my pin is my own", "ben")
    await memory.commit(memory.store.sessions.merge_audience(ANAS, BENS))
    await memory.commit(memory.store.sessions.delete("ana"), Notes(memory.store).erase(ANAS), CHECK)
    assert await memory.found("pin") == ["my pin is my own"]
    assert memory.on_disk("zebracorn")
    await scrub(memory.store.database)
    assert memory.on_disk("zebracorn") == []
    assert await memory.found("pin") == ["my pin is my own"]


async def test_scrubbing_an_index_of_many_pages_while_others_write(memory):
    chance = random.Random(1)

    def texts(mark):
        return [
            " ".join(f"{chance.getrandbits(40):x}{mark}" for _ in range(chance.randrange(1, 200)))
            for _ in range(20)
        ]

    for _ in range(20):
        await log(memory.store, "ana", texts("zebracorn"))
        await log(memory.store, "ben", texts("kept"))
    await memory.commit(memory.store.sessions.delete("ana"))
    scrubbing = asyncio.create_task(scrub(memory.store.database))
    while not scrubbing.done():
        await log(memory.store, "ben", ["meanwhile"])
    await scrubbing
    await memory.commit(CHECK)
    assert memory.on_disk("zebracorn") == [] and await memory.found("meanwhile")


async def test_a_row_that_has_moved_between_pages_leaves_no_copy(memory):
    chance, sessions = random.Random(1), [f"s{number}" for number in range(20)]
    for session in sessions:
        await memory.open(session, ANAS)
    for _ in range(12):
        for session in chance.choices(sessions, k=120):
            await log(memory.store, session, [f"zq{session}zq " * chance.randrange(1, 60)])
        await memory.commit(memory.store.sessions.delete(gone := sessions.pop()))
        await scrub(memory.store.database)
        assert memory.on_disk(f"zq{gone}zq") == []


async def test_a_scrub_waits_for_an_outside_reader(memory):
    await memory.turn("zebracorn", "ana")
    with closing(sqlite3.connect(memory.folder / "engine.db")) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM events").fetchall()
        await memory.commit(memory.store.sessions.delete("ana"))
        scrubbing = asyncio.create_task(scrub(memory.store.database))
        await memory.turn("still answered", "ben")
        assert not scrubbing.done()
    await scrubbing
    assert memory.on_disk("zebracorn") == []


async def forget_the_index(memory):
    """Leaves the file as a release without search did, and opens it again."""
    await memory.stop()
    with closing(sqlite3.connect(memory.folder / "engine.db")) as file:
        for table in ("vectors", "notes", "stretches", "index_backlog", "index_mark", "passages"):
            file.execute(f"DROP TABLE {table}")
        file.executescript(
            "DROP TABLE passage_index; DROP VIEW passage_tokens; DROP TRIGGER audience_merged"
        )
        for part in ("003_memory.sql", "003_memory.sqlite.sql"):
            file.executescript((MIGRATIONS / part).read_text())
    await memory.begin()


async def test_an_older_log_is_indexed_with_its_undoing_and_merging_across_kills(memory):
    await memory.turn("tea first")
    await memory.turn("tea undone")
    [undone] = await search(memory.store, "undone", EVERYTHING)
    await memory.engine.send("s", Rewind(undone.position))
    for fork in ("merged", "unmerged"):
        await memory.turn("hello")
        await memory.commit(*memory.store.sessions.fork(fork, "s"))
        await memory.turn(f"tea {fork}", fork)
    await memory.turn("sum up", "merged", handoff=Handoff("s", "", 3, "merge"))
    await log(memory.store, "ben", [f"filler {n}" for n in range(450)])
    await memory.commit(Statement("UPDATE events SET body = '{' WHERE body LIKE '%filler 7\"%'"))
    await forget_the_index(memory)
    await memory.turn("tea since")
    assert await memory.found("tea") == ["tea since"] and await is_behind(memory.store)

    cut_off = asyncio.create_task(backfill(memory.store))
    while not await memory.store.database.query("SELECT 1 FROM passages WHERE session = 'ben'"):
        pass
    cut_off.cancel()
    with suppress(asyncio.CancelledError):
        await cut_off
    await memory.begin()
    assert await is_behind(memory.store)
    await asyncio.gather(backfill(memory.store), backfill(memory.store))

    creatures = SearchScope.of_conversation((ROOM,), "c", "s")
    assert set(await memory.found("tea", creatures)) == {"tea first", "tea merged", "tea since"}
    assert len(await memory.found("tea")) == 5 and not await is_behind(memory.store)
    counted = "SELECT COUNT(*) FROM passages WHERE session = 'ben'"
    assert await memory.store.database.query(counted) == [(449,)]
    await memory.commit(CHECK)


async def test_the_tool_finds_an_older_log_by_itself(memory):
    await memory.turn("the boiler code is 4711")
    await forget_the_index(memory)
    assert "4711" in await memory.use("s", "search_memory", query="boiler")


async def test_a_migration_has_a_part_for_one_database_alone_and_runs_whole(tmp_path):
    database = await Sqlite.open(None)
    (tmp_path / "001_a.sql").write_text("CREATE TABLE a (x TEXT); CREATE TABLE b (x TEXT)")
    (tmp_path / "001_a.postgresql.sql").write_text("not for this one")
    trigger = "CREATE TRIGGER t AFTER INSERT ON a BEGIN INSERT INTO b VALUES (';');"
    (own := tmp_path / "001_a.sqlite.sql").write_text(trigger)
    with pytest.raises(StoreError, match="middle of a statement"):
        await migrate(database, "p", tmp_path)
    own.write_text(f"{trigger} END;")
    await migrate(database, "p", tmp_path)
    await database.commit(Statement("INSERT INTO a VALUES ('')"))
    assert await database.query("SELECT x FROM b") == [(";",)]
    await database.close()
