"""Search by words, over every message, tool call and result."""

import math
from collections import defaultdict
from collections.abc import Sequence

from kt_engine.store.database import Database
from kt_engine.store.search.fts import newest
from kt_engine.store.search.hits import Hit, read_hits
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.terms import phrases_of
from kt_engine.store.store import Store

MOST_HITS = 200
_RANKED = 2000
_RANKED_EACH = 500  # a word that is more common than this says little

# BM25's weight for how often a phrase comes, in a passage of this size. FTS5's own would count
# each word in everyone's passages: slow, and one person's words would sway another's results.
_SATURATION = "(0.3 + size / 200.0)"
_COUNT = "(length(terms) - length(replace(terms, ?, ''))) / ?"
_WEIGHT = f"(1 - {_SATURATION} / ({_COUNT} + {_SATURATION}))"


async def search(store: Store, query: str, scope: SearchScope, limit: int = 10) -> list[Hit]:
    """The best of the scope's newest 2,000 passages that have all the words. Any text will do."""
    phrases, database = phrases_of(query), store.database
    best = await _scores(database, scope, phrases, min(limit, MOST_HITS))
    return await read_hits(database, list(best), phrases, scope)


async def ranked_loosely(
    database: Database, scope: SearchScope, phrases: Sequence[str], limit: int
) -> list[int]:
    """The passages that have all the phrases, and then those that have the rarer ones."""
    best = await _scores(database, scope, phrases, limit)
    if len(best) >= limit or len(phrases) < 2:
        return list(best)
    each = [
        await _scores(database, scope, [phrase], _RANKED_EACH, _RANKED_EACH) for phrase in phrases
    ]
    seen = len({id for scores in each for id in scores})
    totals: dict[int, float] = defaultdict(float)
    for scores in each:
        rarity = math.log((seen + 1) / (len(scores) + 0.5))
        for id, score in scores.items():
            totals[id] += rarity * score
    partly = sorted(totals, key=lambda id: (totals[id], id), reverse=True)
    return list(dict.fromkeys([*best, *partly]))[:limit]


async def _scores(
    database: Database, scope: SearchScope, phrases: Sequence[str], limit: int, among: int = _RANKED
) -> dict[int, float]:
    """By passage, the best first."""
    if not phrases or limit < 1:
        return {}
    matches = newest(database, scope, phrases, among)
    rows = await database.scan(
        f"SELECT id, {' + '.join([_WEIGHT] * len(phrases))} AS score FROM ({matches.sql}) matches"
        " ORDER BY score DESC, id DESC LIMIT ?",
        *(value for phrase in phrases for value in (f" {phrase} ", len(phrase) + 2)),
        *matches.values,
        limit,
    )
    return dict(rows)
