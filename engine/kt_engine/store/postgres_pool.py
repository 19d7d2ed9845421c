"""Connections to PostgreSQL, and a watch on whether it still answers.

No deadline tells a long scan from a frozen server. So work may take any time, for as long as
a new connection finds the server alive and the work's own connection still there.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import asyncpg

from kt_engine.store.database import GuardError

if TYPE_CHECKING:
    from asyncpg.prepared_stmt import PreparedStatement

T = TypeVar("T")

_ANSWER_SECONDS = 4
_SLOW_SECONDS = 1
_MOST_PREPARED = 256
_SILENT = f"no answer within {_ANSWER_SECONDS} s"

# A frozen process loses its locks to the first three. It waits a second at most for another's
# lock, so its transactions cannot queue up to hold one row in turn. The third is for a process
# that froze while rows were being sent to it.
_SETTINGS = {
    "lock_timeout": "1s",
    "idle_in_transaction_session_timeout": "3s",
    "tcp_user_timeout": "3s",
    "tcp_keepalives_idle": "5s",
    "tcp_keepalives_interval": "1s",
    "default_transaction_isolation": "read committed",
    "jit": "off",
    "application_name": "kt-gateway",
}


def address_of(url: str) -> str:
    """The server and the database, with no password, however oddly that is written."""
    rest = re.sub(r"(?s)[?&]\w*password=.*", "", url.partition("//")[2])
    return rest.rpartition("@")[2].partition("?")[0]


@dataclass(slots=True)
class PooledConnection:
    connection: "asyncpg.Connection"
    _prepared: "dict[str, PreparedStatement]" = field(default_factory=dict)

    async def prepared(self, sql: str) -> "PreparedStatement":
        statement = self._prepared.pop(sql, None) or await self.connection.prepare(sql)
        self._prepared[sql] = statement  # the last used is the last in the dict
        if len(self._prepared) > _MOST_PREPARED:
            del self._prepared[next(iter(self._prepared))]
        return statement


@dataclass(slots=True, eq=False)
class _Job:
    cutoff: asyncio.Timeout
    since: float = field(default_factory=time.monotonic)
    backend: int | None = None
    why_cut: str = _SILENT


class Pool:
    """Pools connections. asyncpg's pool resets each after use, which hangs on a frozen server."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._idle: list[PooledConnection] = []
        self._tasks: set[asyncio.Task[object]] = set()
        self._jobs: set[_Job] = set()
        self._watcher: asyncio.Task[None] | None = None
        self._closed = False

    async def run(
        self, slots: asyncio.Semaphore, work: Callable[[PooledConnection], Awaitable[T]]
    ) -> T:
        """The work goes on if its caller is cancelled, as it would on SQLite."""
        if self._closed:
            raise ConnectionError("it has been closed")
        task = asyncio.create_task(self._watched(slots, work))
        self._tasks.add(task)
        task.add_done_callback(self._forget)
        if self._watcher is None or self._watcher.done():
            self._watcher = asyncio.create_task(self._watch())
        return await asyncio.shield(task)

    async def close(self) -> None:
        self._closed = True
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_ANSWER_SECONDS)
        left = [*self._tasks, *([self._watcher] if self._watcher else [])]
        for task in left:
            task.cancel()
        await asyncio.gather(*left, return_exceptions=True)
        self._drop_idle()

    def _forget(self, task: asyncio.Task[object]) -> None:
        self._tasks.discard(task)
        if not task.cancelled():
            task.exception()  # its caller may have gone

    async def _watched(
        self, slots: asyncio.Semaphore, work: Callable[[PooledConnection], Awaitable[T]]
    ) -> T:
        self._jobs.add(job := _Job(asyncio.timeout(None)))
        try:
            async with job.cutoff, slots:
                pooled = await self._take()
                job.backend = pooled.connection.get_server_pid()
                return await self._use(pooled, work)
        except TimeoutError:
            raise ConnectionError(job.why_cut) from None
        finally:
            self._jobs.discard(job)

    async def _use(
        self, pooled: PooledConnection, work: Callable[[PooledConnection], Awaitable[T]]
    ) -> T:
        reusable = False
        try:
            result = await work(pooled)
            reusable = True
            return result
        except (GuardError, asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            if pooled.connection.is_in_transaction():
                await pooled.connection.execute("ROLLBACK")
            reusable = True
            raise
        finally:
            if reusable:
                self._idle.append(pooled)
            else:
                pooled.connection.terminate()  # which undoes its transaction

    async def _take(self) -> PooledConnection:
        while self._idle:
            if not (pooled := self._idle.pop()).connection.is_closed():
                return pooled
        return PooledConnection(await self._connect())

    async def _connect(self) -> "asyncpg.Connection":
        try:
            return await asyncpg.connect(
                self._url, timeout=_ANSWER_SECONDS, server_settings=_SETTINGS
            )
        except ValueError:  # its text may quote a piece of the password
            raise ConnectionError(
                "its URL is not valid. Percent-encode any punctuation in the password"
            ) from None

    def _drop_idle(self) -> None:
        while self._idle:
            self._idle.pop().connection.terminate()

    async def _watch(self) -> None:
        while self._tasks:
            await asyncio.sleep(_SLOW_SECONDS)
            before = time.monotonic() - _SLOW_SECONDS
            if slow := {job: job.backend for job in self._jobs if job.since < before}:
                await self._check(slow)

    async def _check(self, slow: dict[_Job, int | None]) -> None:
        with suppress(asyncpg.PostgresError):  # a refusal is an answer too
            try:
                alive = await asyncio.wait_for(self._backends(), _ANSWER_SECONDS)
            except (OSError, asyncpg.InterfaceError) as error:
                self._cut(set(self._jobs), str(error) or _SILENT)
            else:
                lost = {job for job, backend in slow.items() if backend and backend not in alive}
                self._cut(lost, "the connection was lost")

    async def _backends(self) -> set[int]:
        connection = await self._connect()
        try:
            return {pid for (pid,) in await connection.fetch("SELECT pid FROM pg_stat_activity")}
        finally:
            connection.terminate()

    def _cut(self, jobs: set[_Job], why: str) -> None:
        for job in jobs & self._jobs:
            self._drop_idle()  # they would fare no better
            if not job.cutoff.expired():
                job.why_cut = why
                job.cutoff.reschedule(0)
