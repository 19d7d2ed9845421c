"""How far each adapter has read."""

from kt_adapters import Cursor
from kt_engine.store.database import Database, Statement


def advance(account: str, cursor: Cursor) -> Statement:
    return Statement(
        "INSERT INTO cursors VALUES (?, ?, ?)"
        " ON CONFLICT (account, name) DO UPDATE SET value = excluded.value",
        [account, cursor.name, cursor.value],
    )


async def read(database: Database, account: str) -> dict[str, str]:
    return dict(await database.query("SELECT name, value FROM cursors WHERE account = ?", account))
