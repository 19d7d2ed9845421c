"""One connection to SQLite, and the work that is done in its thread.

This is the only module that may use private names of aiosqlite.
"""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from time import monotonic
from typing import TypeVar

import aiosqlite

from kt_engine.store.database import GuardError, Row, Statement, Value
from kt_engine.store.sqlite_trouble import trouble_of

T = TypeVar("T")
Batch = Sequence[Statement]
Results = list[list[Row]]

_BUSY_SECONDS = 10
_QUICK_SECONDS = 0.001
_STEPS = 100  # of SQLite's virtual machine, between looks at the clock
FAILURES = (GuardError, sqlite3.Error, ValueError, OverflowError)
_PRAGMAS = ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON", "foreign_keys=ON")


class Connection(aiosqlite.Connection):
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


class QuickReader:
    """Reads in the caller's thread. Most queries cost far less than a hop to another."""

    def __init__(self, name: str) -> None:
        self._connection = sqlite3.connect(
            name, timeout=0, isolation_level=None, cached_statements=256
        )
        self._connection.set_progress_handler(lambda: monotonic() > self._deadline, _STEPS)
        self._deadline = 0.0

    def query(self, sql: str, values: Sequence[Value]) -> list[Row] | None:
        """None if it would take long, must wait for a lock, or fails."""
        self._deadline = monotonic() + _QUICK_SECONDS
        try:
            return self._connection.execute(sql, values).fetchall()
        except FAILURES:
            return None

    def close(self) -> None:
        self._connection.close()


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


def commit_group(
    group: list[Batch], connection: sqlite3.Connection, finale: Sequence[str]
) -> list[Results | Exception]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        outcomes = _run_all(connection, group)
        for sql in (*finale, "COMMIT"):
            connection.execute(sql)
    finally:
        connection.rollback()
    return outcomes


def _run_all(connection: sqlite3.Connection, group: list[Batch]) -> list[Results | Exception]:
    """A savepoint copies each page that is changed, so there are none until a batch has failed."""
    try:
        return [_run(connection, batch) for batch in group]
    except FAILURES as error:
        if trouble_of(error):
            raise
    connection.rollback()
    connection.execute("BEGIN IMMEDIATE")
    return [_run_apart(connection, batch) for batch in group]


def _run_apart(connection: sqlite3.Connection, batch: Batch) -> Results | Exception:
    outcome: Results | Exception
    connection.execute("SAVEPOINT batch")
    try:
        outcome = _run(connection, batch)
    except FAILURES as error:
        if trouble_of(error) or not connection.in_transaction:  # it is the whole group's
            raise
        connection.execute("ROLLBACK TO batch")
        outcome = error
    connection.execute("RELEASE batch")
    return outcome


def _run(connection: sqlite3.Connection, batch: Batch) -> Results:
    return [_execute(connection, statement) for statement in batch]


def _execute(connection: sqlite3.Connection, statement: Statement) -> list[Row]:
    # A counting key is the one thing in our tables that the two databases spell differently.
    sql = statement.sql.replace("BIGSERIAL PRIMARY KEY", "INTEGER PRIMARY KEY AUTOINCREMENT")
    # With one writer at a time, every row is as good as locked.
    cursor = connection.execute(sql.removesuffix(" FOR UPDATE"), statement.values)
    rows = cursor.fetchall()
    if statement.guard and not rows and cursor.rowcount < 1:
        raise GuardError(statement)
    return rows
