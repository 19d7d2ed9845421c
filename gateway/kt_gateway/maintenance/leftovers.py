"""Prunes the tables that would otherwise only grow."""

from kt_engine.session.events import ContextChanged
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, Statement, Value
from kt_engine.store.store import Store
from kt_gateway.config.schema import Settings

# Far beyond any platform's redelivery, and the month for which a budget's warning has its key.
_KEPT_SECONDS = 180 * 86400
_BATCH = 200


async def prune_leftovers(store: Store, settings: Settings) -> None:
    database, now = store.database, store.clock.now()
    windows = [2 * hook.dedupe_for for hook in settings.webhooks.values()]
    forgotten = now - max([_KEPT_SECONDS, *windows])
    await _prune(database, "input_keys", ("source", "creature"), "accepted_at < ?", forgotten)
    await _prune(
        database,
        "sent_parts",
        ("outbox_id", "number"),
        # A reply finds its side thread by these.
        "marked_at < ? AND NOT EXISTS (SELECT 1 FROM outbox WHERE id = outbox_id)"
        " AND NOT EXISTS (SELECT 1 FROM side_threads t WHERE t.session = sent_parts.session)",
        now - _KEPT_SECONDS,
    )
    await database.commit(Statement("DELETE FROM grants WHERE expires_at < ?", [now]))
    await _prune_contexts(database)


async def prune_runs(database: Database, before: float) -> int:
    """Those that never had a session. The others go with theirs."""
    return await _prune(
        database, "runs", ("number",), "session IS NULL AND finished_at < ?", before
    )


async def prune_undelivered(database: Database, before: float) -> int:
    given_up = "state IN ('failed', 'expired') AND queued_at < ?"
    return await _prune(database, "outbox", ("id",), given_up, before)


async def _prune(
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
