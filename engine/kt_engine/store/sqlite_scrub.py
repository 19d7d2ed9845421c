"""Clears deleted text from a SQLite file in short steps, while other processes go on using it.

With `secure_delete`, SQLite zeroes a row as it deletes it. That leaves copies in three places:

1. The search index only marks words as deleted, and since SQLite 3.43 even a merge may keep the
   marks. So a new index is built beside it, and takes its place.
2. A row that has moved to another page leaves its bytes in the unused part of the old one. No SQL
   reaches those but VACUUM, which holds the write lock throughout. So they are zeroed in the file.
3. The write-ahead log has old versions of pages. It is truncated.

`Sqlite.purge` runs this file as a program, which is why it imports only the standard library.
It needs a process of its own: one that closes a database's file loses all its locks on that file.
It may be killed at any point. The next run clears away what it left, and begins again.
"""

import os
import sqlite3
import struct
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

_STEP_SECONDS = 0.02
_STEP_CHARACTERS = 150_000
_STEP_BLOCKS = 250
_TIMEOUT_SECONDS = 30

# A b-tree page begins with its type, which says how long its header is. Any other page begins with
# a page number, whose first byte is 0 or 1 in a file of fewer pages than this.
_HEADER_SIZES = {2: 12, 5: 12, 10: 8, 13: 8}
_MOST_PAGES = 2**25

_ADD = "INSERT INTO scrub_index (rowid, tokens) SELECT * FROM passage_tokens"
_REMOVE = (
    "INSERT INTO scrub_index (scrub_index, rowid, tokens) SELECT 'delete', * FROM passage_tokens"
)
# These keep the finished part of the new index in step with what other connections write.
_MIRRORS = {
    "scrub_added": ("AFTER INSERT", _ADD, "new"),
    "scrub_deleted": ("BEFORE DELETE", _REMOVE, "old"),
    "scrub_changing": ("BEFORE UPDATE", _REMOVE, "old"),
    "scrub_changed": ("AFTER UPDATE", _ADD, "new"),
}


class ScrubError(Exception):
    pass


class Scrubber:
    """Each step is one short write transaction, and a rest as long as it follows."""

    def __init__(self, path: Path, file: int) -> None:
        self._path = path
        self._file = file
        self._parent = os.getppid()
        self._writer = self._connect(timeout=_TIMEOUT_SECONDS)
        self._checkpointer = self._connect(timeout=1)
        self._checkpointer.execute("PRAGMA busy_timeout=50")  # commits wait while it waits

    def close(self) -> None:
        self._checkpointer.close()
        self._writer.close()

    def run(self) -> None:
        self._truncate_log()  # behind a long read, the rest would only swell the log
        if self._has("passage_index"):
            self._rebuild_index()
        if self._has_plain_pages():
            self._zero_unused_bytes()
        else:
            self._writer.execute("VACUUM")
        self._truncate_log()

    def _rebuild_index(self) -> None:
        self._delete_waste()
        with self._step():
            self._drop_mirrors()
            if self._has("scrub_index"):
                self._discard("scrub_index")
        self._delete_waste()
        with self._step() as run:
            definition = self._value("SELECT sql FROM sqlite_master WHERE name = 'passage_index'")
            run(f"CREATE VIRTUAL TABLE scrub_index USING {str(definition).partition('USING ')[2]}")
            run("CREATE TABLE scrub_mark AS SELECT 0 AS newest")
            for name, (when, action, row) in _MIRRORS.items():
                run(
                    f"CREATE TRIGGER {name} {when} ON passages"
                    f" WHEN {row}.id <= (SELECT newest FROM scrub_mark)"
                    f" BEGIN {action} WHERE id = {row}.id; END"
                )
        done, more = 0, True
        while more:
            with self._step() as run:
                last, more = self._end_of_step(done)
                run(f"{_ADD} WHERE id > ? AND id <= ?", [done, last])
                run("UPDATE scrub_mark SET newest = ?", [done := last])
                if not more:
                    self._swap_indexes()
        self._delete_waste()

    def _end_of_step(self, done: int) -> tuple[int, bool]:
        """The last passage of the next step, and whether there may be more."""
        last, total = done, 0
        sql = "SELECT id, length(tokens) FROM passage_tokens WHERE id > ? ORDER BY id"
        with closing(self._writer.execute(sql, [done])) as rows:
            while total < _STEP_CHARACTERS and (row := rows.fetchone()):
                last, total = row[0], total + row[1]
        return last, total >= _STEP_CHARACTERS

    def _swap_indexes(self) -> None:
        run = self._writer.execute
        self._drop_mirrors()
        # SQLite renames no table while a trigger names one that is missing.
        triggers = run(
            "SELECT name, sql FROM sqlite_master"
            " WHERE type = 'trigger' AND instr(sql, 'passage_index')"
        ).fetchall()
        for name, _ in triggers:
            run(f"DROP TRIGGER {name}")
        self._discard("passage_index")
        run("ALTER TABLE scrub_index RENAME TO passage_index")
        for _, sql in triggers:
            run(sql)

    def _drop_mirrors(self) -> None:
        for name in _MIRRORS:
            self._writer.execute(f"DROP TRIGGER IF EXISTS {name}")
        self._writer.execute("DROP TABLE IF EXISTS scrub_mark")

    def _discard(self, index: str) -> None:
        """Drops an index, but leaves its bulk in a plain table, to be deleted in steps."""
        run = self._writer.execute
        run(f"ALTER TABLE {index}_data RENAME TO scrub_waste")
        # FTS5 reads its first records even to drop it.
        run(f"CREATE TABLE {index}_data (id INTEGER PRIMARY KEY, block BLOB)")
        run(f"INSERT INTO {index}_data SELECT * FROM scrub_waste WHERE id <= 10")
        run(f"DROP TABLE {index}")

    def _delete_waste(self) -> None:
        some = f"SELECT id FROM scrub_waste LIMIT {_STEP_BLOCKS}"
        while self._has("scrub_waste"):
            with self._step() as run:
                if run(f"DELETE FROM scrub_waste WHERE id IN ({some})").rowcount < _STEP_BLOCKS:
                    run("DROP TABLE scrub_waste")

    def _has_plain_pages(self) -> bool:
        """Whether each page's first byte says what it is, and no extension keeps data in it."""
        reserved_bytes = os.pread(self._file, 1, 20)[0]
        small = self._number("page_count") < _MOST_PAGES * 0.9
        return small and not reserved_bytes and not self._number("auto_vacuum")

    def _zero_unused_bytes(self) -> None:
        """It changes no byte that SQLite reads, so readers and a power cut do no harm."""
        size, number, pages = self._number("page_size"), 2, self._number("page_count")
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while number <= pages:
            with self._step() as run:
                # No one else writes to the file while we have the lock and the log is all in it.
                if not self._checkpoint():
                    _require_time(deadline)
                    continue
                free = _free_pages(self._file, size)
                until = time.monotonic() + _STEP_SECONDS
                while number <= pages:
                    _zero_page(self._file, number, size, free.get(number))
                    number += 1
                    if time.monotonic() > until:
                        break
                # A commit makes other connections drop their cached pages, with the old bytes.
                run(f"PRAGMA user_version = {self._number('user_version')}")
            os.fsync(self._file)
            deadline = time.monotonic() + _TIMEOUT_SECONDS

    def _checkpoint(self) -> bool:
        """Whether the whole log is now in the file. It gives short reads a moment to end."""
        for _ in range(10):
            [(busy, logged, copied)] = self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)")
            if not busy and logged == copied:
                return True
            time.sleep(0.005)
        return False

    def _truncate_log(self) -> None:
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            self._checkpoint()  # the bulk of the work, without the write lock
            [(busy, _, _)] = self._checkpointer.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            if not busy:
                return
            _require_time(deadline)
            self._require_wanted()
            time.sleep(0.2)

    @contextmanager
    def _step(self) -> Iterator[Callable[..., sqlite3.Cursor]]:
        self._writer.execute("BEGIN IMMEDIATE")
        began = time.monotonic()
        with self._writer:
            self._require_wanted()
            yield self._writer.execute
        # A waiting writer tries again at intervals that are shorter than its wait so far.
        time.sleep(time.monotonic() - began + 0.002)

    def _require_wanted(self) -> None:
        if os.getppid() != self._parent:
            raise ScrubError("the process that asked for it has ended")
        if not os.path.samestat(os.fstat(self._file), self._path.stat()):
            raise ScrubError("another file has taken its name")

    def _connect(self, timeout: float) -> sqlite3.Connection:
        connection = sqlite3.connect(
            f"{self._path.as_uri()}?mode=rw", uri=True, timeout=timeout, isolation_level=None
        )
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}").fetchall()
        return connection

    def _has(self, table: str) -> bool:
        return bool(self._value(f"SELECT COUNT(*) FROM sqlite_master WHERE name = '{table}'"))

    def _number(self, pragma: str) -> int:
        return int(self._value(f"PRAGMA {pragma}"))

    def _value(self, sql: str) -> int | str:
        value: int | str = self._writer.execute(sql).fetchall()[0][0]
        return value


def _require_time(deadline: float) -> None:
    if time.monotonic() > deadline:
        raise ScrubError("something keeps reading the database. Try again when that has ended")


def _free_pages(file: int, size: int) -> dict[int, int]:
    """The pages on the free list, each with how many of its first bytes hold that list."""
    free: dict[int, int] = {}
    trunk, expected = struct.unpack(">II", os.pread(file, 8, 32))
    while trunk and trunk not in free:
        page = os.pread(file, size, (trunk - 1) * size)
        following, count = struct.unpack_from(">II", page)
        free |= dict.fromkeys(struct.unpack_from(f">{count}I", page, 8), 0)
        free[trunk], trunk = 8 + 4 * count, following
    if trunk or len(free) != expected:
        raise ScrubError("its list of free pages is damaged")
    return free


def _zero_page(file: int, number: int, size: int, free_from: int | None) -> None:
    offset = (number - 1) * size
    page = os.pread(file, size, offset)
    for start, end in _unused(page) if free_from is None else [(free_from, size)]:
        if page[start:end] != (zeros := bytes(end - start)):
            os.pwrite(file, zeros, offset + start)


def _unused(page: bytes) -> list[tuple[int, int]]:
    """A b-tree page's unallocated region and freeblocks, as SQLite's file format names them."""
    if not page or page[0] not in _HEADER_SIZES:
        return []
    block, cells, content = struct.unpack_from(">HHH", page, 1)
    header, content = _HEADER_SIZES[page[0]], content or 65536
    spans = [(header + 2 * cells, content)]
    while block >= spans[-1][1]:
        following, length = struct.unpack_from(">HH", page, block)
        spans.append((block + 4, block + max(length, 4)))
        block = following
    first_cell = min(struct.unpack_from(f">{cells}H", page, header), default=content)
    if block or first_cell < content or not all(a <= b <= len(page) for a, b in spans):
        raise ScrubError("one of its pages is damaged")
    return spans


def main(path: Path) -> None:
    import fcntl

    try:
        fcntl.flock(os.open(path.parent, os.O_RDONLY), fcntl.LOCK_EX)  # one scrub at a time
        with closing(Scrubber(path, os.open(path, os.O_RDWR))) as scrubber:
            scrubber.run()
    except (ScrubError, sqlite3.Error, struct.error, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
