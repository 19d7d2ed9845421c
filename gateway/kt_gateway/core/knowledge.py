"""Checking creatures' knowledge, for the command line and for Studio."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from kt_engine.creature.creature import Creature
from kt_engine.store.store import Store

if TYPE_CHECKING:  # A gateway with no knowledge starts sooner without these modules.
    from kt_engine.tools.knowledge.base import KnowledgeBase, SourceStatus


@dataclass(frozen=True, slots=True)
class UnreadPage:
    """A page that could not be read, or not all of it."""

    location: str
    problem: str


@dataclass(frozen=True, slots=True)
class SourceSummary:
    creature: str
    source: str
    pages: int
    """How many have passages in the index."""
    passages: int
    checked_at: float | None
    """None if it has never been indexed."""
    problem: str
    """Why the source as a whole could not be listed."""
    unread: Sequence[UnreadPage]
    skipped: str


@dataclass(frozen=True, slots=True)
class FoundPassage:
    title: str
    location: str
    url: str
    """An http(s) address, or blank."""
    text: str


@dataclass(frozen=True, slots=True)
class KnowledgeResult:
    creature: str
    brought_unasked: bool
    passages: Sequence[FoundPassage]

    @property
    def verdict(self) -> str:
        if not self.passages:
            return "Nothing was found."
        if self.brought_unasked:
            return "These would be brought with the message."
        return "These match too weakly to be brought with the message."


class KnowledgeAdmin:
    """The knowledge of some creatures, with that of their sub-agents and team members."""

    def __init__(self, creatures: Iterable[Creature], store: Store) -> None:
        self._store = store
        # A team shares its base with the member that hears its requests, whose name is kept.
        names = {kin.knowledge: kin.name for each in creatures for kin in each.family()}
        self.bases: dict[str, KnowledgeBase] = {name: base for base, name in names.items() if base}

    async def status(self) -> list[SourceSummary]:
        return [
            _summary(name, status)
            for name, base in self.bases.items()
            for status in await base.status(self._store)
        ]

    async def search(self, question: str) -> list[KnowledgeResult]:
        results = []
        for name, base in self.bases.items():
            found = await base.search(self._store, question)
            passages = [
                FoundPassage(e.title, e.location, _link(e.url), e.text) for e in found.excerpts
            ]
            results.append(KnowledgeResult(name, found.is_relevant, passages))
        return results

    async def sync(self, progress: Callable[[str, int, int], None] = lambda *_: None) -> None:
        """`progress` is told a source's name, and how many of its changed pages have been read."""
        from kt_engine.tools.knowledge.indexer import Indexer

        sources = {key: each for base in self.bases.values() for key, each in base.sources.items()}
        for source in sources.values():
            progress(source.name, 0, 0)
            await Indexer(self._store, source, retries=True).sync(partial(progress, source.name))


def _summary(creature: str, status: "SourceStatus") -> SourceSummary:
    return SourceSummary(
        creature,
        status.source.name,
        pages=sum(page.passages > 0 for page in status.pages),
        passages=sum(page.passages for page in status.pages),
        checked_at=status.state.checked_at or None,
        problem=status.state.problem,
        unread=[UnreadPage(page.location, page.problem) for page in status.pages if page.problem],
        skipped=status.state.skipped,
    )


def _link(url: str) -> str:
    return url if url.lower().startswith(("http://", "https://")) else ""
