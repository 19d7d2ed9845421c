"""Search by words, over every message, tool call and result."""

import asyncio

from kt_engine.store.search.fts import newest
from kt_engine.store.search.hits import Hit, read_hits
from kt_engine.store.search.query import phrases_of, start_of
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.store import Store

MOST_HITS = 200
_RANKED = 2000

# BM25's weight for how often a phrase comes, in a passage of this size. FTS5's own would count
# each word in everyone's passages: slow, and one person's words would sway another's results.
_SATURATION = "(0.3 + size / 200.0)"
_COUNT = "(length(terms) - length(replace(terms, ?, ''))) / ?"
_WEIGHT = f"(1 - {_SATURATION} / ({_COUNT} + {_SATURATION}))"


async def search(store: Store, query: str, scope: SearchScope, limit: int = 10) -> list[Hit]:
    """The best of the scope's newest 2,000 passages that have all the words. Any text will do."""
    if not (phrases := await asyncio.to_thread(phrases_of, query)) or limit < 1:
        return []
    matches = newest(store.database, scope, phrases, _RANKED, "p.id, p.size, p.terms")
    best = await store.database.scan(
        f"SELECT id, {' + '.join([_WEIGHT] * len(phrases))} AS score FROM ({matches.sql}) matches"
        " ORDER BY score DESC, id DESC LIMIT ?",
        *(value for start in map(start_of, phrases) for value in (start, len(start))),
        *matches.values,
        min(limit, MOST_HITS),
    )
    return await read_hits(store.database, [id for id, _ in best], phrases, scope)
