"""The Database on SQLite.

Batches that arrive while one commit is on its way to the disk share the next: one thread hop and
one sync for all of them, with a savepoint each. Queries have a connection of their own,
and so have scans, from the first one on.
"""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Self, TypeVar

import aiosqlite

from kt_engine.errors import StoreError
from kt_engine.store.database import Dialect, GuardError, Row, Statement, Value

T = TypeVar("T")
_Batch = Sequence[Statement]
_Results = list[list[Row]]

_IN_MEMORY = ":memory:"
_POLL_SECONDS = 0.5
_BUSY_SECONDS = 10
_PURGE_TRIES = 40
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "foreign_keys=ON")


class _Connection(aiosqlite.Connection):
    def __init__(self, name: str) -> None:
        super().__init__(partial(_connect, name), iter_chunk_size=64)
        self._thread.daemon = True  # a forgotten `close` must not hang the interpreter's exit

    async def open(self) -> None:
        try:
            await self
        except sqlite3.Error:
            await asyncio.to_thread(self._thread.join)  # or it would report to a loop long closed
            raise

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do any amount of work in one hop to the connection's thread."""
        result: T = await self._execute(work, self._conn)  # type: ignore[no-untyped-call]
        return result


class Sqlite:
    dialect: Dialect = "sqlite"

    def __init__(self, name: str, writer: _Connection, reader: _Connection) -> None:
        self._name = name
        self._writer = writer
        self._reader = reader
        self._scanner: asyncio.Task[_Connection] | None = None
        self._queue: list[tuple[_Batch, asyncio.Future[_Results]]] = []
        self._flusher: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, path: Path | None) -> Self:
        """Open or create the file. With no path, the database lives in memory."""
        name = str(path or _IN_MEMORY)
        writer = reader = _Connection(name)
        try:
            await writer.open()
            if path:
                await (reader := _Connection(name)).open()
        except sqlite3.Error as error:
            await writer.close()
            raise StoreError(
                f"cannot open {name}: {error}. The file has been left as it is: mend its"
                " permissions, restore a backup, or move it away to start afresh"
            ) from error
        return cls(name, writer, reader)

    async def commit(self, *batch: Statement) -> _Results:
        done: asyncio.Future[_Results] = asyncio.get_running_loop().create_future()
        self._queue.append((batch, done))
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        return await done

    async def query(self, sql: str, *values: Value) -> list[Row]:
        return await self._query_on(self._reader, sql, values)

    async def scan(self, sql: str, *values: Value) -> list[Row]:
        self._scanner = self._scanner or asyncio.create_task(self._open_scanner())
        return await self._query_on(await asyncio.shield(self._scanner), sql, values)

    async def purge(self) -> None:
        try:
            # `secure_delete` misses the copies that a row left behind when it moved between pages.
            await self._writer.run(lambda connection: connection.execute("VACUUM").close())
            for _ in range(_PURGE_TRIES):
                if await self._writer.run(_truncate_log):
                    return
                await asyncio.sleep(0.2)
        except (sqlite3.Error, ValueError) as error:
            raise StoreError(f"cannot clear deleted text from {self._name}: {error}") from error
        raise StoreError(
            f"deleted text is still in {self._name}, since something keeps reading the"
            " database. Try again when that has ended"
        )

    async def outside_writes(self) -> AsyncIterator[None]:
        # On the writing connection, only the commits of other connections move this counter.
        seen = None
        while True:
            version = await self._query_on(self._writer, "PRAGMA data_version", ())
            if version != seen:
                seen = version
                yield
            await asyncio.sleep(_POLL_SECONDS)

    async def close(self) -> None:
        if self._flusher:
            await self._flusher
        if self._scanner:
            await (await self._scanner).close()
        await self._reader.close()
        await self._writer.close()

    async def _open_scanner(self) -> _Connection:
        if self._name == _IN_MEMORY:
            return self._reader
        try:
            await (scanner := _Connection(self._name)).open()
        except sqlite3.Error:  # out of file handles, say. Sharing is only slower
            return self._reader
        return scanner

    async def _query_on(self, on: _Connection, sql: str, values: Sequence[Value]) -> list[Row]:
        try:
            return await on.run(lambda connection: connection.execute(sql, values).fetchall())
        except (sqlite3.Error, ValueError) as error:
            raise StoreError(f"cannot read {self._name}: {error}") from error

    async def _flush(self) -> None:
        while self._queue:
            group, self._queue = self._queue, []
            outcomes: Sequence[_Results | Exception]
            try:
                outcomes = await self._writer.run(partial(_commit, [batch for batch, _ in group]))
            except Exception as error:  # whatever it is, everyone who waits must hear of it
                outcomes = [error] * len(group)
            for (_, done), outcome in zip(group, outcomes, strict=True):
                if done.cancelled():
                    continue
                if isinstance(outcome, GuardError):
                    done.set_exception(outcome)
                elif isinstance(outcome, Exception):
                    done.set_exception(StoreError(f"cannot write {self._name}: {outcome}"))
                else:
                    done.set_result(outcome)


def _connect(name: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        name, timeout=_BUSY_SECONDS, isolation_level=None, cached_statements=256
    )
    try:
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def _truncate_log(connection: sqlite3.Connection) -> bool:
    """Commits wait while this waits for readers, so it soon gives up."""
    connection.execute("PRAGMA busy_timeout=50")
    try:
        [(busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        connection.execute(f"PRAGMA busy_timeout={_BUSY_SECONDS * 1000}")
    return not busy


def _commit(group: list[_Batch], connection: sqlite3.Connection) -> list[_Results | Exception]:
    outcomes: list[_Results | Exception] = []
    connection.execute("BEGIN IMMEDIATE")
    try:
        for batch in group:
            connection.execute("SAVEPOINT batch")
            try:
                outcomes.append([_execute(connection, statement) for statement in batch])
            except (GuardError, sqlite3.Error, ValueError, OverflowError) as error:
                if not connection.in_transaction:  # a full disk, say, has undone the whole group
                    raise
                connection.execute("ROLLBACK TO batch")
                outcomes.append(error)
            connection.execute("RELEASE batch")
        connection.execute("COMMIT")
    finally:
        connection.rollback()
    return outcomes


def _execute(connection: sqlite3.Connection, statement: Statement) -> list[Row]:
    # A counting key is the one thing in our tables that the two databases spell differently.
    sql = statement.sql.replace("BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT")
    # With one writer at a time, every row is as good as locked.
    cursor = connection.execute(sql.removesuffix(" FOR UPDATE"), statement.values)
    rows = cursor.fetchall()
    if statement.guard and not rows and cursor.rowcount < 1:
        raise GuardError(statement)
    return rows
