"""Deletes the rows that would otherwise only pile up, a few at a time."""

from kt_engine.session.events import ContextChanged
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, Statement, Value
from kt_engine.store.store import Store
from kt_engine.store.vault import prune_vault

_BATCH = 200


async def prune_store(store: Store, keys_before: float) -> None:
    database = store.database
    await prune(database, "input_keys", ("source", "creature"), "accepted_at < ?", keys_before)
    expired = Statement("DELETE FROM grants WHERE expires_at < ?", [store.clock.now()])
    await database.commit(expired, store.waits.prune(), prune_vault(store.clock.now()))
    await _prune_contexts(database)


async def prune_undelivered(database: Database, before: float) -> int:
    given_up = "state IN ('failed', 'expired') AND queued_at < ?"
    return await prune(database, "outbox", ("id",), given_up, before)


async def prune(
    database: Database, table: str, key: tuple[str, ...], condition: str, value: Value
) -> int:
    """The search holds up no one, and each commit has only a few rows to delete, by their key."""
    find = f"SELECT {', '.join(key)} FROM {table} WHERE {condition} LIMIT {_BATCH}"
    delete = f"DELETE FROM {table} WHERE {''.join(f'{part} = ? AND ' for part in key)}{condition}"
    count = 0
    while rows := await database.scan(find, value):
        await database.commit(*(Statement(delete, [*row, value]) for row in rows))
        count += len(rows)
    return count


async def _prune_contexts(database: Database) -> None:
    newest = Statement("SELECT COALESCE(MAX(id), 0) FROM events", lock="contexts")
    [[(last,)]] = await database.commit(newest)
    stored = await database.scan("SELECT hash FROM contexts")
    uses = "SELECT DISTINCT kind, version, body FROM events WHERE kind = 'context_changed'"
    events = [EVENTS.decode(*row) for row in await database.scan(uses)]
    used = {event.hash for event in events if isinstance(event, ContextChanged)}
    for (hash,) in stored:
        if hash not in used:
            # A turn may have taken it up since we looked.
            sql = (
                "DELETE FROM contexts WHERE hash = ? AND NOT EXISTS (SELECT 1 FROM events"
                " WHERE id > ? AND kind = 'context_changed' AND body LIKE ?)"
            )
            await database.commit(Statement(sql, [hash, last, f"%{hash}%"], lock="contexts"))
