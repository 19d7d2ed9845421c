"""A SQLite file, read with no event loop and left exactly as it is."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import closing
from pathlib import Path
from typing import NoReturn

from kt_engine.errors import StoreError
from kt_engine.store.database import Dialect, Row, Statement, Value


class ReadOnlySqlite:
    """It holds nothing open between reads. It is also a Database, for code that only queries."""

    dialect: Dialect = "sqlite"

    def __init__(self, path: Path) -> None:
        self._path = path.resolve()

    def read(self, sql: str, *values: Value) -> list[Row]:
        try:
            with closing(self._connect()) as connection:
                return connection.execute(sql, values).fetchall()
        except sqlite3.Error as error:
            raise StoreError(f"cannot read {self._path} as a store of sessions: {error}") from None

    def has_table(self, name: str) -> bool:
        return bool(self.read("SELECT 1 FROM sqlite_master WHERE name = ?", name))

    def copy_to(self, copy: Path) -> None:
        try:
            with closing(self._connect()) as source, closing(sqlite3.connect(copy)) as target:
                source.backup(target)
        except sqlite3.Error as error:
            raise StoreError(f"cannot copy {self._path} to {copy}: {error}") from None

    async def query(self, sql: str, *values: Value) -> list[Row]:
        return self.read(sql, *values)

    async def scan(self, sql: str, *values: Value) -> list[Row]:
        return self.read(sql, *values)

    async def commit(self, *batch: Statement) -> list[list[Row]]:
        self._refuse()

    async def purge(self) -> None:
        self._refuse()

    def outside_writes(self) -> AsyncIterator[None]:
        self._refuse()

    async def close(self) -> None:
        pass

    def _refuse(self) -> NoReturn:
        raise StoreError(f"{self._path} is open only for reading")

    def _connect(self) -> sqlite3.Connection:
        # With no log beside it, no one has it open. A plain reader would make one, and leave it.
        mode = "mode=ro" if Path(f"{self._path}-wal").exists() else "immutable=1"
        return sqlite3.connect(f"{self._path.as_uri()}?{mode}", uri=True, timeout=10)
