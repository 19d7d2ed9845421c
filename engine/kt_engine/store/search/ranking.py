"""Ranks the passages of conversations for a question, which need not have all its words.

Talk spreads one subject over several messages. So each word counts once for a passage, and counts
less the further away the nearest passage that has it is.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from heapq import nlargest

from kt_engine.store.database import Database, placeholders
from kt_engine.store.search.fts import newest_of_each
from kt_engine.store.search.query import Phrase
from kt_engine.store.search.relevance import covers, rarity, saturation, weight_if_missing
from kt_engine.store.search.scope import SearchScope

CENTRES = 20
"""How many of the best matches are ranked, with the passages around them."""

_COMMON = 300  # Of a word that more passages have, only the newest so many are looked at.
_REACH = 16  # events on each side of a centre
_BY_DISTANCE = {0: 1.0, 1: 0.6, 2: 0.4, 3: 0.2}
_USUAL_SIZE = 300  # of a passage's terms, in characters
_FEWEST = 20  # Passages added to the total, or no word would be rare in a short history.
_LEAST, _PLENTY = 0.5, 2.0  # what is found of a question, in words that only one passage has
_MEANING: Phrase = ()  # Nearness in meaning counts as one more word.

_AROUND = """
SELECT p.id, p.session, p.position, p.size FROM passages p JOIN sessions s ON s.id = p.session
WHERE p.id IN (
    SELECT near.id FROM passages centre JOIN events near ON near.session = centre.session
    AND near.position BETWEEN centre.position - {reach} AND centre.position + {reach}
    WHERE centre.id IN ({centres})
) AND {within}
ORDER BY p.session, p.position
"""


@dataclass(frozen=True, slots=True)
class Candidate:
    id: int
    place: int
    """Neighbours in a session differ by 1."""
    score: float
    is_match: bool
    """False if it is only near a match."""


@dataclass(frozen=True, slots=True)
class Ranking:
    candidates: Sequence[Candidate] = ()
    """The best first."""
    is_relevant: bool = False
    """Whether they have enough of the question in them to be shown unasked."""
    has_most: bool = False
    """Whether that is most of it, and not only some words of a long one."""


async def count_passages(database: Database, scope: SearchScope) -> int:
    """An estimate, since a plain turn has four events and two passages."""
    size = scope.size()
    [(events,)] = await database.query(size.sql, *size.values)
    return (int(events) + 1) // 2


async def rank(
    database: Database,
    scope: SearchScope,
    total: int,
    keywords: Mapping[Phrase, float],
    nearest: Sequence[int] = (),
    centres: int = CENTRES,
) -> Ranking:
    """`nearest` is what a search by meaning found, the best first."""
    postings = await newest_of_each(database, scope, list(keywords), _COMMON)
    total, rarest = total + _FEWEST, rarity(1, total + _FEWEST)
    weights = {w: keywords[w] * rarity(len(ids), total, _COMMON) for w, ids in postings.items()}
    gains = {word: dict.fromkeys(ids, weights[word]) for word, ids in postings.items()}
    gains[_MEANING] = {id: rarest * 10 / (10 + n) for n, id in enumerate(nearest)}
    own = Counter[int]()
    for by_id in gains.values():
        own.update(by_id)
    if not own:
        return Ranking()
    places = await _around(database, scope, nlargest(centres, own, key=lambda id: (own[id], id)))
    scores = Counter[int]()
    for by_id in gains.values():
        scores.update(_spread(by_id, places))
    ranked = sorted(places.keys() & scores, key=lambda at: (-scores[at], -places[at].id))
    candidates = [Candidate(places[at].id, at, scores[at], places[at].id in own) for at in ranked]
    wanted = {
        word: weights[word] * (1 if ids else weight_if_missing(total - _FEWEST))
        for word, ids in postings.items()
        if len(ids) < _COMMON
    }

    nearby = ({places[at].id for at in range(n - 2, n + 3) if at in places} for n in ranked[:3])
    found = ([word for word in wanted if not ids.isdisjoint(postings[word])] for ids in nearby)
    telling = [words for words in found if sum(map(wanted.__getitem__, words)) >= _LEAST * rarest]
    return Ranking(
        candidates,
        is_relevant=any(covers(words, wanted, _PLENTY * rarest) for words in telling),
        has_most=any(covers(words, wanted) for words in telling),
    )


@dataclass(frozen=True, slots=True)
class _Sized:
    id: int
    size: int


async def _around(
    database: Database, scope: SearchScope, centres: Sequence[int]
) -> dict[int, _Sized]:
    """The centres and the passages near them, by place."""
    within = scope.condition()
    sql = _AROUND.format(reach=_REACH, centres=placeholders(centres), within=within.sql)
    places, place, last = {}, 0, ("", 0)
    for id, session, position, size in await database.scan(sql, *centres, *within.values):
        follows = session == last[0] and position - last[1] <= _REACH
        place += 1 if follows else len(_BY_DISTANCE)
        places[place], last = _Sized(id, size), (session, position)
    return places


def _spread(gains: Mapping[int, float], places: Mapping[int, _Sized]) -> dict[int, float]:
    """What one word adds to each place."""
    best: dict[int, float] = {}
    for place, passage in places.items():
        if passage.id in gains:
            gain = gains[passage.id] / (1 + saturation(passage.size / _USUAL_SIZE))
            for distance, share in _BY_DISTANCE.items():
                for at in (place - distance, place + distance):
                    best[at] = max(best.get(at, 0), share * gain)
    return best
