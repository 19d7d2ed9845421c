"""Runs one read-only SQL query over a CSV file or a workbook, in a child process."""

import re
import sqlite3
import time
from contextlib import closing
from dataclasses import dataclass

from kt_engine.tools.documents.detection import kind_of
from kt_engine.tools.documents.office import format_of
from kt_engine.tools.documents.records import ReadOptions, UnreadableError
from kt_engine.tools.documents.tables import Spelling, Table, csv_rows, find_table
from kt_engine.tools.documents.text import plain_text
from kt_engine.tools.documents.workbooks import Cell, Workbook, markdown_table

_MOST_ROWS = 500
_ROOM = 20_000  # This many characters are for the rows, and the rest of the output for notes.
_ROOM_FOR_NOTES = 4000
_ALLOWED = (
    sqlite3.SQLITE_SELECT,
    sqlite3.SQLITE_READ,
    sqlite3.SQLITE_FUNCTION,
    sqlite3.SQLITE_RECURSIVE,
)


@dataclass(frozen=True, slots=True)
class QueryResult:
    output: str
    error: str | None = None


def run_query(data: bytes, name: str, sql: str, spelling: Spelling, seconds: float) -> QueryResult:
    tables, notes = _tables(data, name, spelling)
    used: dict[tuple[str, str], None] = {}

    def authorize(action: int, table: str | None, column: str | None, *_: object) -> int:
        if action == sqlite3.SQLITE_READ and table in tables:
            used[table, column or ""] = None
        return sqlite3.SQLITE_OK if action in _ALLOWED else sqlite3.SQLITE_DENY

    schema = _schema(tables)
    with closing(sqlite3.connect(":memory:")) as database:
        _store(tables, database)
        database.set_authorizer(authorize)
        deadline = time.monotonic() + seconds
        database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        try:
            result = _rendered(database.execute(_strictly_quoted(sql)))
        except sqlite3.Error as error:
            late = time.monotonic() > deadline
            cause = f"it took longer than the limit of {seconds:g} s" if late else error
            return QueryResult(schema, f"The query failed: {cause}. It must be a single SELECT.")
    for table_name, column_name in used:
        table = tables[table_name]
        column = table.columns.get(column_name)
        if table.doubt:
            return QueryResult(schema, f"Table {table_name} is in doubt: {table.doubt}")
        if column and column.doubt:
            return QueryResult(schema, f"Column {column_name} is in doubt: {column.doubt}")
        notes += [f"{table_name}: {note}" for note in table.notes]
        notes += [f"Column {column_name}: {column.note}."] if column and column.note else []
    said = _shortened("\n".join(f"[{note}]" for note in dict.fromkeys(notes)))
    return QueryResult("\n\n".join(filter(None, [result, said, schema])))


def _tables(data: bytes, name: str, spelling: Spelling) -> tuple[dict[str, Table], list[str]]:
    kind = kind_of(data, name)
    if kind == "text":
        rows, delimiter = csv_rows(plain_text(data, name, ReadOptions()))
        found, notes = {"data": find_table(rows, spelling, delimiter)}, []
    elif kind == "office" and format_of(data, name) in ("xlsx", "ods"):
        book = Workbook(data)
        found = {
            sheet: find_table(book.rows(sheet), spelling, merges=book.merges[sheet])
            for sheet in book.names
        }
        notes = list(book.lacks())
    else:
        raise UnreadableError("it is not a CSV file or a workbook")
    if tables := {key: table for key, table in found.items() if table}:
        return tables, notes
    raise UnreadableError("it has no rows")


def _store(tables: dict[str, Table], database: sqlite3.Connection) -> None:
    database.execute("PRAGMA temp_store = MEMORY")
    for name, table in tables.items():
        columns = table.columns
        types = ", ".join(
            f"{_quoted(key)} {'NUMERIC' if column.kind == 'number' else 'TEXT'}"
            for key, column in columns.items()
        )
        database.execute(f"CREATE TABLE {_quoted(name)} ({types})")
        database.executemany(
            f"INSERT INTO {_quoted(name)} (_rowid_, {', '.join(map(_quoted, columns))})"
            f" VALUES (?{', ?' * len(columns)})",
            zip(table.row_numbers, *(column.values for column in columns.values()), strict=True),
        )
    if len(tables) == 1 and (only := next(iter(tables))).lower() != "data":
        database.execute(f"CREATE VIEW data AS SELECT * FROM {_quoted(only)}")
    database.commit()


def _schema(tables: dict[str, Table]) -> str:
    lines = (
        f"Table {_quoted(name)} has {len(table.row_numbers)} rows: "
        + ", ".join(f"{_quoted(key)} {column.kind}" for key, column in table.columns.items())
        for name, table in tables.items()
    )
    return _shortened("\n".join(lines))


def _rendered(cursor: sqlite3.Cursor) -> str:
    rows: list[list[Cell]] = [[column[0] for column in cursor.description or [("",)]]]
    room = _ROOM - len(markdown_table(rows))
    for row in cursor:
        cells: list[Cell] = [_shown(value) for value in row]
        room -= len(markdown_table([cells]).partition("\n")[0]) + 1
        if room < 0 or len(rows) > _MOST_ROWS:
            more = f"Only the first {len(rows) - 1} rows fit. Go on with OFFSET, or select less."
            return f"{markdown_table(rows)}\n[{more}]"
        rows.append(cells)
    return markdown_table(rows) + ("" if rows[1:] else "\n(no rows)")


def _shown(value: object) -> str:
    if isinstance(value, float):  # The last digits of a long sum are rounding errors.
        return str(float(f"{value:.11g}") if abs(value) < 1e9 else round(value, 2)).removesuffix(
            ".0"
        )
    return "NULL" if value is None else str(value)


def _strictly_quoted(sql: str) -> str:
    """SQLite takes a misspelled "name" for a string, whose sum is 0. It refuses a `name`."""

    def requote(found: re.Match[str]) -> str:
        if not found[0].startswith('"'):
            return found[0]
        return "`" + found[0][1:-1].replace('""', '"').replace("`", "``") + "`"

    return re.sub(r"""'[^']*'|`[^`]*`|\[[^]]*]|--.*|(?:"[^"]*")+""", requote, sql)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _shortened(text: str) -> str:
    return text if len(text) <= _ROOM_FOR_NOTES else f"{text[:_ROOM_FOR_NOTES]}… [There is more.]"
