"""Copies a data folder's SQLite file into an empty PostgreSQL database, whole or not at all."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path
from tempfile import TemporaryDirectory

from kt_engine.errors import ConfigError, ConflictError, StoreError
from kt_engine.store.database import Row
from kt_engine.store.postgres import TABLES, Postgres
from kt_engine.store.postgres_pool import PooledConnection
from kt_engine.store.postgres_values import to_stored
from kt_engine.store.read_only import ReadOnlySqlite
from kt_gateway.db.data_folder import DataFolder

Progress = Callable[[int, int], None]
"""A callback that is told how many rows have been copied, and how many there are."""

_PAGE = 500
_NOT_COPIED = {"migrations", "data_home"}  # opening a database fills these
_MIGRATIONS = "SELECT * FROM migrations ORDER BY package, version"
_REFERENCES = "SELECT conrelid::regclass::text, confrelid::regclass::text FROM pg_constraint"
_COUNTERS = """
SELECT column_name, pg_get_serial_sequence(quote_ident(table_name), column_name)
FROM information_schema.columns
WHERE table_schema = current_schema() AND table_name = $1 AND column_default LIKE 'nextval%'
"""
_PATIENT = """
BEGIN; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL tcp_user_timeout = 0
"""


async def move_in(folder: DataFolder, target: Postgres, progress: Progress) -> dict[str, int]:
    """Returns how many rows each table has. The target has its tables already."""
    with folder.serving(), TemporaryDirectory(prefix="kt-migrate-") as scratch:
        stamps, blank = _stamps(folder.database), DataFolder(Path(scratch, "blank"))
        async with blank.store(), _up_to_date(folder, blank, Path(scratch)) as source:
            ours = {name for (name,) in await target.query(TABLES)}
            # What else a new file has is SQLite's own way of searching.
            found = _tables(source) - (_tables(ReadOnlySqlite(blank.database)) - ours)
            if strange := sorted(found - ours):
                raise ConfigError(
                    f"{folder.database} has tables that are not the gateway's:"
                    f" {', '.join(strange)}. Drop them, or make them in PostgreSQL first"
                )
            tables = await _parents_first(target, found - _NOT_COPIED)
            counts = {table: _count(source, table) for table in tables}
            copy = _Copy(source, counts, progress, lambda: _stamps(folder.database) == stamps)
            await target.directly(copy.run)
            return counts


@dataclass(slots=True)
class _Copy:
    source: ReadOnlySqlite
    counts: dict[str, int]
    progress: Progress
    source_is_unchanged: Callable[[], bool]
    done: int = 0

    async def run(self, pooled: PooledConnection) -> None:
        connection = pooled.connection
        await connection.execute(_PATIENT)
        for table in self.counts:
            await connection.execute(f'LOCK TABLE "{table}" IN EXCLUSIVE MODE')
            if await connection.fetchval(f'SELECT 1 FROM "{table}" LIMIT 1'):
                raise ConflictError(
                    f"the PostgreSQL database is not empty: `{table}` has rows. Nothing has been"
                    " copied. Give `cluster.database` a new one, on which no node has run"
                )
        for table, count in self.counts.items():
            columns = [row[1] for row in self.source.read(f'PRAGMA table_info("{table}")')]
            await connection.copy_records_to_table(
                table, records=self._rows(table), columns=columns
            )
            arrived = await connection.fetchval(f'SELECT COUNT(*) FROM "{table}"')
            if arrived != count or not self.source_is_unchanged():
                raise StoreError(
                    f"the file changed while `{table}` was read, so nothing has been copied."
                    " End whatever uses the data folder, such as `kt run`, and try again"
                )
            for column, sequence in await connection.fetch(_COUNTERS, table):
                next_id = self._last_id(table, column) + 1
                await connection.execute("SELECT setval($1::text, $2, false)", sequence, next_id)
        # The rows may name a former data folder, so the next opening has to check their paths.
        await connection.execute("DELETE FROM data_home")
        await connection.execute(f"""ANALYZE "{'", "'.join(self.counts)}"; COMMIT""")

    async def _rows(self, table: str) -> AsyncIterator[Row]:
        sql, last = f'SELECT rowid, * FROM "{table}" WHERE rowid > ? ORDER BY rowid LIMIT ?', -1
        while page := await asyncio.to_thread(self.source.read, sql, last, _PAGE):
            for row in page:
                yield tuple(map(to_stored, row[1:]))
            last, self.done = page[-1][0], self.done + len(page)
            self.progress(self.done, sum(self.counts.values()))

    def _last_id(self, table: str, column: str) -> int:
        """Deleted rows count too, since a delivered reply's id is still in `sent_parts`."""
        [(last,)] = self.source.read(
            f'SELECT MAX(id) FROM (SELECT MAX("{column}") AS id FROM "{table}"'
            " UNION SELECT seq FROM sqlite_sequence WHERE name = ?)",
            table,
        )
        return int(last or 0)


@asynccontextmanager
async def _up_to_date(
    folder: DataFolder, blank: DataFolder, scratch: Path
) -> AsyncIterator[ReadOnlySqlite]:
    """A file from another release is migrated in a copy."""
    source = ReadOnlySqlite(folder.database)
    if source.read(_MIGRATIONS) == ReadOnlySqlite(blank.database).read(_MIGRATIONS):
        yield source
        return
    source.copy_to((copy := DataFolder(scratch)).database)
    async with copy.store():
        yield ReadOnlySqlite(copy.database)


async def _parents_first(target: Postgres, tables: set[str]) -> list[str]:
    """Within one table the order does not matter: keys are checked when its copy ends."""
    references = await target.query(_REFERENCES)
    parents = {
        table: {to for of, to in references if of == table != to and to in tables}
        for table in sorted(tables)
    }
    return list(TopologicalSorter(parents).static_order())


def _tables(file: ReadOnlySqlite) -> set[str]:
    """Without SQLite's own, and without those that an interrupted scrub has left."""
    sql = (
        "SELECT name FROM sqlite_master WHERE type = 'table'"
        " AND name NOT GLOB 'sqlite_*' AND name NOT GLOB 'scrub_*'"
    )
    return {name for (name,) in file.read(sql)}


def _count(file: ReadOnlySqlite, table: str) -> int:
    return int(file.read(f'SELECT COUNT(*) FROM "{table}"')[0][0])


def _stamps(database: Path) -> list[tuple[int, int]]:
    """A reader may leave an empty log beside the file."""
    stats = [file.stat() for file in (database, Path(f"{database}-wal")) if file.exists()]
    return [(stat.st_size, stat.st_mtime_ns) for stat in stats if stat.st_size]
