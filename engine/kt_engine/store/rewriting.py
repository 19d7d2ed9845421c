"""Changes the names and paths in stored rows, after a rename or a move.

The host says what each value becomes, since only it knows what addresses and audiences mean.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass

from kt_engine.session.parties import Audience
from kt_engine.store.database import Database, Statement

Change = Callable[[str], str]

_PAGE = 200


@dataclass(frozen=True, slots=True)
class NameColumn:
    """A column in which a few values recur."""

    table: str
    name: str
    rest_of_key: tuple[str, ...] | None = None
    """Given if it is part of a key. Where a row has the new key already, that row stays."""
    only: str = "TRUE"

    async def changed(self, database: Database, change: Change) -> list[Statement]:
        sql = f"SELECT DISTINCT {self.name} FROM {self.table} WHERE {self.only}"
        olds = [old for (old,) in await database.scan(sql) if old and change(old) != old]
        return [row for old in olds for row in self._moved(old, change(old))]

    def _moved(self, old: str, new: str) -> list[Statement]:
        table, these = self.table, f"{self.name} = ? AND {self.only}"
        update = Statement(f"UPDATE {table} SET {self.name} = ? WHERE {these}", [new, old])
        if self.rest_of_key is None:
            return [update]
        same = "".join(f" AND twin.{part} = {table}.{part}" for part in self.rest_of_key)
        clash = f"{these} AND EXISTS (SELECT 1 FROM {table} twin WHERE twin.{self.name} = ?{same})"
        if table != "notes":
            return [Statement(f"DELETE FROM {table} WHERE {clash}", [old, new]), update]
        # No note is given up. The one from before the rename gets another key.
        sql = f"UPDATE notes SET key = key || '-' || CAST(updated_at AS BIGINT) WHERE {clash}"
        return [Statement(sql, [old, new]), update]


@dataclass(frozen=True, slots=True)
class RecordColumn:
    """A column of JSON."""

    table: str
    key: str
    name: str

    async def changed(
        self, database: Database, change: Change, fields: Sequence[str]
    ) -> AsyncIterator[list[Statement]]:
        """Yields a page at a time. Only records that have one of the fields are read."""
        has_one = " OR ".join(f"{self.name} LIKE '%\"{field}\":%'" for field in fields)
        find = f"SELECT {self.key}, {self.name} FROM {self.table} WHERE ({has_one})"
        page = f"ORDER BY {self.key} LIMIT {_PAGE}"
        # A record that has been emptied or deleted meanwhile stays so.
        update = (
            f"UPDATE {self.table} SET {self.name} = ?"
            f" WHERE {self.key} = ? AND {self.name} IS NOT NULL"
        )
        rows = await database.scan(f"{find} {page}")
        while rows:
            yield [Statement(update, [new, id]) for id, old in rows if (new := change(old)) != old]
            rows = await database.scan(f"{find} AND {self.key} > ? {page}", rows[-1][0])


RECORDS = tuple(RecordColumn(table, "id", "body") for table in ("events", "inbox", "outbox"))
OUTDATE_HISTORIES = Statement("UPDATE sessions SET epoch = epoch + 1 WHERE turn_principal IS NULL")
"""Goes with a change to events, so that no process keeps a history that it read before."""
TOPOLOGIES = RecordColumn("teams", "session", "topology")

CREATURES = (
    NameColumn("sessions", "creature"),
    NameColumn("notes", "creature", ("audience_kind", "audience_id", "key")),
    NameColumn("grants", "creature", ("audience_kind", "audience_id", "action")),
    NameColumn("input_keys", "creature", ("source",)),
)
PRINCIPALS = (NameColumn("sessions", "turn_principal"), NameColumn("waits", "principal"))
ADDRESSED = ("outbox", "waits")
"""The tables that have an `outlet` and a `target`."""


def audience_columns(kind: str) -> list[NameColumn]:
    only = f"audience_kind = '{kind}'"
    return [
        NameColumn("sessions", "audience_id", None, only),
        NameColumn("notes", "audience_id", ("audience_kind", "creature", "key"), only),
        NameColumn("grants", "audience_id", ("audience_kind", "creature", "action"), only),
    ]


def move_input_keys(old_start: str, new_start: str) -> list[Statement]:
    """Gives the keys that begin in one way another beginning."""
    return [
        Statement(
            "INSERT INTO input_keys SELECT ? || substr(source, ?), creature, accepted_at"
            " FROM input_keys WHERE substr(source, 1, ?) = ? ON CONFLICT DO NOTHING",
            [new_start, len(old_start) + 1, len(old_start), old_start],
        ),
        Statement(
            "DELETE FROM input_keys WHERE substr(source, 1, ?) = ?", [len(old_start), old_start]
        ),
    ]


async def stored_audiences(database: Database) -> list[Audience]:
    columns = "SELECT audience_kind, audience_id"
    rows = await database.scan(f"{columns} FROM sessions UNION {columns} FROM notes")
    return [Audience(*row) for row in rows]


async def count_notes(database: Database, but: Audience) -> dict[str, int]:
    """How many notes each creature has, leaving out one audience's."""
    sql = (
        "SELECT creature, COUNT(*) FROM notes"
        " WHERE NOT (audience_kind = ? AND audience_id = ?) GROUP BY creature"
    )
    return dict(await database.scan(sql, but.kind, but.id))
