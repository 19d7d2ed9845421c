"""The Database on PostgreSQL.

Each batch is a READ COMMITTED transaction, and batches run side by side. One that meets a deadlock,
or waits long for a lock, is undone and tried again.
"""

import asyncio
import random
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial
from itertools import takewhile
from typing import Self, TypeVar

import asyncpg

from kt_engine.errors import StoreError
from kt_engine.store.database import Dialect, GuardError, Row, Statement, Value, run_commit_hooks
from kt_engine.store.postgres_pool import Pool, PooledConnection, address_of
from kt_engine.store.postgres_values import bind, row_of

T = TypeVar("T")

_BUSY_SECONDS = 15
_WORTH_RETRYING = (
    asyncpg.DeadlockDetectedError,
    asyncpg.LockNotAvailableError,
    asyncpg.InvalidCachedStatementError,  # another node has migrated a table
)
_FAULTS = (
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    OSError,
    ValueError,
)
_ABOUT_ROWS = re.compile(r"\s*(SELECT|INSERT|UPDATE|DELETE|WITH)\b")
_LOCK = "SELECT pg_advisory_xact_lock(hashtextextended(?, 0))"
_SHARED_LOCK = "SELECT pg_advisory_xact_lock_shared(hashtextextended(?, 0))"
TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY tablename"


class Postgres:
    """Implements `Database` on a pool of PostgreSQL connections."""

    dialect: Dialect = "postgresql"

    def __init__(self, url: str) -> None:
        self.name = f"PostgreSQL at {address_of(url)}"
        self._pool = Pool(url)
        self._commits = asyncio.Semaphore(8)
        self._queries = asyncio.Semaphore(4)
        self._scans = asyncio.Semaphore(2)
        self._under_way: set[asyncio.Future[None]] = set()

    @classmethod
    async def open(cls, url: str) -> Self:
        database = cls(url)
        try:
            ask = partial(_query, "SHOW server_encoding", ())
            [(encoding,)] = await database._run("open", database._queries, ask)
            if encoding != "UTF8":
                raise StoreError(
                    f"{database.name} keeps text as {encoding}. Make a database with"
                    " `createdb --encoding=UTF8 --template=template0`"
                )
        except BaseException:
            await database.close()
            raise
        return database

    async def commit(self, *batch: Statement) -> list[list[Row]]:
        if not batch:
            if self._under_way:
                await asyncio.wait(set(self._under_way))
            return []
        self._under_way.add(ended := asyncio.get_running_loop().create_future())
        try:
            return await self._run("write to", self._commits, partial(_commit, batch))
        finally:
            self._under_way.remove(ended)
            ended.set_result(None)

    async def query(self, sql: str, *values: Value) -> list[Row]:
        return await self._run("read", self._queries, partial(_query, sql, values))

    async def scan(self, sql: str, *values: Value) -> list[Row]:
        return await self._run("read", self._scans, partial(_scan, sql, values))

    async def directly(self, work: Callable[[PooledConnection], Awaitable[T]]) -> T:
        """For long work that is PostgreSQL's alone."""
        return await self._run("write to", self._scans, work)

    async def purge(self) -> None:
        """Frees deleted rows for overwriting. To rewrite the tables would stop every node."""
        for (table,) in await self.query(TABLES):
            # The statistics quote values too.
            await self.scan(f'VACUUM (ANALYZE, INDEX_CLEANUP ON, SKIP_LOCKED) "{table}"')

    async def outside_writes(self) -> AsyncIterator[None]:
        while True:
            yield
            await asyncio.sleep(1)

    async def close(self) -> None:
        await self._pool.close()

    async def _run(
        self, verb: str, slots: asyncio.Semaphore, work: Callable[[PooledConnection], Awaitable[T]]
    ) -> T:
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                return await self._pool.run(slots, work)
            except _FAULTS as error:
                if not isinstance(error, _WORTH_RETRYING) or time.monotonic() > deadline:
                    cause = str(error).partition("\n")[0]  # the detail would quote the row
                    raise StoreError(f"cannot {verb} {self.name}: {cause}") from None
            await asyncio.sleep(random.uniform(0, 0.05))


async def _query(sql: str, values: Sequence[Value], pooled: PooledConnection) -> list[Row]:
    sql, arguments = bind(sql, values)
    return [row_of(record) for record in await (await pooled.prepared(sql)).fetch(*arguments)]


async def _scan(sql: str, values: Sequence[Value], pooled: PooledConnection) -> list[Row]:
    """Planned afresh, since the best plan depends on the values."""
    sql, arguments = bind(sql, values)
    statement = await pooled.connection.prepare(sql)
    return [row_of(record) for record in await statement.fetch(*arguments)]


async def _commit(batch: Sequence[Statement], pooled: PooledConnection) -> list[list[Row]]:
    named = {s.shared_lock: _SHARED_LOCK for s in batch if s.shared_lock}
    named |= {s.lock: _LOCK for s in batch if s.lock}
    locks = [Statement(sql, [name]) for name, sql in sorted(named.items())]
    steps = [(statement, *bind(statement.sql, statement.values)) for statement in (*locks, *batch)]
    # The server's timeouts would miss a process that froze between preparing and running.
    for _, sql, _ in takewhile(lambda step: _ABOUT_ROWS.match(step[1]), steps):
        await pooled.prepared(sql)
    if several := len(steps) > 1:
        await pooled.connection.execute("BEGIN")
    results = []
    for statement, sql, arguments in steps:
        prepared = await pooled.prepared(sql)
        results.append([row_of(record) for record in await prepared.fetch(*arguments)])
        if statement.guard and (prepared.get_statusmsg() or "").endswith(" 0"):
            raise GuardError(statement)
    if several:
        await pooled.connection.execute("COMMIT")
    run_commit_hooks(batch, results[len(locks) :])
    return results[len(locks) :]
