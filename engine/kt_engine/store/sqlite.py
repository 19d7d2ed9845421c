"""The Database on SQLite.

Batches that arrive while one commit is on its way to the disk share the next: one thread hop and
one sync for all of them, though each fails alone. A query gets a millisecond on the event loop,
and one that needs more is run again in a thread. Scans have a thread and a connection of their own.

After a write that the disk refused, no commit is kept until there is room to spare, so that work
waits as a whole and is not half done again and again. A damaged file takes no more commits at all:
they would be lost when a backup takes its place.
"""

import asyncio
import logging
import sqlite3
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Generic, Self, TypeVar

from kt_engine.errors import StoreError
from kt_engine.store.database import Dialect, GuardError, Row, Statement, Value, run_commit_hooks
from kt_engine.store.sqlite_connection import (
    FAILURES,
    Batch,
    Connection,
    QuickReader,
    Results,
    commit_group,
)
from kt_engine.store.sqlite_trouble import (
    DAMAGED,
    FileGoneError,
    Trouble,
    explained,
    identity,
    stray_log,
    trouble_of,
)

log = logging.getLogger(__name__)


_IN_MEMORY = ":memory:"
_POLL_SECONDS = 0.5
_PROBE_SECONDS = 2
_SCRUBBER = Path(__file__).with_name("sqlite_scrub.py")
_ROOM_TO_SPARE = ("CREATE TABLE room AS SELECT zeroblob(1048576)", "DROP TABLE room")
Job = TypeVar("Job")
Result = TypeVar("Result")


class Batcher(Generic[Job, Result]):
    """Gathers the jobs that arrive while one group is running, and runs them as the next."""

    def __init__(self, do: Callable[[list[Job]], Awaitable[Sequence[Result | Exception]]]) -> None:
        """`do` raises nothing: it gives each job's result or error, in order."""
        self._do = do
        self._waiting: list[tuple[Job, asyncio.Future[Result]]] = []
        self._task: asyncio.Task[None] | None = None

    def submit(self, job: Job) -> asyncio.Future[Result]:
        """The job is done even if the wait for it is cancelled."""
        done: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._waiting.append((job, done))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())
        return done

    async def finish(self) -> None:
        if self._task:
            await self._task

    async def _work(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting, []
            outcomes = await self._do([job for job, _ in group])
            for (_, done), outcome in zip(group, outcomes, strict=True):
                if done.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    done.set_exception(outcome)
                else:
                    done.set_result(outcome)


class Sqlite:
    """Implements `Database` on one SQLite file, or in memory."""

    dialect: Dialect = "sqlite"

    def __init__(self, name: str, writer: Connection, reader: Connection) -> None:
        self._name = name
        self._writer = writer
        self._reader = reader
        self._scanner: asyncio.Task[Connection] | None = None
        self._commits = Batcher[Batch, Results](self._commit_all)
        self._quick = None if name == _IN_MEMORY else QuickReader(name)
        self._file = None if name == _IN_MEMORY else Path(name).absolute()
        self._identity = self._file and identity(self._file)
        self._prober: asyncio.Task[None] | None = None
        self._damage: Exception | None = None
        self.trouble: Trouble | None = None
        """Why nothing can be written just now."""

    @classmethod
    async def open(cls, path: Path | None) -> Self:
        """Open or create the file. With no path, the database lives in memory."""
        name = str(path or _IN_MEMORY)
        if path and (stray := stray_log(path)):
            raise StoreError(
                f"{name} is missing or empty, but its log {stray.name} is there. Put the file"
                " back, or move the log away too, to restore a backup or start afresh"
            )
        writer = reader = Connection(name)
        try:
            await writer.open()
            if path:
                await (reader := Connection(name)).open()
            return cls(name, writer, reader)
        except sqlite3.Error as error:
            await reader.close()
            await writer.close()
            fix = "" if trouble_of(error) else ". Check its permissions, and that the disk has room"
            raise StoreError(f"cannot open {name}: {explained(error)}{fix}") from error

    async def commit(self, *batch: Statement) -> Results:
        return await self._commits.submit(batch)

    async def query(self, sql: str, *values: Value) -> list[Row]:
        await asyncio.sleep(0)  # A long run of queries must not keep other tasks waiting.
        if self._quick and (rows := self._quick.query(sql, values)) is not None:
            return rows
        return await self._query_on(self._reader, Statement(sql, values))

    async def scan(self, sql: str, *values: Value) -> list[Row]:
        self._scanner = self._scanner or asyncio.create_task(self._open_scanner())
        return await self._query_on(await asyncio.shield(self._scanner), Statement(sql, values))

    async def purge(self) -> None:
        if not self._file:
            return
        await self.commit()  # which fails if the file is damaged, or is no longer ours
        child = await asyncio.create_subprocess_exec(
            *(sys.executable, "-I", "-S", _SCRUBBER, self._file.resolve()),
            stdin=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
        try:
            _, complaint = await child.communicate()
        finally:
            with suppress(ProcessLookupError):
                child.kill()
            await child.wait()
        if child.returncode:
            cause = complaint.decode(errors="replace").strip() or "the scrub was interrupted"
            raise StoreError(f"deleted text is still in {self._name}: {cause}")

    async def outside_writes(self) -> AsyncIterator[None]:
        # On the writing connection, only the commits of other connections move this counter.
        seen = None
        while True:
            version = await self._query_on(self._writer, Statement("PRAGMA data_version"))
            if version != seen:
                seen = version
                yield
            await asyncio.sleep(_POLL_SECONDS)

    async def close(self) -> None:
        if self._prober:
            self._prober.cancel()
        await self._commits.finish()
        if self._quick:
            self._quick.close()
        if self._scanner:
            await (await self._scanner).close()
        await self._reader.close()
        await self._writer.close()

    async def _open_scanner(self) -> Connection:
        if self._name == _IN_MEMORY:
            return self._reader
        try:
            await (scanner := Connection(self._name)).open()
        except sqlite3.Error:  # out of file handles, say. Sharing is only slower
            return self._reader
        return scanner

    async def _query_on(self, on: Connection, query: Statement) -> list[Row]:
        try:
            return await on.run(lambda opened: opened.execute(query.sql, query.values).fetchall())
        except FAILURES as error:
            if trouble_of(error) is DAMAGED:
                self._note(error)
            raise self._failure("read", error) from error

    async def _commit_all(self, group: list[Batch]) -> list[Results | Exception]:
        outcomes: Sequence[Results | Exception]
        try:
            outcomes = await self._writer.run(partial(self._write, group))
        except Exception as error:  # everyone who waits must hear of it
            outcomes = [error] * len(group)
            self._note(error)
        else:
            if self.trouble and not self._damage:
                self.trouble = None
                log.warning("%s can be written again", self._name)
        for batch, outcome in zip(group, outcomes, strict=True):
            if not isinstance(outcome, Exception):
                run_commit_hooks(batch, outcome)  # also if its caller has been cancelled
        return [self._unwritable(o) if isinstance(o, Exception) else o for o in outcomes]

    def _unwritable(self, error: Exception) -> Exception:
        return error if isinstance(error, GuardError) else self._failure("write", error)

    def _failure(self, verb: str, cause: Exception) -> StoreError:
        failure = StoreError(f"cannot {verb} {self._name}: {explained(cause)}")
        failure.__cause__ = cause
        return failure

    def _write(
        self, group: list[Batch], connection: sqlite3.Connection
    ) -> list[Results | Exception]:
        if self._damage:
            raise self._damage.with_traceback(None)
        if self._file and identity(self._file) != self._identity:
            raise FileGoneError("another file, or none, has its name")
        return commit_group(group, connection, _ROOM_TO_SPARE if self.trouble else ())

    def _note(self, error: Exception) -> None:
        if self._damage or not (trouble := trouble_of(error)):
            return
        self.trouble = trouble
        if trouble is DAMAGED:
            self._damage = error
        elif self._prober is None or self._prober.done():
            self._prober = asyncio.create_task(self._probe())

    async def _probe(self) -> None:
        """With the gateway not ready, there may be no other commit to show that it is over."""
        while self.trouble and not self._damage:
            await asyncio.sleep(_PROBE_SECONDS)
            with suppress(StoreError):
                await self.commit()
