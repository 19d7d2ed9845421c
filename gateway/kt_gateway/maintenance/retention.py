"""Deletes what is older than `retention` allows, and prunes tables that would only grow."""

import asyncio
import logging
from collections.abc import AsyncIterator

from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.database import Database, Row
from kt_engine.store.log import HAD_A_PERSONS_TURN
from kt_engine.store.outbox import OUTBOX_IDS
from kt_engine.store.pruning import prune, prune_store, prune_undelivered
from kt_engine.store.store import Store
from kt_gateway.config.load import Config
from kt_gateway.config.schema import Settings
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.deletion import is_for_one_call, remove, unindex_idle
from kt_gateway.maintenance.files import remove_older

log = logging.getLogger(__name__)

_PAGE = 500
_EVENTS_AT_ONCE = 500  # other commits wait for each of ours

# A creature's own triggers hold on to their session, whose audience has the creature's name.
_OLD = """
SELECT id, head, audience_kind, audience_id,
    (SELECT MIN(source) FROM runs WHERE session = sessions.id)
FROM sessions WHERE id > ? AND parent IS NULL AND updated_at < ?
AND NOT (audience_kind = 'service' AND audience_id = creature) {} ORDER BY id LIMIT ?
"""
# One run and nothing else: no person has written in it, in a fork of it, or in its thread.
_ONE_RUN = f"""
AND (SELECT COUNT(*) FROM runs WHERE session = sessions.id AND status <> 'continued') = 1
AND NOT {HAD_A_PERSONS_TURN}
AND NOT EXISTS (SELECT 1 FROM session_origins JOIN people ON people.id = person
    WHERE session = sessions.id)
AND NOT EXISTS (SELECT 1 FROM sessions fork JOIN side_threads t ON t.session = fork.id
    WHERE fork.parent = sessions.id)
AND NOT EXISTS (SELECT 1 FROM run_threads t JOIN session_origins o ON o.account = t.outlet
    AND o.chat = t.chat AND o.thread = t.thread WHERE t.session = sessions.id AND t.thread <> ''
    AND o.session <> sessions.id)
"""
# Far beyond any platform's redelivery, and the month for which a budget's warning has its key.
_KEPT_SECONDS = 180 * 86400


async def apply_retention(store: Store, config: Config) -> None:
    kept = config.settings.retention
    folder, now, counts = DataFolder(config.data_dir), store.clock.now(), {}
    if kept.runs:
        counts["sessions of runs"] = await _sessions(store, config, now - kept.runs, one_offs=True)
        await prune_runs(store.database, now - kept.runs)
    if kept.sessions:
        counts["sessions"] = await _sessions(store, config, now - kept.sessions, one_offs=False)
    if kept.undelivered:
        before = now - kept.undelivered
        counts["undelivered replies"] = await prune_undelivered(store.database, before)
    for name, root, lifetime in (
        ("media files", folder.all_media, kept.media),
        ("workspace files", folder.workspaces, kept.workspaces),
    ):
        if lifetime:
            counts[name] = await asyncio.to_thread(remove_older, root, now - lifetime)
    if deleted := [f"{count} {name}" for name, count in counts.items() if count]:
        log.info("Retention has deleted %s", ", ".join(deleted))


async def _sessions(store: Store, config: Config, before: float, *, one_offs: bool) -> int:
    folder = DataFolder(config.data_dir)
    batch: list[SessionId] = []
    events = count = 0
    async for session, head, kind, audience, source in _old(store, before, one_offs):
        if one_offs and _may_go_on(config.settings, Audience(kind, audience), source):
            continue
        await unindex_idle(store, session, head, before)
        batch.append(session)
        if (events := events + head + 1) >= _EVENTS_AT_ONCE:
            count += await remove(store, folder, batch, before)
            batch, events = [], 0
    return count + (await remove(store, folder, batch, before) if batch else 0)


async def _old(store: Store, before: float, one_offs: bool) -> AsyncIterator[Row]:
    sql, after = _OLD.format(_ONE_RUN if one_offs else ""), ""
    while page := await store.database.scan(sql, after, before, _PAGE):
        for row in page:
            yield row
        after = page[-1][0]


def _may_go_on(settings: Settings, audience: Audience, source: str) -> bool:
    """Whether a later run may come back to the session, which makes it a conversation."""
    kind, _, name = source.partition(":")
    if kind not in ("schedule", "webhook"):
        return not is_for_one_call(audience)
    declared = settings.schedules.get(name) if kind == "schedule" else settings.webhooks.get(name)
    return bool(declared and declared.session)


async def prune_leftovers(store: Store, settings: Settings) -> None:
    database, now = store.database, store.clock.now()
    windows = [2 * hook.dedupe_for for hook in settings.webhooks.values()]
    forgotten = now - max([_KEPT_SECONDS, *windows])
    await prune_store(store, forgotten)
    await prune(database, "room_lines", ("id",), "expires_at < ?", now)
    if lifetime := settings.retention.sessions:  # What is overheard does not outlast a session.
        await prune(database, "room_lines", ("id",), "at < ?", now - lifetime)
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
    """Prunes the runs that never had a session. The others are deleted with their session."""
    return await prune(database, "runs", ("number",), "session IS NULL AND finished_at < ?", before)
