"""Deleting sessions, for `/erase`, the command line and retention alike.

A session goes with its forks, its sub-agents and every row that refers to one of them.
"""

import asyncio
import secrets
from collections.abc import Iterator, Sequence

from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.database import Statement, placeholders
from kt_engine.store.notes import Notes
from kt_engine.store.store import Store
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.maintenance.trash import Trash

_AT_ONCE = 500
_LOOK_SECONDS = 0.02
_TURN_SECONDS = 10
_MAIL_SECONDS = 2

_FAMILY = """
WITH RECURSIVE family (id) AS (
    SELECT id FROM sessions WHERE id IN ({})
    UNION SELECT child.id FROM family JOIN sessions child ON child.parent = family.id
)"""
_AT_WORK = """(
    s.turn_principal IS NOT NULL OR EXISTS (SELECT 1 FROM inbox WHERE session = s.id)
    OR EXISTS (SELECT 1 FROM runs WHERE session = s.id AND status = 'queued')
)"""
_HAS_MAIL = "EXISTS (SELECT 1 FROM outbox WHERE session = s.id AND state = 'pending')"
_BUSY = f"""{_FAMILY}
SELECT id, {_AT_WORK} FROM family JOIN sessions s USING (id) WHERE {_AT_WORK} OR {_HAS_MAIL}
"""
# It waits for an input that is being accepted, which the check for use would otherwise miss.
_LOCK = f"""{_FAMILY.format("?")}
SELECT 1 FROM sessions WHERE id IN (SELECT id FROM family) FOR UPDATE"""
_IN_USE = f"""{_FAMILY.format("?")}
SELECT 1 FROM family JOIN sessions s USING (id) WHERE updated_at >= ? OR {_AT_WORK} OR {_HAS_MAIL}
"""


async def stop_sessions(store: Store, sessions: Sequence[SessionId]) -> None:
    """Drop what waits for them, and wait a while for their turns to end and their previews to go.

    A turn whose session merely vanished would let its tool run on.
    """
    waited = 0.0
    while waited < _TURN_SECONDS:
        busy = [
            row
            for some in _batches(sessions)
            for row in await store.database.query(_BUSY.format(placeholders(some)), *some)
        ]
        working = [session for session, at_work in busy if at_work]
        if not working and (not busy or waited >= _MAIL_SECONDS):
            return
        if working:  # again each time, since a turn may have begun a child meanwhile
            await store.database.commit(*(row for id in working for row in _halt(store, id)))
        await asyncio.sleep(pause := max(_LOOK_SECONDS, waited / 4))
        waited += pause


def delete_sessions(
    sessions: Sequence[SessionId], idle_since: float | None = None
) -> list[Statement]:
    """Each statement returns the audiences of those that it deleted.

    With `idle_since`, one stays if it or a descendant has been used since then or has work left.
    """
    sql = "DELETE FROM sessions WHERE id = ? {} RETURNING audience_kind, audience_id"
    if idle_since is None:
        return [Statement(sql.format(""), [session]) for session in sessions]
    sql = sql.format(f"AND NOT EXISTS ({_IN_USE})")
    return [Statement(sql, [session, session, idle_since]) for session in sessions]


async def unindex(store: Store, session: SessionId, head: int, idle_since: float) -> None:
    """Most of the cost of deleting a long session, paid ahead in small commits.

    If it is taken up again meanwhile, its log is whole, though search misses the oldest part.
    """
    sql = (
        "DELETE FROM passages WHERE id IN"
        " (SELECT id FROM events WHERE session = ? AND position > ? AND position <= ?)"
        f" AND NOT EXISTS ({_IN_USE})"
    )
    for first in range(0, head - _AT_ONCE, _AT_ONCE):
        values = session, first, first + _AT_ONCE, session, idle_since
        await store.database.commit(Statement(sql, values))


async def remove(
    store: Store, folder: DataFolder, sessions: Sequence[SessionId], idle_since: float | None = None
) -> int:
    """Delete them, and the notes and files that no one could reach any more. Returns how many."""
    locks = [Statement(_LOCK, [session]) for session in sessions]
    results = await store.database.commit(*locks, *delete_sessions(sessions, idle_since))
    audiences = [Audience(*row) for rows in results[len(locks) :] for row in rows]
    if gone := [audience for audience in set(audiences) if await _has_ended(store, audience)]:
        await store.database.commit(*map(Notes(store).erase, gone))
        (trash := Trash(folder, secrets.token_hex(8))).take(gone)
        await asyncio.to_thread(trash.empty)
        trash.close()
    return len(audiences)


async def _has_ended(store: Store, audience: Audience) -> bool:
    if not is_for_one_call(audience):
        return False
    sql = "SELECT 1 FROM sessions WHERE audience_id = ? LIMIT 1"
    return not await store.database.query(sql, audience.id)


def is_for_one_call(audience: Audience) -> bool:
    """Whether it is that of an API call that names neither a user nor a session."""
    return audience.kind == "service" and audience.id.split("/")[1:2] == ["once"]


def _halt(store: Store, session: SessionId) -> list[Statement]:
    return [
        Statement("DELETE FROM runs WHERE session = ? AND status = 'queued'", [session]),
        *store.inbox.halt(session),
    ]


def _batches(sessions: Sequence[SessionId]) -> Iterator[Sequence[SessionId]]:
    return (sessions[first : first + _AT_ONCE] for first in range(0, len(sessions), _AT_ONCE))
