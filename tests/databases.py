"""With `KT_TEST_DATABASE=postgresql`, the shared fixtures use a fresh database in place of a file.

A config then has `cluster:`, so that commands find that database. A gateway that runs in the
test's own process is given only the store, and keeps the local runner.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pytest

from kt_engine.store.sqlite import Sqlite
from kt_gateway.app.gateway import running
from kt_gateway.config.load import load_config
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.storage import open_store

_server = None
_urls = {}


@contextmanager
def on_postgres(server):
    global _server
    _server = server
    try:
        yield
    finally:
        _server = None
        while _urls:
            _finish(server.drop_database(_urls.popitem()[1]))


def require_sqlite(reason):
    if _server:
        pytest.skip(reason)


async def open_database(file):
    """The same file is the same database. None is a new one."""
    if not _server:
        return await Sqlite.open(file)
    from kt_engine.store.postgres import Postgres

    return await Postgres.open(_url_for(file or object()))


def cluster_section(folder):
    if not _server:
        return {}
    never_called = f"127.0.0.1:{_server.port}"
    return {"cluster": {"database": _url_for(folder), "temporal": never_called}}


@asynccontextmanager
async def running_alone(config, clock):
    """`running`, on whichever database has been chosen."""
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(config, clock)) if _server else None
        if store:
            config = _alone(config)
            reload = "kt_gateway.app.reloading.load_config"
            stack.enter_context(patch(reload, lambda file: _alone(load_config(file))))
        elif not config.data_dir.exists():
            (folder := DataFolder(config.data_dir)).create()
            folder.database.write_bytes(_migrated_file())
        yield await stack.enter_async_context(running(config, clock, store))


@cache
def _migrated_file():
    """Running every migration anew would be the largest cost of most tests."""

    async def migrate(folder):
        async with folder.store():
            pass

    with TemporaryDirectory() as path:
        _finish(migrate(folder := DataFolder(Path(path))))
        return folder.database.read_bytes()


def _alone(config):
    return replace(config, settings=config.settings.model_copy(update={"cluster": None}))


def _url_for(key):
    if key not in _urls:
        _urls[key] = _finish(_server.new_database())
    return _urls[key]


def _finish(work):
    with ThreadPoolExecutor(1) as pool:  # the caller's thread may have a loop running
        return pool.submit(asyncio.run, work).result()
