"""Prunes the tables that would otherwise only grow."""

from kt_engine.store.database import Database
from kt_engine.store.outbox import OUTBOX_IDS
from kt_engine.store.pruning import prune, prune_store
from kt_engine.store.store import Store
from kt_gateway.config.schema import Settings

# Far beyond any platform's redelivery, and the month for which a budget's warning has its key.
_KEPT_SECONDS = 180 * 86400


async def prune_leftovers(store: Store, settings: Settings) -> None:
    database, now = store.database, store.clock.now()
    windows = [2 * hook.dedupe_for for hook in settings.webhooks.values()]
    forgotten = now - max([_KEPT_SECONDS, *windows])
    await prune_store(store, forgotten)
    await prune(
        database,
        "sent_parts",
        ("outbox_id", "number"),
        # A reply finds its side thread by these.
        f"marked_at < ? AND outbox_id NOT IN {OUTBOX_IDS}"
        " AND NOT EXISTS (SELECT 1 FROM side_threads t WHERE t.session = sent_parts.session)",
        now - _KEPT_SECONDS,
    )


async def prune_runs(database: Database, before: float) -> int:
    """Those that never had a session. The others go with theirs."""
    return await prune(database, "runs", ("number",), "session IS NULL AND finished_at < ?", before)
