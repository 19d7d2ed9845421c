"""The store that a config asks for: PostgreSQL under `cluster:`, or else the data folder's file."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from importlib.util import find_spec
from pathlib import Path

from kt_engine.errors import ConfigError
from kt_engine.store.migrate import migrate
from kt_engine.store.store import Store
from kt_engine.util.clock import Clock
from kt_gateway.config.load import Config
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.leases import holders

_MIGRATIONS = Path(__file__).parent / "migrations"


def open_store(config: Config, clock: Clock | None = None) -> AbstractAsyncContextManager[Store]:
    """With its tables up to date. Any number of processes may have it open."""
    folder = DataFolder(config.data_dir)
    if cluster := config.settings.cluster:
        folder.create()  # for all that is not in the database
        return postgres_store(cluster.database.get_secret_value(), clock)
    return folder.store(clock)


def sqlite_folder(config: Config) -> DataFolder:
    """For backing up and restoring, which know only SQLite."""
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
            "`cluster:` needs more packages. In the checkout, run pip install '.[cluster]'"
        )
    from kt_engine.store.postgres import Postgres

    store = await Store.open(await Postgres.open(url), clock)
    try:
        await migrate(store.database, "kt_gateway", _MIGRATIONS)
        yield store
    finally:
        await store.database.close()


async def server_of(config: Config, store: Store) -> str | None:
    """Who is serving it, if anyone is."""
    if not config.settings.cluster:
        return DataFolder(config.data_dir).server()
    nodes = {holder.node for holder in (await holders(store.database)).values()}
    return ", ".join(sorted(nodes)) or None
