"""One creature's knowledge: its sources, kept indexed, and the search in them."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import TYPE_CHECKING
from urllib.parse import quote

from kt_engine.store.knowledge import IndexedPage, KnowledgeTable, SourceState, StoredChunk
from kt_engine.store.store import Store
from kt_engine.tools.knowledge.indexer import Indexer, forget_unused
from kt_engine.tools.knowledge.ranking import Nearest, question_terms, rank
from kt_engine.tools.knowledge.sources import Source
from kt_engine.util.background import in_background
from kt_engine.util.text import well_formed

if TYPE_CHECKING:
    from kt_engine.tools.knowledge.meaning import MeaningIndex

_FIRST_PASS_SECONDS = 10
_LABEL = 8  # What a passage's number and its line ends add to its title and text.


@dataclass(frozen=True, slots=True)
class DocumentExcerpt:
    """Passages that follow each other under one heading."""

    title: str
    url: str
    """Blank if its source is not published."""
    location: str
    passages: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(self.passages).strip("\n")


@dataclass(frozen=True, slots=True)
class Found:
    excerpts: Sequence[DocumentExcerpt]
    is_relevant: bool
    """Whether they would be brought to a message unasked."""


@dataclass(frozen=True, slots=True)
class SourceStatus:
    source: Source
    state: SourceState
    pages: Sequence[IndexedPage]


class KnowledgeBase:
    def __init__(
        self, sources: Sequence[Source], characters: int, meaning: "MeaningIndex | None" = None
    ) -> None:
        self.sources = {source.key: source for source in sources}
        self.keys = list(self.sources)
        """The keys of all that is searched. A host may add one for pages that it indexes itself."""
        self.characters = characters
        self._meaning = meaning
        self._behind: set[str] = set()
        self._caught_up = asyncio.Event()
        self._patient_until = 0.0

    @asynccontextmanager
    async def kept_current(self, store: Store) -> AsyncIterator[None]:
        self._behind, self._caught_up = set(self.sources), asyncio.Event()
        self._patient_until = store.clock.now() + _FIRST_PASS_SECONDS
        synced = asyncio.Event()
        jobs = [
            Indexer(store, source).run(partial(self._note_caught_up, key, synced))
            for key, source in self.sources.items()
        ]
        if self._meaning:
            jobs.append(self._meaning.keep_current(store, synced))
        async with in_background(*jobs, forget_unused(store, self.sources)):
            yield

    async def is_complete(self, store: Store) -> bool:
        """Whether each source has been gone through. Just after a start, this waits a little."""
        if self._behind and (left := self._patient_until - store.clock.now()) > 0:
            await store.clock.wait(self._caught_up, min(left, _FIRST_PASS_SECONDS))
        return not self._behind

    async def search(self, store: Store, question: str, earlier: str = "") -> Found:
        """`earlier` is what was asked before, for a question that follows it up."""
        table, nearest = KnowledgeTable(store.database), Nearest()
        if self._meaning and question_terms(question):
            nearest = await self._meaning.nearest(table, well_formed(question))
        ranking = await rank(table, self.keys, question, earlier, nearest)
        return Found(self._excerpts(self._within_budget(ranking.chunks)), ranking.is_relevant)

    async def status(self, store: Store) -> list[SourceStatus]:
        table = KnowledgeTable(store.database)
        return [
            SourceStatus(source, await table.source(key), await table.pages(key))
            for key, source in self.sources.items()
        ]

    def _note_caught_up(self, key: str, synced: asyncio.Event) -> None:
        synced.set()
        self._behind.discard(key)
        if not self._behind:
            self._caught_up.set()

    def _within_budget(self, ranked: Sequence[StoredChunk]) -> list[StoredChunk]:
        chosen: dict[str, StoredChunk] = {}
        room = self.characters
        for chunk in ranked:
            if chosen and len(chunk.text) > room:
                continue
            joins = any(_adjoins(chunk, other) for other in chosen.values())
            cost = len(chunk.text) + (0 if joins else len(chunk.title) + _LABEL)
            if chunk.text not in chosen and (cost <= room or not chosen):
                chosen[chunk.text], room = chunk, room - cost
        return list(chosen.values())

    def _excerpts(self, best_first: Sequence[StoredChunk]) -> list[DocumentExcerpt]:
        in_order = enumerate(sorted(best_first, key=lambda chunk: chunk.id))
        groups = groupby(in_order, lambda each: (each[1].id - each[0], each[1].title))
        runs = [[chunk for _, chunk in group] for _, group in groups]
        runs.sort(key=lambda run: min(map(best_first.index, run)))
        return [
            DocumentExcerpt(
                run[0].title, self._url(run[0]), run[0].location, tuple(c.text for c in run)
            )
            for run in runs
        ]

    def _url(self, chunk: StoredChunk) -> str:
        source = self.sources.get(chunk.source)
        url = quote(source.url_of(chunk.location) if source else "", safe="%/:?&=#@+,;~")
        return f"{url}#{quote(chunk.anchor, safe='=')}" if url and chunk.anchor else url


def _adjoins(one: StoredChunk, other: StoredChunk) -> bool:
    return abs(one.id - other.id) == 1 and one.title == other.title
