"""Numbered migrations. Each package keeps its own, as `001_name.sql` and so on.

What one database alone needs goes in `001_name.sqlite.sql` or `001_name.postgresql.sql`, which runs
in the same transaction.
"""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kt_engine.errors import StoreError
from kt_engine.store.database import Database, Dialect, GuardError, Statement

_CREATE = Statement(
    "CREATE TABLE IF NOT EXISTS migrations"
    " (package TEXT NOT NULL, version INTEGER NOT NULL, PRIMARY KEY (package, version))"
)
# Nodes that start together take turns, for however long a migration lasts.
_ALONE = (Statement("SET LOCAL lock_timeout = 0"), Statement("SELECT pg_advisory_xact_lock(0)"))


async def migrate(database: Database, package: str, folder: Path) -> None:
    scripts = sorted(file for file in folder.glob("*.sql") if len(file.suffixes) == 1)
    alone = _ALONE if database.dialect == "postgresql" else ()
    *_, [(current,)] = await database.commit(
        *alone, _CREATE, Statement("SELECT COUNT(*) FROM migrations WHERE package = ?", [package])
    )
    if current > len(scripts):
        raise StoreError(
            f"the database has version {current} of {package}'s tables, and this release knows"
            f" only {len(scripts)}. Upgrade kt-gateway; the data has not been touched"
        )
    for version, script in enumerate(scripts[current:], current + 1):
        sql = "INSERT INTO migrations VALUES (?, ?) ON CONFLICT DO NOTHING"
        record = Statement(sql, [package, version], guard=True)
        own = script.with_suffix(f".{database.dialect}.sql")
        parts = [script, own] if own.exists() else [script]
        steps = [step for part in parts for step in _statements(part, database.dialect)]
        with suppress(GuardError):  # another process was first
            await database.commit(*alone, record, *steps)


def _statements(script: Path, dialect: Dialect) -> Iterator[Statement]:
    sql, text = "", re.sub(r"--.*", "", script.read_text(encoding="utf-8"))
    if dialect == "postgresql":  # text is to sort as on SQLite, whatever the server's locale
        text = re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', text)
    for piece in text.split(";"):
        sql += f"{piece};"
        if sqlite3.complete_statement(sql):  # a trigger has semicolons within it
            if piece.strip():
                yield Statement(sql)
            sql = ""
    if sql:
        raise StoreError(f"{script} ends in the middle of a statement")
