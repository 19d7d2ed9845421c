"""The store that a config asks for: PostgreSQL under `cluster:`, or else the data folder's file."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec

from kt_engine.errors import ConfigError, ConflictError
from kt_engine.store.migrate import migrate
from kt_engine.store.store import Store
from kt_engine.util.clock import Clock
from kt_gateway.config.load import Config
from kt_gateway.db.data_folder import MIGRATIONS, DataFolder, this_process
from kt_gateway.db.file_paths import finish_moves, has_moved, mend_paths
from kt_gateway.db.leases import holders


@asynccontextmanager
async def open_store(config: Config, clock: Clock | None = None) -> AsyncIterator[Store]:
    """Opens it with its tables and paths up to date. Any number of processes may have it open."""
    folder, cluster = DataFolder(config.data_dir), config.settings.cluster
    folder.create()  # also for all that is not in the database
    url = cluster and cluster.database.get_secret_value()
    async with postgres_store(url, clock) if url else folder.store(clock) as store:
        # A command may see the folder at another path than the gateway does, or not see it at all.
        has_files = not cluster or folder.workspaces.exists() or folder.all_media.exists()
        if has_files and await server_of(config, store) in (None, this_process()):
            await finish_moves(store.database, folder)
            if await has_moved(store.database, folder):
                await mend_paths(store.database, folder)
        yield store


def sqlite_folder(config: Config) -> DataFolder:
    """Returns the folder to back up or restore, and refuses a config that uses PostgreSQL."""
    if config.settings.cluster:
        raise ConfigError(
            "under `cluster:` the data is in PostgreSQL. Use `pg_dump` and `pg_restore` for that,"
            f" and copy {config.data_dir} for the workspaces, media and token. To bring a"
            " single gateway's backup in, restore it without `cluster:` and then `migrate`"
        )
    return DataFolder(config.data_dir)


@asynccontextmanager
async def postgres_store(url: str, clock: Clock | None = None) -> AsyncIterator[Store]:
    if not find_spec("asyncpg"):
        raise ConfigError(
            "`cluster:` needs more packages. Install kt-gateway with its `cluster` extra"
        )
    from kt_engine.store.postgres import Postgres

    store = await Store.open(await Postgres.open(url), clock)
    try:
        await migrate(store.database, "kt_gateway", MIGRATIONS)
        yield store
    finally:
        await store.database.close()


async def server_of(config: Config, store: Store) -> str | None:
    """Who is serving it, if anyone is."""
    if not config.settings.cluster:
        return DataFolder(config.data_dir).server()
    nodes = {holder.node for holder in (await holders(store.database)).values()}
    return ", ".join(sorted(nodes)) or None


@asynccontextmanager
async def not_served(config: Config, store: Store) -> AsyncIterator[None]:
    """Refuses if a gateway is serving the data, and keeps a single one from starting meanwhile."""
    if server := await server_of(config, store):
        raise ConflictError(f"a gateway ({server}) is serving this data. Stop it first")
    with DataFolder(config.data_dir).serving():
        yield
