"""The index follows the log: through deletion, and from before there was an index."""

import asyncio
import random
import sqlite3
from contextlib import closing

import pytest

from kt_engine.errors import StoreError
from kt_engine.store.database import Statement
from kt_engine.store.migrate import migrate
from kt_engine.store.notes import Notes
from kt_engine.store.search.fts import scrub
from kt_engine.store.sqlite import Sqlite
from tests.engine.tools.memory.helpers import ANAS, BENS, log, move_mark

pytestmark = pytest.mark.sqlite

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


@pytest.mark.slow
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


@pytest.mark.slow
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
