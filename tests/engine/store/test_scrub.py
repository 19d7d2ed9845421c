"""A scrub goes in steps, between which others write, and at any of which it may be killed."""

import os
import random
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from kt_engine.session.parties import Audience
from kt_engine.store import retiring, sqlite_scrub
from kt_engine.store.search.fts import scrub
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from tests.disk import has_text
from tests.engine.tools.memory.helpers import log, move_mark

pytestmark = pytest.mark.sqlite

# It stops before each commit, and goes on when it is sent a line.
STEPPED = """
import contextlib, pathlib, runpy, sys
scrub = runpy.run_path(sys.argv[1])
scrub["main"].__globals__.update(_STEP_CHARACTERS=20_000, _STEP_BLOCKS=30, _STEP_SECONDS=0.001)
step = scrub["Scrubber"]._step

@contextlib.contextmanager
def stepped(self):
    with step(self) as run:
        yield run
        print("within", flush=True), input()
    print("between", flush=True), input()

scrub["Scrubber"]._step = stepped
scrub["main"](pathlib.Path(sys.argv[2]))
"""


@pytest.fixture
async def store(tmp_path):
    store, chance = await Store.open(await Sqlite.open(tmp_path / "a.db")), random.Random(1)
    names = ["zebracorn", "kept", *(f"other{number}" for number in range(8))]
    for name in names:
        await store.database.commit(store.sessions.create(name, "c", "h", Audience("person", name)))
    for name in chance.choices(names, k=100):
        texts = [f"{name} w{chance.getrandbits(30)} " * chance.randrange(1, 60) for _ in range(4)]
        await log(store, name, texts)
    await move_mark(store)
    yield store
    await store.database.close()


def steps(file):
    command = [sys.executable, "-c", STEPPED, sqlite_scrub.__file__, file]
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, bufsize=1) as child:
        try:
            for line in child.stdout:
                yield line.strip()
                child.stdin.write("\n")
            assert child.wait() == 0
        finally:
            child.kill()


def check(file):
    with closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        database.execute(
            "INSERT INTO passage_index (passage_index, rank) VALUES ('integrity-check', 1)"
        )


def traces(folder):
    return [file.name for file in folder.iterdir() if has_text(file, "zebracorn")]


@pytest.mark.slow
async def test_others_write_search_and_delete_between_any_two_steps(store, tmp_path):
    await store.database.commit(store.sessions.delete("zebracorn"))
    count = 0
    for place in steps(tmp_path / "a.db"):
        assert await search(store, "kept", SearchScope(None))
        if place == "between":
            other, count = Audience("person", f"other{count % 8}"), count + 1
            await log(store, "kept", ["meanwhile"])
            await move_mark(store)
            merge = store.sessions.merge_audience(other, Audience("person", "all"))
            await store.database.commit(merge if count % 2 else store.sessions.delete(other.id))
            check(tmp_path / "a.db")
    assert count > 8 and traces(tmp_path) == []
    assert len(await search(store, "meanwhile", SearchScope(None), 200)) == count


@pytest.mark.slow
async def test_a_kill_at_any_step_harms_nothing_and_the_next_scrub_finishes(store, tmp_path):
    schema = "SELECT name FROM sqlite_master ORDER BY name"
    before = await store.database.query(schema)
    await store.database.commit(store.sessions.delete("zebracorn"))
    for last in range(0, 100, 3):
        with closing(steps(tmp_path / "a.db")) as places:
            ended = len(list(zip(range(last + 1), places, strict=False))) <= last
        await log(store, "kept", ["meanwhile"])
        check(tmp_path / "a.db")
        if ended:
            break
    await scrub(store.database)
    assert last > 12 and traces(tmp_path) == [] and await store.database.query(schema) == before


@pytest.mark.parametrize("setting", ["page_size=512", "page_size=65536", "auto_vacuum=INCREMENTAL"])
async def test_what_another_program_deleted_without_zeroing_goes_too(tmp_path, setting):
    with closing(sqlite3.connect(file := tmp_path / "a.db", isolation_level=None)) as other:
        other.executescript(f"PRAGMA {setting}; PRAGMA secure_delete=OFF; CREATE TABLE t (x)")
        # Some kept rows look like b-tree pages where they overflow.
        kept = [(bytes([n % 14]) * n * 700 + os.urandom(n),) for n in range(120)]
        rows = [row for n in range(120) for row in (kept[n], ("zebracorn" * n * n,))]
        other.execute("BEGIN").executemany("INSERT INTO t VALUES (?)", rows).execute("COMMIT")
        other.execute("DELETE FROM t WHERE typeof(x) = 'text'")
    assert traces(tmp_path)
    await scrub(database := await Sqlite.open(file))
    assert traces(tmp_path) == [] and await database.query("SELECT x FROM t") == kept
    assert await database.query("PRAGMA integrity_check") == [("ok",)]
    await database.close()


async def test_a_retired_session_is_out_of_reach_before_its_log_has_gone(store):
    database, theirs = store.database, Audience("person", "zebracorn")
    await database.commit(*store.sessions.fork("fork", "zebracorn"))
    await log(store, "zebracorn", ["zebracorn"] * 500)
    await database.commit(*retiring.retire(["zebracorn"]))
    assert await search(store, "zebracorn", SearchScope(None)) == []
    assert await store.listing.page("used", None, audience=theirs) == []
    assert await store.sessions.get_many(["zebracorn", "fork"]) == []
    with pytest.raises(Exception, match="cannot write"):  # its input would be deleted with it
        await database.commit(store.sessions.create("zebracorn", "c", "h", theirs))

    commits, commit = [], database.commit
    database.commit = lambda *batch: commits.append(batch) or commit(*batch)
    await retiring.delete_logs(database, await retiring.retired(database))
    assert len(commits) >= 3 and max(len(batch[0].values) for batch in commits) <= 200
    assert not await database.query("SELECT 1 FROM events WHERE session IN ('zebracorn', 'fork')")
