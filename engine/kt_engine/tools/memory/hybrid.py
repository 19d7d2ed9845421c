"""The search for a question rather than for exact words: by any of them, and by meaning."""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from kt_engine.errors import ConfigError, LLMError
from kt_engine.store.search.hits import Hit, read_hits
from kt_engine.store.search.query import Phrase, keywords_of, phrases_of
from kt_engine.store.search.ranking import CENTRES, Candidate, count_passages, rank
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import MOST_HITS
from kt_engine.store.store import Store
from kt_engine.tools.memory.settings import EmbeddingSettings
from kt_engine.util.text import well_formed

log = logging.getLogger(__name__)

Mode = Literal["auto", "fts", "semantic", "hybrid"]

_NO_MEANING = "Search by meaning is not available, so this went by words alone."


@dataclass(frozen=True, slots=True)
class SearchResult:
    hits: list[Hit]
    caveat: str = ""
    """What the search could not do as it was asked."""


@dataclass(frozen=True, slots=True)
class HybridRanking:
    candidates: Sequence[Candidate]
    phrases: Sequence[Phrase]
    caveat: str


def usable(settings: EmbeddingSettings | None) -> EmbeddingSettings | None:
    """The settings, if what they need is installed. Nothing heavy is imported to find out."""
    if settings is None:
        return None
    needed = ["numpy", *([] if settings.is_remote else ["onnxruntime", "tokenizers"])]
    if all(map(find_spec, needed)):
        return settings
    log.warning("`memory.embedding` is unused. Install kt-gateway with its `semantic` extra")
    return None


async def hybrid_search(
    store: Store,
    query: str,
    scope: SearchScope,
    embedding: EmbeddingSettings | None,
    mode: Mode = "auto",
    limit: int = 10,
) -> SearchResult:
    limit = max(min(limit, MOST_HITS), 0)
    found = await hybrid_rank(store, query, scope, embedding, mode, max(limit, CENTRES))
    ids = [candidate.id for candidate in found.candidates if candidate.is_match][:limit]
    return SearchResult(await read_hits(store.database, ids, found.phrases, scope), found.caveat)


async def hybrid_rank(
    store: Store,
    query: str,
    scope: SearchScope,
    embedding: EmbeddingSettings | None,
    mode: Mode,
    depth: int = CENTRES,
) -> HybridRanking:
    """If search by meaning is not set up or fails, it goes by words and says so."""
    keywords = await asyncio.to_thread(keywords_of, query) or dict.fromkeys(phrases_of(query), 1.0)
    nearest, caveat = None, ""
    if embedding and mode != "fts" and keywords:
        from kt_engine.tools.memory.vectors import ranked_by_meaning

        try:
            text = well_formed(query)
            nearest, left = await ranked_by_meaning(store, scope, text, depth, embedding)
            caveat = f"{left} older entries are not yet searchable by meaning." if left else ""
        except (LLMError, ConfigError) as error:
            log.warning("Search by meaning failed: %s", error)
            caveat = _NO_MEANING
    elif not embedding and mode in ("semantic", "hybrid"):
        caveat = _NO_MEANING
    words = {} if mode == "semantic" and nearest is not None else keywords
    total = await count_passages(store.database, scope)
    ranking = await rank(store.database, scope, total, words, nearest or (), depth)
    return HybridRanking(ranking.candidates, list(keywords), caveat)
