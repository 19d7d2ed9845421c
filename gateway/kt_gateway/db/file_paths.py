"""Keeps the paths in stored records true, when the data folder or a folder in it has moved."""

import json
import logging
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from kt_engine.errors import StoreError
from kt_engine.store.database import Database, Statement
from kt_engine.store.rewriting import RECORDS, RecordColumn
from kt_gateway.db.data_folder import DataFolder

log = logging.getLogger(__name__)

WITH_PATHS = (*RECORDS, RecordColumn("runs", "number", "task"))

# A path is known by the audience's folder in it, so the data folder's former path is not needed.
# In what someone wrote, the quotes would be escaped.
_PATH = re.compile(
    r'"path":"(?P<home>(?:[^"\\]|\\.)*?)'
    r"/(?P<root>media|workspaces)/(?P<name>(?:person|room|service)-[0-9a-f]{20})/"
)


def with_folders_renamed(record: str, names: Mapping[str, str]) -> str:
    def renamed(path: re.Match[str]) -> str:
        return f'"path":"{path["home"]}/{path["root"]}/{names.get(path["name"], path["name"])}/'

    return _PATH.sub(renamed, record)


def _at_home(home: Path, record: str) -> str:
    start = '"path":' + json.dumps(str(home), ensure_ascii=False).removesuffix('"')
    return _PATH.sub(lambda path: f"{start}/{path['root']}/{path['name']}/", record)


async def has_moved(database: Database, folder: DataFolder) -> bool:
    """Data that has never recorded its place may have."""
    return await database.query("SELECT path FROM data_home") != [(str(folder.path),)]


async def mend_paths(database: Database, folder: DataFolder) -> None:
    """Has the records refer to the files where they now are. If cut off, it is begun again."""
    await database.commit(Statement("DELETE FROM data_home"))
    count = 0
    for column in WITH_PATHS:
        async for rows in column.changed(database, partial(_at_home, folder.path), ["path"]):
            await database.commit(*rows)
            count += len(rows)
    sql = "INSERT INTO data_home VALUES (?) ON CONFLICT DO NOTHING"
    await database.commit(Statement(sql, [str(folder.path)]))
    if count:
        log.info("The data has moved to %s, and %d records now refer to it", folder.path, count)


def plan_move(source: str, target: str) -> Statement:
    return Statement("INSERT INTO folder_moves VALUES (?, ?)", [source, target])


async def finish_moves(database: Database, folder: DataFolder) -> None:
    """Moves the folders of a committed rename. If cut off, it goes on at the next opening."""
    if not (moves := await database.query("SELECT source, target FROM folder_moves")):
        return
    try:
        for source, target in moves:
            for root in (folder.workspaces, folder.all_media):
                with suppress(FileNotFoundError):  # there is none, or it has been moved already
                    _merge(root / source, root / target)
    except OSError as error:
        raise StoreError(f"cannot finish a rename in {folder.path}: {error}") from None
    await database.commit(Statement("DELETE FROM folder_moves"))


def _merge(source: Path, target: Path) -> None:
    """Nothing is overwritten, and no link is followed."""
    if not (target.is_symlink() or target.exists()):
        source.rename(target)
    elif all(path.is_dir() and not path.is_symlink() for path in (source, target)):
        for inner in list(source.iterdir()):
            _merge(inner, target / inner.name)
        source.rmdir()
    else:
        source.rename(target.with_name(f"{secrets.token_hex(3)}-{target.name}"))
