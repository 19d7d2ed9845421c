"""The database, the disk and the ports. Nothing is written, so a gateway may be running."""

import asyncio
import errno
import os
import shutil
from collections.abc import AsyncIterator, Iterator
from functools import partial
from pathlib import Path

from anyio import to_thread

from kt_adapters import Finding
from kt_engine.errors import StoreError
from kt_engine.store.read_only import ReadOnlySqlite
from kt_gateway.cli.doctor.checks import Check, Installation
from kt_gateway.cli.doctor.releases import VERSIONS, release_finding
from kt_gateway.config.http import Listener
from kt_gateway.config.load import Config
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.disk import size_in_words

_FULL, _LOW = 50 * 10**6, 10**9
_RESTORE = "Stop the gateway, move the data folder aside, and run `kt-gateway restore` on a backup"


def data_checks(installation: Installation) -> Iterator[Check]:
    yield Check("database", partial(_data, installation.config))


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
