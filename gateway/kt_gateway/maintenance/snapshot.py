"""All of backup and restore that is SQLite's own."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from kt_engine.errors import StoreError

_WITH_PATHS = (("events", "body"), ("inbox", "body"), ("outbox", "body"), ("runs", "task"))


def take_snapshot(database: Path, copy: Path) -> None:
    """As of one instant. Writers go on meanwhile."""
    try:
        with closing(sqlite3.connect(database, timeout=10)) as connection:
            connection.execute("VACUUM INTO ?", [str(copy)])
    except sqlite3.Error as error:
        raise StoreError(f"cannot copy {database} to {copy.parent.parent}: {error}") from None


def settle_snapshot(copy: Path, old_homes: Iterable[str], home: Path) -> None:
    """Check it, and have its records refer to the files where they now are."""
    try:
        with closing(sqlite3.connect(copy)) as connection, connection:
            if (found := connection.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(found)
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            for old in set(old_homes) - {str(home)}:
                for table, column in _WITH_PATHS:
                    if table in tables:
                        connection.execute(
                            f"UPDATE {table} SET {column} = replace({column}, ?1, ?2)"
                            f" WHERE instr({column}, ?1)",
                            [_field(old), _field(str(home))],
                        )
    except sqlite3.Error as error:
        raise StoreError(f"the backup's database is damaged: {error}. Try an older one") from None


def _field(folder: str) -> str:
    """How a path in it begins as JSON. In what someone wrote, the quotes would be escaped."""
    return '"path":' + json.dumps(f"{folder}/", ensure_ascii=False).removesuffix('"')
