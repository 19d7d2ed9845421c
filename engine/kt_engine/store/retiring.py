"""Deletes sessions of any size without a long commit.

A session is first retired, which puts it out of reach at once. Its rows then go a few at a time.
"""

import asyncio
import time
from collections.abc import Iterator, Sequence

from kt_engine.session.parties import SessionId
from kt_engine.store.database import Database, Statement, placeholders
from kt_engine.store.sessions import RETIRED, family

_ROWS = 200
_CHARACTERS = 300_000


def batches(sessions: Sequence[SessionId]) -> Iterator[Sequence[SessionId]]:
    return (sessions[first : first + _ROWS] for first in range(0, len(sessions), _ROWS))


def with_descendants(sessions: Sequence[SessionId]) -> str:
    """SQL for `IN`, which takes the sessions as its values."""
    return f"({family(placeholders(sessions), forks=True)} SELECT id FROM family)"


def retire(sessions: Sequence[SessionId]) -> list[Statement]:
    """No look-up, listing or search finds them or their descendants, and no turn writes to them."""
    theirs = with_descendants(sessions)
    return [
        Statement(
            f"UPDATE sessions SET host = '{RETIRED}', creature = '{RETIRED}', epoch = epoch + 1,"
            f" turn_principal = NULL, wake_at = NULL WHERE id IN {theirs}",
            sessions,
        ),
        *(
            Statement(f"DELETE FROM {table} WHERE session IN {theirs}", sessions)
            for table in ("inbox", "outbox", "waits", "teams")
        ),
    ]


async def retired(database: Database) -> list[SessionId]:
    """The children come before the sessions that have no parent."""
    sql = "SELECT id FROM sessions WHERE host = ? ORDER BY parent IS NULL"
    return [id for (id,) in await database.scan(sql, RETIRED)]


async def delete_logs(database: Database, sessions: Sequence[SessionId]) -> None:
    await delete_rows(database, "events", "id", sessions, size="length(body)")
    await delete_rows(
        database, "channel_messages", "id", sessions, owner="team", size="length(text)"
    )


async def delete_rows(
    database: Database,
    table: str,
    key: str,
    sessions: Sequence[SessionId],
    *,
    owner: str = "session",
    size: str = "0",
) -> None:
    """Deletes the sessions' rows in a table, in commits of a bounded number and size."""
    for some in batches(sessions):
        theirs = f"{owner} IN ({placeholders(some)})"
        find = f"SELECT {key}, {size} FROM {table} WHERE {theirs} LIMIT {_ROWS}"
        while rows := await database.scan(find, *some):
            keys, total = [], 0
            while rows and total < _CHARACTERS:
                found, characters = rows.pop()
                keys.append(found)
                total += characters
            sql = f"DELETE FROM {table} WHERE {key} IN ({placeholders(keys)})"
            await commit_and_rest(database, Statement(sql, keys))


async def commit_and_rest(database: Database, *batch: Statement) -> None:
    """The rest is as long as the commit, so that other processes get their turn to write."""
    began = time.monotonic()
    await database.commit(*batch)
    await asyncio.sleep(time.monotonic() - began)
