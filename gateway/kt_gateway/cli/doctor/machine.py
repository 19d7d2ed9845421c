"""Checks the database, disk, ports and cluster. It writes nothing, so a gateway may be running."""

import asyncio
import errno
import os
import shutil
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from anyio import to_thread

from kt_adapters import Finding
from kt_engine.errors import StoreError
from kt_engine.runtime.cluster.settings import ClusterSettings
from kt_engine.store.database import Database, Row
from kt_engine.store.read_only import ReadOnlySqlite
from kt_engine.store.store import Store
from kt_engine.util.clock import Clock
from kt_gateway.cli.doctor.checks import Check, Installation
from kt_gateway.config.http import Listener
from kt_gateway.config.load import Config
from kt_gateway.core.health.problems import read_problems
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.storage import server_of
from kt_gateway.maintenance.disk import size_in_words
from kt_gateway.maintenance.stranded import reused_keys, stranded

_FULL, _LOW = 50 * 10**6, 10**9
_RESTORE = "Stop the gateway, and run `kt-gateway restore --replace` on a backup"
VERSIONS = "SELECT package, COUNT(*) FROM migrations GROUP BY package"

_OWNERS = {"kt_engine": "kt_engine.store", "kt_gateway": "kt_gateway.db"}
_SERVERS = (("PostgreSQL", "asyncpg", "postgres"), ("Temporal", "temporalio", "temporal"))


def data_checks(installation: Installation) -> Iterator[Check]:
    yield Check("database", partial(_data, installation.config))
    yield Check("stored data", partial(_stranded, installation.config))
    yield Check("health", partial(_problems, installation.config))


def port_checks(installation: Installation) -> Iterator[Check]:
    config, http = installation.config, installation.config.settings.http
    for key, listener in (("http", http), ("http.hooks", http.hooks)):
        if listener and listener.port:
            yield Check(key, partial(_port, key, listener, config))


async def _data(config: Config) -> AsyncIterator[Finding]:
    folder = DataFolder(config.data_dir)
    place = next(path for path in (folder.path, *folder.path.parents) if os.path.lexists(path))
    if not (place.is_dir() and os.access(place, os.W_OK | os.X_OK)):
        cause = f"{place} is not a folder that this user may write to"
        yield Finding("fault", cause, "Mend its owner, or set another `data_dir`")
        return
    yield _disk(place)
    if config.settings.cluster:
        return
    if folder.database.exists():
        # In a thread that can be left behind, since a large database may outlast the time limit.
        intact = await to_thread.run_sync(_integrity, folder.database, abandon_on_cancel=True)
        yield intact
        if intact.level == "ok":
            yield _release(ReadOnlySqlite(folder.database))
    else:
        yield Finding("ok", f"{folder.database} will be made at the first start")


async def _stranded(config: Config) -> AsyncIterator[Finding]:
    findings: list[Finding] = []
    try:
        async with _reading(config) as database:
            findings += await stranded(database, config)
            with suppress(StoreError):  # the data has yet to be migrated
                findings += await reused_keys(database, config)
    except (StoreError, ImportError):  # there is none yet, or another check says what is wrong
        yield Finding("ok", "there is none that can be checked")
        return
    for finding in findings or [Finding("ok", "the config reaches all of it")]:
        yield finding


async def _problems(config: Config) -> AsyncIterator[Finding]:
    try:
        async with _reading(config) as database:
            store = Store(database, Clock())
            is_running = bool(await server_of(config, store))
            problems = await read_problems(config, store, is_running=is_running)
    except (StoreError, ImportError):  # there is none yet, or another check says what is wrong
        yield Finding("ok", "there is no stored data to tell it from")
        return
    for problem in problems:
        yield Finding(problem.level, problem.summary, problem.fix)
    if not problems:
        yield Finding("ok", "no problems")


@asynccontextmanager
async def _reading(config: Config) -> AsyncIterator[Database]:
    if not (cluster := config.settings.cluster):
        if not (file := DataFolder(config.data_dir).database).exists():
            raise StoreError(f"there is no {file}")
        yield ReadOnlySqlite(file)
        return
    from kt_engine.store.postgres import Postgres

    database = await Postgres.open(cluster.database.get_secret_value())
    try:
        yield database
    finally:
        await database.close()


def _disk(place: Path) -> Finding:
    free = shutil.disk_usage(place).free
    cause = f"{size_in_words(free)} is free on its disk"
    if free >= _LOW:
        return Finding("ok", cause)
    fix = "Make room, set `retention`, or move `data_dir`. On a full disk no message is accepted"
    return Finding("fault" if free < _FULL else "warning", cause, fix)


def _integrity(database: Path) -> Finding:
    if not os.access(database, os.R_OK | os.W_OK):
        return Finding("fault", f"this user may not read and write {database}", "Mend its owner")
    if not database.stat().st_size:  # which SQLite takes for a new one
        return Finding("fault", f"{database} is empty", _RESTORE)
    try:
        [(verdict,)] = ReadOnlySqlite(database).read("PRAGMA integrity_check(1)")
    except StoreError as error:
        return Finding("fault", str(error), _RESTORE)
    if verdict != "ok":
        return Finding("fault", f"{database} is damaged: {verdict}", _RESTORE)
    return Finding("ok", f"{database} is intact ({size_in_words(database.stat().st_size)})")


def _release(database: ReadOnlySqlite) -> Finding:
    rows = database.read(VERSIONS) if database.has_table("migrations") else []
    return release_finding(rows)


async def _port(key: str, listener: Listener, config: Config) -> AsyncIterator[Finding]:
    if server := DataFolder(config.data_dir).server():
        yield Finding("ok", f"the gateway is running ({server})")
        return
    address = f"{listener.host}:{listener.port}"
    try:
        bound = await asyncio.get_running_loop().create_server(
            asyncio.Protocol, listener.host, listener.port, start_serving=False
        )
    except OSError as error:
        is_taken, fix = error.errno == errno.EADDRINUSE, f"Set another `{key}.port` or `{key}.host`"
        if is_taken and config.settings.cluster:  # whose nodes hold no lock to tell by
            yield Finding("warning", f"{address} is in use, as it is if this node is running", fix)
        else:
            cause = "another program has it" if is_taken else error
            yield Finding("fault", f"cannot listen on {address}: {cause}", fix)
    else:
        bound.close()
        yield Finding("ok", f"{address} is free")


def release_finding(rows: Iterable[Row]) -> Finding:
    """Tell from the rows of `VERSIONS` whether the tables are those of this release."""
    versions = {row[0]: row[1] for row in rows}
    known = {package: _latest(owner) for package, owner in _OWNERS.items()}
    for package, latest in known.items():
        if (version := versions.get(package, 0)) > latest:
            cause = (
                f"it is from a later release: it has version {version} of {package}'s tables,"
                f" and this release knows only {latest}"
            )
            return Finding("fault", cause, "Upgrade kt-gateway, or restore an earlier backup")
    if not versions:
        return Finding("ok", "its tables will be made at the first start")
    if any(versions.get(package, 0) < latest for package, latest in known.items()):
        cause = "its tables will be updated at the next start, and earlier releases then refuse it"
        return Finding("warning", cause, "Make a backup first, if you may want to go back")
    return Finding("ok", "its tables are those of this release")


def _latest(owner: str) -> int:
    scripts = (files(owner) / "migrations").iterdir()
    return max(int(script.name.partition("_")[0]) for script in scripts if script.name[0].isdigit())


def cluster_checks(installation: Installation) -> Iterator[Check]:
    """The servers' clients are an extra, so each check is imported only if its client is there."""
    if cluster := installation.config.settings.cluster:
        for subject, client, module in _SERVERS:
            yield Check(subject, partial(_server_findings, client, module, cluster))


async def _server_findings(
    client: str, module: str, cluster: ClusterSettings
) -> AsyncIterator[Finding]:
    if not find_spec(client):
        fix = "Install kt-gateway with its `cluster` extra"
        yield Finding("fault", f"{client} is not installed", fix)
        return
    checker = await asyncio.to_thread(import_module, f"{__package__}.{module}")
    async for finding in checker.findings(cluster):
        yield finding
