"""Data that has been restored or moved keeps its images, and loses what has been erased."""

import shutil
import tarfile
from pathlib import Path

import pytest

from kt_engine.store.database import Statement
from kt_gateway.config.load import load_config
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.erasures import PastErasure
from kt_gateway.db.people import first_person_id
from kt_gateway.db.storage import open_store
from kt_gateway.maintenance.erasure_log import log_erasures
from tests.emulators.models import says
from tests.end_to_end.process import Process, write_config
from tests.gateway.maintenance.helpers import DONE, SECRET, TOOLS, count, holding, kt, planting
from tests.gateway.maintenance.test_erase import ATTACHED, erase
from tests.samples import picture
from tests.world import heard


@pytest.fixture
async def backup(world, chat, model):
    """From before Ben's erasure."""
    await world.start(creatures=world.creature(tools=TOOLS))
    model.script(planting(), says("noted"))
    await chat.say(world.ben, chat.dm(world.ben), SECRET, files=[ATTACHED])
    await world.shows(chat.dm(world.ben), "noted")
    await world.dm(world.cleo, "bystander")
    await world.at_rest()
    await kt(world.folder, "backup", archive := world.folder / "before.tgz")
    await erase(world, world.ben)
    return archive


@pytest.mark.slow
@pytest.mark.sqlite
@pytest.mark.parametrize("way", ["replace", "damaged", "moved away", "afterwards"])
async def test_a_restore_applies_the_erasures_since_the_backup(world, chat, model, backup, way):
    await world.stop()
    data, former = world.folder / "data", world.folder / "former"
    if way == "damaged":
        (data / "gateway.db").write_text("no database")
    if way in ("moved away", "afterwards"):
        data.rename(former)
    flags = {"moved away": ["--erasures-from", former], "afterwards": []}.get(way, ["--replace"])
    done = await kt(world.folder, "restore", backup, *flags)
    if way == "afterwards":
        assert "is back" in done.output and holding(world)
        done = await kt(world.folder, "sessions", "erase-again", former)
    assert "now applied: 1" in done.output and holding(world) == []
    await world.start()
    await world.dm(world.cleo, "again")
    assert "bystander" in heard(model.requests[-1]) and await count(world, "schedules") == 0
    assert "".join(chat.texts(chat.dm(world.ben))).count(DONE) == 1
    await world.stop()
    assert "now applied: 1" in (await kt(world.folder, "restore", backup, "--replace")).output


@pytest.mark.sqlite
async def test_what_was_said_after_an_erasure_survives_a_restore(world, model, backup):
    await world.dm(world.ben, "afterwards")
    await world.at_rest()
    await world.stop()
    await kt(world.folder, "backup", later := world.folder / "later.tgz")
    assert "now applied: 0" in (await kt(world.folder, "restore", later, "--replace")).output
    await world.start()
    await world.dm(world.ben, "again")
    assert "afterwards" in heard(model.requests[-1])


async def test_a_moved_data_folder_keeps_its_images(world, model):
    await world.start()
    quoted = f'{{"path":"/a/media/person-{"0" * 20}/b"}}'
    await world.dm(world.ben, quoted, files=[picture()])
    await world.stop()
    (world.folder / "data").rename(world.folder / 'new "ü" home')
    await world.start(data_dir='new "ü" home')
    await world.dm(world.ben, "again")
    assert model.requests[-1].images == 1 and quoted in heard(model.requests[-1])


@pytest.mark.slow
@pytest.mark.sqlite
async def test_a_command_that_sees_a_served_folder_at_another_path_changes_nothing(world, model):
    await world.start()
    await world.dm(world.ben, "look", files=[picture()])
    (elsewhere := world.folder / "elsewhere").mkdir()
    (elsewhere / "data").symlink_to(world.folder / "data")
    write_config(elsewhere)
    assert (await Process(elsewhere).run("usage")).code == 0
    shutil.rmtree(elsewhere)
    await world.dm(world.ben, "again")
    assert model.requests[-1].images == 1


@pytest.mark.sqlite
async def test_format_1_data_that_was_moved_finds_its_images(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "released" / "format-1.tar.gz") as archive:
        archive.extractall(tmp_path / "data", filter="data")
    write_config(tmp_path)
    async with open_store(load_config(tmp_path / "gateway.yaml")) as store:
        paths = "SELECT value FROM events, json_tree(body) WHERE key = 'path'"
        [found] = await store.database.commit(Statement(paths))
    assert found and all(Path(p).is_relative_to(tmp_path) and Path(p).exists() for (p,) in found)


async def test_erasures_are_applied_to_data_that_came_back_in_another_way(world):
    """As after `pg_restore`."""
    await world.start()
    for user in (world.ben, world.cleo):
        await world.dm(user, f"I am {user}")
    await world.at_rest()
    await world.stop()
    past = PastErasure("1", (first_person_id("telegram", world.ben),), ())
    log_erasures(DataFolder(world.folder / "data"), [past])
    for number in (1, 0):
        assert f"applied: {number}" in (await kt(world.folder, "sessions", "erase-again")).output
    left = (await kt(world.folder, "sessions")).output
    assert f"I am {world.cleo}" in left and f"I am {world.ben}" not in left
