"""What a release stored still opens, whole. `populate.py` says what is in each archive."""

import hashlib
import itertools
import sqlite3
import tarfile
import time
from contextlib import closing
from pathlib import Path

import pytest

import kt_engine as kt
from kt_engine.session.events import LogEntry
from kt_engine.store.codec import EVENTS, INPUTS
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.restore import restore
from tests.emulators.models import calls
from tests.gateway.maintenance.helpers import SECRET
from tests.released.populate import deliver_hook, settings
from tests.visitors import PASSWORD, visiting
from tests.world import heard, relay, results

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
ARCHIVES = [HERE / "format-1.tar.gz"]
MIGRATIONS = HERE / "migrations.sha256"

pytestmark = pytest.mark.sqlite
each_format = pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)


def row_counts(file):
    with closing(sqlite3.connect(file)) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        return {t: database.execute(f"SELECT count(*) FROM {t}").fetchone()[0] for (t,) in tables}


@each_format
async def test_no_row_is_lost_and_every_record_is_read(archive, tmp_path):
    with tarfile.open(archive) as opened:
        (before := tmp_path / "before.db").write_bytes(opened.extractfile("gateway.db").read())
    restore(folder := DataFolder(tmp_path / "data"), archive)
    async with folder.store() as store:
        sessions = [id for (id,) in await store.database.query("SELECT id FROM sessions")]
        logs = [await store.log.read(session) for session in sessions]
        waiting = await store.inbox.pending("parked")
    after = row_counts(folder.database)
    assert [table for table, rows in row_counts(before).items() if after[table] < rows] == []
    if archive == ARCHIVES[-1]:  # or a new kind has no example
        assert {type(entry.event) for log in logs for entry in log} == set(EVENTS._kinds)
        assert {type(pending.input) for pending in waiting} == set(INPUTS._kinds)
    with kt.SessionReader(folder.database, sessions[0]) as reader:
        assert {type(entry) for entry in reader.events()} == {LogEntry}


@each_format
async def test_a_gateway_takes_up_all_that_was_left_and_remembers_the_rest(
    archive, world, chat, model
):
    made = restore(DataFolder(world.folder / "data"), archive)
    world.clock.skip(made.made_at - time.time())
    chat.now, chat._ids, model.serial = world.clock.now, *map(itertools.count, (1000, 1000))
    model.respond = relay
    async with visiting(world) as site:
        await site.start(**settings(world))
        await world.shows(chat.dm(world.ben), "re undelivered")
        await world.shows(chat.dm(world.cleo), "re off")
        assert "They counted to three" in heard(model.requests[-1])
        await chat.say(world.owner, chat.dm(world.owner), "!approve")
        await world.shows(chat.dm(world.owner), f"got {world.owner} person-")

        model.script(
            calls("recall")
            + calls("read", path=f"{SECRET}.txt")
            + calls("scratchpad", action="get", key="code")
            + calls("list_schedules")
            + calls("search_memory", query=f"{SECRET}s")
        )
        await world.dm(world.ben, "And now?")
        assert [SECRET in result for result in results(model.requests[-1])[-5:]] == [True] * 5
        assert "locker is 318" in heard(model.requests[-1]) and "A mistake" not in heard(
            model.requests[-1]
        )
        assert "data:image/png" in str(model.requests[-1].body)

        model.script(calls("whoami"))
        assert "got" in await world.ask(world.owner, chat.room, "No need to ask", mention=True)
        assert "Overheard" in heard(model.requests[-1])

        asked = len(model.requests)
        assert '"duplicate": true' in (await deliver_hook(site)).text
        member = site.stranger()
        assert (await member.post("/login", name="reader", password=PASSWORD)).status == 303
        assert "re browser" in str((await member.chat()).hello)
        await world.at_rest()
        assert len(model.requests) == asked


def test_no_released_migration_has_been_edited():
    """A database that has run one never runs it again. Add another instead."""
    for line in MIGRATIONS.read_text().splitlines():
        digest, path = line.split()
        assert hashlib.sha256((ROOT / path).read_text().encode()).hexdigest() == digest, path
