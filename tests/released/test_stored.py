"""What a release stored still opens, whole. `populate.py` says what is in the newest archive.

`tests/cluster/test_released.py` makes the same checks on PostgreSQL.
"""

import gzip
import hashlib
import itertools
import json
import re
import sqlite3
import tarfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pytest

import kt_engine as kt
from kt_engine.session.events import LogEntry
from kt_engine.store.codec import EVENTS, INPUTS
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.restore import restore
from kt_gateway.review.editing.drafts import Drafts
from tests.emulators.models import calls
from tests.gateway.maintenance.helpers import SECRET, rows
from tests.released.populate import deliver_hook, settings
from tests.visitors import PASSWORD, visiting
from tests.world import heard, last_word, relay, results

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
ARCHIVES = [HERE / "format-1.tar.gz", HERE / "format-2.tar.gz"]
MIGRATIONS = HERE / "migrations.sha256"
MAY_BE_EMPTY = {
    "erasures": "has a row only while an /erase is being carried out",
    "erased_sessions": "has rows only while an /erase is being carried out",
    "folder_moves": "has rows only while a rename moves folders",
    "index_backlog": "has a row only while an older log is being indexed",
    "leases": "is used only by a cluster, and its rows expire",
    "refused_configs": "is cleared by the next start",
}

pytestmark = pytest.mark.sqlite
each_format = pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)


class Table(NamedTuple):
    columns: str
    rows: list[tuple]


def tables_of(file):
    """All but SQLite's own, and those in which it keeps a full-text index."""
    sql = (
        "SELECT name FROM pragma_table_list"
        " WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name <> 'index_mark'"
    )
    with closing(sqlite3.connect(file)) as database:
        found = {t: database.execute(f"SELECT * FROM {t}") for (t,) in database.execute(sql)}
        return {
            name: Table(", ".join(column[0] for column in cursor.description), cursor.fetchall())
            for name, cursor in found.items()
        }


def tables_in(archive, scratch):
    """As its release left them."""
    with tarfile.open(archive) as opened:
        (file := scratch / "archived.db").write_bytes(opened.extractfile("gateway.db").read())
    return tables_of(file)


async def read_whole(store, tables):
    """Checks that each row is still there, value for value. Returns the events and inputs."""
    for name, table in tables.items():
        now = await store.database.query(f"SELECT {table.columns} FROM {name}")
        assert Counter(table.rows) - Counter(now) == {}, name
    sessions = [id for (id,) in await store.database.query("SELECT id FROM sessions")]
    events = [entry.event for session in sessions for entry in await store.log.read(session)]
    return events + [pending.input for pending in await store.inbox.pending("parked")]


async def take_up(world, archive, made_at):
    """Has a gateway finish all that was left, and checks that it remembers the rest."""
    chat, model = world.chat, world.model
    world.clock.skip(made_at - time.time() + 60)  # By then a model that was down is tried again.
    chat.now, chat._ids, model.serial = world.clock.now, *map(itertools.count, (1000, 1000))
    model.respond = relay
    async with visiting(world) as site:
        await site.start(**settings(world))
        await world.shows(chat.dm(world.ben), "re undelivered")
        await world.shows(chat.dm(world.cleo), "re off")
        [resumed] = [request for request in model.requests if last_word(request) == "off"]
        assert "They counted to three" in heard(resumed)
        await chat.say(world.owner, chat.dm(world.owner), "!approve")
        await world.shows(chat.dm(world.owner), f"got {world.owner} person-")
        await world.at_rest()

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
        if archive != ARCHIVES[0]:
            await _check_what_format_2_added(world, site)


async def _check_what_format_2_added(world, site):
    assert await rows(world, "SELECT status FROM runs WHERE reply = 're delayed'") == [("done",)]
    await site.script().send("Is shipping to Norway possible?", "support")
    assert "In nine days" in heard(world.model.requests[-1])
    [(replay,)] = await rows(world, "SELECT id FROM replays")
    for path in ("/review", f"/replays/{replay}"):
        assert "Who painted Guernica?" in (await site.script().get(path)).text, path
    draft = await Drafts(world.gateway.services).require("support")
    assert "Be curt." in draft.changes.files["support/config.yaml"].text
    vault = world.gateway.services.connections.vault
    kinds = await rows(world, "SELECT kind, COUNT(*) FROM vault GROUP BY kind")
    assert kinds and [(kind, len(await vault.find(kind))) for kind, _ in kinds] == kinds


@each_format
async def test_no_row_is_lost_and_every_record_is_read(archive, tmp_path):
    restore(folder := DataFolder(tmp_path / "data"), archive)
    async with folder.store() as store:
        await read_whole(store, tables_in(archive, tmp_path))
        [(session,)] = await store.database.query("SELECT MIN(session) FROM events")
    with kt.SessionReader(folder.database, session) as reader:
        assert {type(entry) for entry in reader.events()} == {LogEntry}


@each_format
async def test_a_gateway_takes_up_all_that_was_left_and_remembers_the_rest(archive, world):
    await take_up(world, archive, restore(DataFolder(world.folder / "data"), archive).made_at)


async def test_the_newest_archive_has_every_table_filled_and_every_kind_of_record(tmp_path):
    archived = tables_in(ARCHIVES[-1], tmp_path)
    async with (blank := DataFolder(tmp_path / "blank")).store():
        today = tables_of(blank.database)
    assert sorted(archived["migrations"].rows) == sorted(today["migrations"].rows)
    assert {name: table.columns for name, table in archived.items()} == {
        name: table.columns for name, table in today.items()
    }
    assert {name for name, table in archived.items() if not table.rows} == MAY_BE_EMPTY.keys()
    restore(folder := DataFolder(tmp_path / "data"), ARCHIVES[-1])
    async with folder.store() as store:
        assert set(map(type, await read_whole(store, archived))) == {*EVENTS._kinds, *INPUTS._kinds}


@each_format
def test_an_archive_has_no_path_of_the_machine_that_made_it(archive):
    with tarfile.open(archive) as opened:
        scratch = Path(json.load(opened.extractfile("backup.json"))["homes"][0]).parent
    text = gzip.decompress(archive.read_bytes()).decode("latin-1")
    paths = re.findall(r"(?<![\w./:])/(?:[a-z][\w.-]+/){2,}", text)
    assert paths and [path for path in paths if not path.startswith(str(scratch))] == []


def test_no_released_migration_has_been_edited():
    """A database that has run one never runs it again. Add another instead."""
    for line in MIGRATIONS.read_text().splitlines():
        digest, path = line.split()
        assert hashlib.sha256((ROOT / path).read_text().encode()).hexdigest() == digest, path
