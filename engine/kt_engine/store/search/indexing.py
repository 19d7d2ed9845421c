"""Indexes what is said and done, in the commit that logs it."""

from functools import partial

from kt_engine.session.events import LogEntry, Rewound, TurnFinished
from kt_engine.session.inputs import Handoff
from kt_engine.session.parties import SessionId
from kt_engine.store.database import Statement, Value
from kt_engine.store.journal import Journal
from kt_engine.store.search.passages import passage_of
from kt_engine.store.search.terms import terms_of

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
    """Indexes an event that is in the log, or will be by the commit. The handoff is its turn's."""
    rows, event, position = [], entry.event, entry.position
    if (passage := passage_of(event)) and (terms := terms_of(passage.text)):
        undoable = int(passage.kind != "note")
        values: list[Value] = [undoable, len(terms), f" {terms} ", session, position]
        rows.append(Statement(_ADD_PASSAGE, values))
    match event:
        case Rewound():
            rows.append(Statement(_ADD_STRETCH, ["undone", event.to, position, session]))
        case TurnFinished(status="done") if handoff and handoff.kind == "merge":
            rows.append(Statement(_ADD_STRETCH, ["merged", 0, position, session]))
    return rows


def unindex(session: SessionId, first: int, last: int, unless: Statement) -> Statement:
    stretch = "SELECT id FROM events WHERE session = ? AND position BETWEEN ? AND ?"
    sql = f"DELETE FROM passages WHERE id IN ({stretch}) AND NOT {unless.sql}"
    return Statement(sql, [session, first, last, *unless.values])
