"""The Database seam: atomic batches of statements, and queries."""

from collections.abc import AsyncIterator, Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Dialect = Literal["sqlite", "postgresql"]
Value = str | bytes | int | float | None
Row = tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Statement:
    """SQL that both SQLite and PostgreSQL accept, with `?` for each value.

    In a batch, a SELECT may also end in `FOR UPDATE`, to keep others off its rows.
    """

    sql: str
    values: Sequence[Value] = ()
    guard: bool = False
    """If a guard finds or changes no row, its whole batch is undone and `GuardError` is raised."""
    lock: str | None = None
    """Batches that name the same lock run one after the other, as all do on SQLite.

    For a statement that counts before it writes, or whose ids must commit in order.
    """
    shared_lock: str | None = None
    """Such batches run side by side, but not beside one that has this as its `lock`."""
    on_commit: Callable[[list[Row]], None] | None = None
    """The database calls this with the statement's rows, once its batch is durable."""


def placeholders(values: Sized) -> str:
    """For `IN (...)`. PostgreSQL refuses an empty list, so that is NULL, which matches nothing."""
    return ", ".join("?" * len(values)) or "NULL"


def run_commit_hooks(batch: Sequence[Statement], results: Sequence[list[Row]]) -> None:
    for statement, rows in zip(batch, results, strict=True):
        if statement.on_commit:
            statement.on_commit(rows)


class GuardError(Exception):
    def __init__(self, statement: Statement) -> None:
        super().__init__(statement.sql)
        self.statement = statement


class Database(Protocol):
    """Every method raises `StoreError` when the database itself fails."""

    @property
    def dialect(self) -> Dialect:
        """For the few things that have a form for each database."""

    async def commit(self, *batch: Statement) -> list[list[Row]]:
        """Run all or none, durably, call each `on_commit`, and return each statement's rows.

        A caller that is cancelled cannot know whether its batch ran. With no statements, this
        waits for the commits that this process has under way.
        """

    async def query(self, sql: str, *values: Value) -> list[Row]:
        """Read what has been committed."""

    async def scan(self, sql: str, *values: Value) -> list[Row]:
        """A query that may take long. It holds up no commit and no `query`."""

    async def purge(self) -> None:
        """Leave no copy of deleted rows in the files. It may take long, but commits go on."""

    def outside_writes(self) -> AsyncIterator[None]:
        """Yield, within a second, whenever another process has committed."""

    async def close(self) -> None: ...
