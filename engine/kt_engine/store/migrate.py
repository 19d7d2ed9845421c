"""Numbered migrations. Each package keeps its own, as `001_name.sql` and so on."""

import re
from contextlib import suppress
from pathlib import Path

from kt_engine.errors import StoreError
from kt_engine.store.database import Database, GuardError, Statement

_LEDGER = Statement(
    "CREATE TABLE IF NOT EXISTS migrations"
    " (package TEXT NOT NULL, version INTEGER NOT NULL, PRIMARY KEY (package, version))"
)


async def migrate(database: Database, package: str, folder: Path) -> None:
    scripts = sorted(folder.glob("*.sql"))
    _, [(current,)] = await database.commit(
        _LEDGER, Statement("SELECT COUNT(*) FROM migrations WHERE package = ?", [package])
    )
    if current > len(scripts):
        raise StoreError(
            f"the database has version {current} of {package}'s tables, and this release knows"
            f" only {len(scripts)}. Upgrade kt-gateway; the data has not been touched"
        )
    for version, script in enumerate(scripts[current:], current + 1):
        record = Statement(
            "INSERT INTO migrations VALUES (?, ?) ON CONFLICT DO NOTHING",
            [package, version],
            guard=True,
        )
        sql = re.sub(r"--.*", "", script.read_text(encoding="utf-8"))
        with suppress(GuardError):  # another process was first
            await database.commit(record, *(Statement(s) for s in sql.split(";") if s.strip()))
