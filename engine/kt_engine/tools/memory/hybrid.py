"""The search for a question rather than for exact words: by any of them, and by meaning."""

import logging
from collections import defaultdict
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from kt_engine.errors import ConfigError, LLMError
from kt_engine.store.search.hits import Hit, read_hits
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.terms import phrases_of
from kt_engine.store.search.words import MOST_HITS, ranked_loosely
from kt_engine.store.store import Store
from kt_engine.tools.memory.settings import EmbeddingSettings
from kt_engine.util.text import well_formed

log = logging.getLogger(__name__)

Mode = Literal["auto", "fts", "semantic", "hybrid"]

_FUSED = 50
_FUSION_CONSTANT = 60
_NO_MEANING = "Search by meaning is not available, so this went by words alone."


@dataclass(frozen=True, slots=True)
class SearchResult:
    hits: list[Hit]
    caveat: str = ""
    """What the search could not do as it was asked."""


def usable(settings: EmbeddingSettings | None) -> EmbeddingSettings | None:
    """The settings, if what they need is installed. Nothing heavy is imported to find out."""
    if settings is None:
        return None
    needed = ["numpy", *([] if settings.is_remote else ["onnxruntime", "tokenizers"])]
    if all(map(find_spec, needed)):
        return settings
    log.warning(
        "`memory.embedding` is unused until you run `pip install '.[semantic]'` in the checkout"
    )
    return None


async def hybrid_search(
    store: Store,
    query: str,
    scope: SearchScope,
    embedding: EmbeddingSettings | None,
    mode: Mode = "auto",
    limit: int = 10,
) -> SearchResult:
    """If search by meaning is not set up or fails, it goes by words and says so."""
    phrases, limit = phrases_of(query), max(min(limit, MOST_HITS), 0)
    rankings, caveat, depth = [], "", max(limit, _FUSED)
    if embedding and mode != "fts" and phrases:
        from kt_engine.tools.memory.vectors import ranked_by_meaning

        try:
            ids, left = await ranked_by_meaning(store, scope, well_formed(query), depth, embedding)
            rankings.append(ids)
            caveat = f"{left} older entries are not yet searchable by meaning." if left else ""
        except (LLMError, ConfigError) as error:
            log.warning("Search by meaning failed: %s", error)
            caveat = _NO_MEANING
    elif not embedding and mode in ("semantic", "hybrid"):
        caveat = _NO_MEANING
    if mode != "semantic" or not rankings:
        wanted = depth if rankings else limit
        rankings.append(await ranked_loosely(store.database, scope, phrases, wanted))
    hits = await read_hits(store.database, _fused(rankings)[:limit], phrases, scope)
    return SearchResult(hits, caveat)


def _fused(rankings: list[list[int]]) -> list[int]:
    """Reciprocal rank fusion, which needs no common scale for the two kinds of score."""
    scores: dict[int, float] = defaultdict(float)
    for ranking in rankings:
        for rank, id in enumerate(ranking, 1):
            scores[id] += 1 / (_FUSION_CONSTANT + rank)
    return sorted(scores, key=scores.__getitem__, reverse=True)
