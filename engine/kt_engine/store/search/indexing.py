"""Indexes what is said and done, in the commit that logs it. Older events are caught up with."""

import logging
from contextlib import suppress
from functools import partial

from kt_engine.errors import StoreError
from kt_engine.session.events import LogEntry, Rewound, TurnFinished, TurnStarted
from kt_engine.session.inputs import Handoff
from kt_engine.session.parties import SessionId
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, GuardError, Row, Statement
from kt_engine.store.journal import Journal
from kt_engine.store.search.passages import passage_of
from kt_engine.store.search.terms import terms_of
from kt_engine.store.store import Store

log = logging.getLogger(__name__)

_BATCH = 100
_SLOW_TO_FOLD = 50_000  # characters

_ADD_PASSAGE = """
INSERT INTO passages (id, session, position, audience, undoable, size, terms)
SELECT events.id, session, position, audience_kind || ':' || audience_id, ?, ?, ?
FROM events JOIN sessions ON sessions.id = session WHERE session = ? AND position = ?
"""
_ADD_STRETCH = """
INSERT INTO stretches (session, fate, first_position, last_position)
SELECT id, ?, ?, ? FROM sessions WHERE id = ?
"""
_OLD_EVENTS = """
SELECT events.id, session, fork_position IS NOT NULL, position, at, kind, version, body
FROM events JOIN sessions ON sessions.id = session
WHERE events.id <= ? ORDER BY events.id DESC LIMIT ?
"""


def index(journal: Journal, entry: LogEntry) -> None:
    turn = journal.history.last_turn
    rows = partial(index_rows, journal.session.id, entry, turn.handoff if turn else None)
    if (passage := passage_of(entry.event)) and len(passage.text) > _SLOW_TO_FOLD:
        journal.write_slow(rows)
    else:
        journal.write(*rows())


def index_rows(
    session: SessionId, entry: LogEntry, handoff: Handoff | None = None
) -> list[Statement]:
    """For an event that is in the log, or will be by then. The handoff is that of its turn."""
    rows, event, position = [], entry.event, entry.position
    if (passage := passage_of(event)) and (terms := terms_of(passage.text)):
        undoable = int(passage.kind != "note")
        rows.append(
            Statement(_ADD_PASSAGE, [undoable, len(terms), f" {terms} ", session, position])
        )
    match event:
        case Rewound():
            rows.append(Statement(_ADD_STRETCH, ["undone", event.to, position, session]))
        case TurnFinished(status="done") if handoff and handoff.kind == "merge":
            rows.append(Statement(_ADD_STRETCH, ["merged", 0, position, session]))
    return rows


async def is_behind(store: Store) -> bool:
    return bool(await store.database.query("SELECT 1 FROM index_backlog"))


async def backfill(store: Store) -> None:
    """Index the events from before there was an index. If there are none, this is one query.

    It goes back from the newest, and so knows of an undo before it meets what was undone. It may
    be cut off at any point, and several may run at once.
    """
    database = store.database
    while backlog := await database.query("SELECT newest FROM index_backlog"):
        [(newest,)] = backlog
        if not (batch := await database.scan(_OLD_EVENTS, newest, _BATCH)):
            await database.commit(Statement("DELETE FROM index_backlog"))
            return
        advance = Statement(
            "UPDATE index_backlog SET newest = ? WHERE newest = ?",
            [batch[-1][0] - 1, newest],
            guard=True,
        )
        rows = [row for event in reversed(batch) for row in await _old_rows(database, event)]
        with suppress(GuardError):  # another was first
            await database.commit(advance, *rows)


async def _old_rows(database: Database, row: Row) -> list[Statement]:
    _, session, in_a_fork, position, at, *stored = row
    handoff = None
    try:
        event = EVENTS.decode(*stored)
    except StoreError as error:
        log.warning("Event %s of session %s cannot be searched: %s", position, session, error)
        return []
    if in_a_fork and isinstance(event, TurnFinished):
        handoff = await _handoff(database, session, position)
    return index_rows(session, LogEntry(position, at, event), handoff)


async def _handoff(database: Database, session: SessionId, position: int) -> Handoff | None:
    rows = await database.query(
        "SELECT kind, version, body FROM events WHERE session = ? AND position < ?"
        " AND kind = 'turn_started' ORDER BY position DESC LIMIT 1",
        session,
        position,
    )
    started = EVENTS.decode(*rows[0]) if rows else None
    return started.handoff if isinstance(started, TurnStarted) else None
