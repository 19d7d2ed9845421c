"""What a trial reads from a real store, and how its scratch store is filled and emptied."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from kt_engine.session.events import Compacted, LogEntry
from kt_engine.session.history import History
from kt_engine.session.parties import SessionId
from kt_engine.store.codec import EVENTS
from kt_engine.store.database import Database, Dialect, Row, Statement, Value, placeholders
from kt_engine.store.store import Store

_AT_A_TIME = 200
_LATEST_TURNS = f"""
SELECT e.id, session, position FROM events e JOIN sessions s ON s.id = session
WHERE e.id < ? AND kind = 'turn_started' AND at >= ? AND creature = ? AND host = ?
AND (parent IS NULL OR fork_position IS NOT NULL) AND NOT EXISTS (
    SELECT 1 FROM stretches WHERE stretches.session = e.session AND fate = 'undone'
    AND first_position <= position AND position < last_position
) ORDER BY e.id DESC LIMIT {_AT_A_TIME}
"""
_TURN_END = """
SELECT position FROM events WHERE session = ? AND position > ? AND kind = 'turn_finished'
ORDER BY position LIMIT 1
"""
_LAST_SUMMARY = """
SELECT kind, version, body FROM events WHERE session = ? AND position < ? AND kind = 'compacted'
ORDER BY position DESC LIMIT 1
"""
# The rows are read in one query each, so a page that changes meanwhile can orphan a few.
_INDEX = {
    "knowledge_sources": ("SELECT * FROM knowledge_sources WHERE key IN ({})", None),
    "knowledge_pages": ("SELECT * FROM knowledge_pages WHERE source IN ({})", 1),
    "knowledge_passages": (
        "SELECT c.* FROM knowledge_passages c JOIN knowledge_pages p ON p.id = c.page"
        " WHERE source IN ({})",
        1,
    ),
    "knowledge_vectors": (
        "SELECT v.* FROM knowledge_vectors v JOIN knowledge_passages c ON c.id = v.passage"
        " JOIN knowledge_pages p ON p.id = c.page WHERE source IN ({})",
        0,
    ),
}
"""For each table, the query for some sources' rows, and the column that names a row's parent."""


async def latest_turns(
    database: Database, creature: str, host: str, since: float
) -> AsyncIterator[tuple[SessionId, int]]:
    """Yields where each turn began, the newest first. It leaves out those that were undone."""
    before = 2**62
    while rows := await database.scan(_LATEST_TURNS, before, since, creature, host):
        for _, session, position in rows:
            yield session, position
        before = rows[-1][0]


async def read_turn(store: Store, session: SessionId, start: int) -> list[LogEntry]:
    """Returns a turn's events, or none if it has not finished."""
    ends = await store.database.query(_TURN_END, session, start)
    return await store.log.read(session, start, ends[0][0]) if ends else []


async def read_before(store: Store, session: SessionId, start: int) -> list[LogEntry]:
    """Returns the earlier events that a turn went on from."""
    rows = await store.database.query(_LAST_SUMMARY, session, start)
    summary = EVENTS.decode(*rows[0]) if rows else None
    first = summary.floor if isinstance(summary, Compacted) else 0
    entries = await store.log.read(session, first, start - 1)
    if History(entries).transcript.floor < first:  # That summary had been undone.
        return await store.log.read(session, 1, start - 1)
    return entries


def copy_log(session: SessionId, entries: Sequence[LogEntry]) -> list[Statement]:
    """Gives a new session these events, at the positions that they have."""
    sql = "INSERT INTO events (session, position, at, kind, version, body) VALUES (?,?,?,?,?,?)"
    rows = [Statement(sql, [session, e.position, e.at, *EVENTS.encode(e.event)]) for e in entries]
    head = entries[-1].position if entries else 0
    return [*rows, Statement("UPDATE sessions SET head = ? WHERE id = ?", [head, session])]


def delete_session(session: SessionId) -> Statement:
    return Statement("DELETE FROM sessions WHERE id = ?", [session])


async def copy_index(source: Database, target: Database, keys: Sequence[str]) -> None:
    """Copies what is indexed of some sources of knowledge, so that it need not be read again."""
    parents: set[Value] = set()
    for table, (sql, parent) in _INDEX.items():
        found = await source.scan(sql.format(placeholders(keys)), *keys)
        rows = [row for row in found if parent is None or row[parent] in parents]
        for first in range(0, len(rows), _AT_A_TIME):
            batch = rows[first : first + _AT_A_TIME]
            values = ", ".join(f"({placeholders(row)})" for row in batch)
            flat = [value for row in batch for value in row]
            await target.commit(Statement(f"INSERT INTO {table} VALUES {values}", flat))
        parents = {row[0] for row in rows}


@dataclass(frozen=True, slots=True)
class WithoutWrites:
    """A view of a database that drops each commit. Even tools that only read keep some notes."""

    _database: Database

    @property
    def dialect(self) -> Dialect:
        return self._database.dialect

    async def query(self, sql: str, *values: Value) -> list[Row]:
        return await self._database.query(sql, *values)

    async def scan(self, sql: str, *values: Value) -> list[Row]:
        return await self._database.scan(sql, *values)

    async def commit(self, *batch: Statement) -> list[list[Row]]:
        return [[] for _ in batch]

    async def purge(self) -> None:
        pass

    def outside_writes(self) -> AsyncIterator[None]:
        return self._database.outside_writes()

    async def close(self) -> None:
        pass
