"""The answers that the operator has written, and their pages in the index of knowledge."""

import hashlib
import math
from dataclasses import astuple, dataclass, replace

from kt_engine.store.database import Database, Statement
from kt_engine.store.knowledge import IndexedPage, KnowledgeTable, SourceState


@dataclass(frozen=True, slots=True)
class WrittenAnswer:
    id: str
    creature: str
    question: str
    text: str
    at: float


def answers_key(creature: str) -> str:
    """What a creature's answers are indexed under, in the form of a source's key."""
    return f"__{hashlib.sha256(f'answers of {creature}'.encode()).hexdigest()[:12]}"


class AnswerTable:
    """Stores each answer as it was written, and indexes it in the same commit."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._index = KnowledgeTable(database)

    async def all(self, creature: str | None = None) -> list[WrittenAnswer]:
        sql = "SELECT * FROM answers WHERE ? IN ('', creature) ORDER BY at DESC"
        return [WrittenAnswer(*row) for row in await self._database.scan(sql, creature or "")]

    def add(self, answer: WrittenAnswer) -> list[Statement]:
        from kt_engine.tools.documents.records import DocumentSection, ParsedDocument
        from kt_engine.tools.knowledge.chunks import chunks_of

        key = answers_key(answer.creature)
        document = ParsedDocument(
            "", (DocumentSection("", f"# {answer.question}\n\n{answer.text}"),)
        )
        chunks = chunks_of(document, answer.id, key)
        return [
            Statement("INSERT INTO answers VALUES (?, ?, ?, ?, ?)", astuple(answer)),
            # No indexer checks this source, and it must never be dropped for being unused.
            self._index.put_source(SourceState(key, checked_at=math.inf)),
            *self._index.put_page(IndexedPage(key, answer.id, passages=len(chunks)), chunks),
        ]

    def remove(self, answer: WrittenAnswer) -> list[Statement]:
        return [
            Statement("DELETE FROM answers WHERE id = ?", [answer.id]),
            self._index.remove_page(IndexedPage(answers_key(answer.creature), answer.id)),
        ]

    async def moving(self, old: str, new: str) -> list[Statement]:
        """Carries the answers over to a creature's new name."""
        return [
            row
            for answer in await self.all(old)
            for row in (*self.remove(answer), *self.add(replace(answer, creature=new)))
        ]
