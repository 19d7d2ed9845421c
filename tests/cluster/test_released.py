"""What a release stored opens whole on PostgreSQL, whether it was made there or is moved in."""

import shutil
from importlib.resources import files

import pytest

from kt_engine.store.database import Statement
from kt_engine.store.migrate import migrate
from kt_engine.store.postgres import Postgres
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.storage import postgres_store
from kt_gateway.maintenance.restore import restore
from tests.databases import cluster_section, on_postgres
from tests.end_to_end.process import Process
from tests.released.test_stored import each_format, read_whole, tables_in, take_up

PACKAGES = {"kt_engine": "kt_engine.store", "kt_gateway": "kt_gateway.db"}
PAST_EVERY_USED_ID = "SELECT setval(oid, 10000) FROM pg_class WHERE relkind = 'S'"


@pytest.fixture
def url(postgres, tmp_path):
    """The database that a world in this folder runs on."""
    with on_postgres(postgres):
        yield cluster_section(tmp_path)["cluster"]["database"]


async def make_as_released(url, tables, scratch):
    """Runs only the migrations that the release had, and stores its rows."""
    database = await Postgres.open(url)
    try:
        await database.commit(
            Statement("DROP SCHEMA public CASCADE"), Statement("CREATE SCHEMA public")
        )
        for package, version in sorted(tables["migrations"].rows):
            (folder := scratch / package).mkdir(exist_ok=True)
            for script in (files(PACKAGES[package]) / "migrations").glob(f"{version:03}_*"):
                shutil.copy(script, folder)
            await migrate(database, package, folder)
        inserts = [
            Statement(f"INSERT INTO {name} ({columns}) VALUES ({', '.join('?' * len(row))})", row)
            for name, (columns, rows) in tables.items()
            if name != "migrations"
            for row in rows
        ]
        in_any_order = Statement("SET LOCAL session_replication_role = replica")
        await database.commit(in_any_order, *inserts, Statement(PAST_EVERY_USED_ID))
    finally:
        await database.close()


@each_format
async def test_a_database_that_a_release_made_is_migrated(archive, url, world, tmp_path):
    made = restore(folder := DataFolder(tmp_path / "data"), archive)
    folder.database.unlink()
    await make_as_released(url, tables := tables_in(archive, tmp_path), tmp_path)
    async with postgres_store(url) as store:
        await read_whole(store, tables)
    await take_up(world, archive, made.made_at)


@each_format
async def test_a_data_folder_of_a_release_is_moved_in(archive, url, world, tmp_path):
    made = restore(folder := DataFolder(tmp_path / "data"), archive)
    world.configure()
    assert (finished := await Process(tmp_path).run("migrate")).code == 0, finished.output
    folder.database.unlink()
    tables = tables_in(archive, tmp_path)
    tables.pop("data_home", None)  # Opening the new database fills it.
    async with postgres_store(url) as store:
        await read_whole(store, tables)
    await take_up(world, archive, made.made_at)
