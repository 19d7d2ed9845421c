"""The stored index of creatures' documents: sources, their pages, and the pages' passages."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass

from kt_engine.store.database import Database, Statement, placeholders
from kt_engine.store.search.fts import with_term

MOST_PASSAGES = 2**16 - 2
"""In one page. The gap after them keeps two pages' passages from being neighbours."""
_ROWS_AT_A_TIME = 500
_WITH_VECTORS = """
SELECT c.id, {} FROM knowledge_pages p JOIN knowledge_passages c ON c.page = p.id
LEFT JOIN knowledge_vectors v ON v.passage = c.id AND v.model = ?
WHERE p.source IN ({}) AND v.passage IS {}
"""


@dataclass(frozen=True, slots=True)
class SourceState:
    key: str
    checked_at: float = 0
    due_at: float = 0
    problem: str = ""
    skipped: str = ""


@dataclass(frozen=True, slots=True)
class IndexedPage:
    source: str
    location: str
    stamp: str = ""
    digest: str = ""
    passages: int = 0
    problem: str = ""
    """Why it, or a part of it, could not be read."""

    @property
    def id(self) -> int:
        """Derived, so that the nodes of a cluster agree on it."""
        hashed = hashlib.sha256(f"{self.source} {self.location}".encode()).digest()
        return int.from_bytes(hashed[:6]) >> 1 << 16


@dataclass(frozen=True, slots=True)
class Chunk:
    """A passage of a page, as it is indexed."""

    title: str
    anchor: str
    text: str
    terms: str


@dataclass(frozen=True, slots=True)
class StoredChunk(Chunk):
    id: int
    source: str
    location: str


class KnowledgeTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def source(self, key: str) -> SourceState:
        rows = await self._database.query("SELECT * FROM knowledge_sources WHERE key = ?", key)
        return SourceState(*rows[0]) if rows else SourceState(key)

    def put_source(self, state: SourceState) -> Statement:
        return Statement(
            "INSERT INTO knowledge_sources VALUES (?, ?, ?, ?, ?) ON CONFLICT (key) DO UPDATE SET"
            " checked_at = excluded.checked_at, due_at = excluded.due_at,"
            " problem = excluded.problem, skipped = excluded.skipped",
            astuple(state),
        )

    async def unchecked_since(self, instant: float) -> list[str]:
        sql = "SELECT key FROM knowledge_sources WHERE checked_at < ?"
        return [key for (key,) in await self._database.query(sql, instant)]

    def remove_source(self, key: str) -> Statement:
        return Statement("DELETE FROM knowledge_sources WHERE key = ?", [key])

    async def has_pages(self, source: str) -> bool:
        sql = "SELECT 1 FROM knowledge_pages WHERE source = ? LIMIT 1"
        return bool(await self._database.query(sql, source))

    async def pages(self, source: str) -> list[IndexedPage]:
        rows = await self._database.scan(
            "SELECT source, location, stamp, digest, passages, problem FROM knowledge_pages"
            " WHERE source = ? ORDER BY location",
            source,
        )
        return [IndexedPage(*row) for row in rows]

    def put_page(self, page: IndexedPage, chunks: Sequence[Chunk] | None) -> list[Statement]:
        """With None for its chunks, it keeps those that it has."""
        id = page.id
        statements = [
            Statement(
                "INSERT INTO knowledge_pages VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id)"
                " DO UPDATE SET stamp = excluded.stamp, digest = excluded.digest,"
                " passages = excluded.passages, problem = excluded.problem",
                [id, *astuple(page)],
                lock="knowledge",
            )
        ]
        if chunks is None:
            return statements
        statements.append(Statement("DELETE FROM knowledge_passages WHERE page = ?", [id]))
        rows = [(id + n, id, *astuple(chunk)) for n, chunk in enumerate(chunks, 1)]
        for start in range(0, len(rows), _ROWS_AT_A_TIME):  # FTS5 writes once for each statement.
            batch = rows[start : start + _ROWS_AT_A_TIME]
            sql = "INSERT INTO knowledge_passages VALUES " + ", ".join(
                f"({placeholders(row)})" for row in batch
            )
            statements.append(Statement(sql, [value for row in batch for value in row]))
        return statements

    def remove_page(self, page: IndexedPage) -> Statement:
        return Statement("DELETE FROM knowledge_pages WHERE id = ?", [page.id], lock="knowledge")

    async def counts(self) -> dict[str, int]:
        """How many passages each source has."""
        sql = "SELECT source, SUM(passages) FROM knowledge_pages GROUP BY source"
        return {source: int(count) for source, count in await self._database.scan(sql)}

    async def with_terms(
        self, terms: Collection[str], sources: Sequence[str], most: int
    ) -> dict[str, list[int]]:
        """Finds up to `most` passages for each term. With no `sources`, all are searched."""
        queries = [with_term(self._database, term, sources, most) for term in terms]
        rows = await self._database.scan(
            " UNION ALL ".join(query.sql for query in queries),
            *(value for query in queries for value in query.values),
        )
        return {term: list(map(int, ids.split(","))) if ids else [] for term, ids in rows}

    async def chunks(self, ids: Collection[int]) -> dict[int, StoredChunk]:
        rows = await self._database.scan(
            "SELECT title, anchor, text, terms, c.id, source, location FROM knowledge_passages c"
            f" JOIN knowledge_pages p ON p.id = c.page WHERE c.id IN ({placeholders(ids)})",
            *ids,
        )
        return {chunk.id: chunk for chunk in (StoredChunk(*row) for row in rows)}

    async def vectors(self, sources: Sequence[str], model: str) -> dict[int, bytes]:
        sql = _WITH_VECTORS.format("vector", placeholders(sources), "NOT NULL")
        return dict(await self._database.scan(sql, model, *sources))

    async def without_vectors(self, sources: Sequence[str], model: str) -> list[int]:
        sql = _WITH_VECTORS.format("NULL", placeholders(sources), "NULL")
        return [id for id, _ in await self._database.scan(sql, model, *sources)]

    async def save_vectors(
        self, model: str, chunks: Sequence[StoredChunk], vectors: Sequence[bytes]
    ) -> None:
        """A passage that has changed since it was read gets none."""
        sql = (
            "INSERT INTO knowledge_vectors SELECT id, ?, ? FROM knowledge_passages"
            " WHERE id = ? AND title = ? AND text = ? ON CONFLICT DO NOTHING"
        )
        rows = ((model, v, c.id, c.title, c.text) for c, v in zip(chunks, vectors, strict=True))
        await self._database.commit(*(Statement(sql, row, lock="knowledge") for row in rows))
