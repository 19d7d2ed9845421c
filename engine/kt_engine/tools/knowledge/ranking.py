"""Finds the passages that answer a question: BM25 over stems, helped by each one's neighbours."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from kt_engine.store.knowledge import KnowledgeTable, StoredChunk
from kt_engine.store.search.relevance import covers, rarity, saturation, weight_if_missing
from kt_engine.store.search.stems import small_talk_stems, stems_of
from kt_engine.tools.knowledge.chunks import IN_HEADING

_LONGEST_QUESTION = 2000  # characters
_MOST_TERMS = 24
_COMMON = 2000  # A term in so many passages says too little to find them by.
_CANDIDATES = 40
_USUAL_LENGTH = 500  # of a passage's terms, in characters
_NEIGHBOURS = (0.4, 0.25)  # the shares of the better one's score, and of the other's
_HEADING = 0.6
_PAIR = 0.15
_FOLLOW_UP = 3  # A question with no more terms than this is searched with the one before.
_CONTEXT = 0.6
_ENOUGH_RARITY = 1.3  # in units of a term that only one passage has
_SHARED = 0.7
_MEANING = 0.4  # what the nearest passage gains, as a share of the best score by words


@dataclass(frozen=True, slots=True)
class ChunkRanking:
    chunks: Sequence[StoredChunk] = ()
    """The best first."""
    is_relevant: bool = False
    """Whether they have enough of the question in them to be shown unasked."""


@dataclass(frozen=True, slots=True)
class Nearest:
    """What a search by meaning found."""

    similarity: Mapping[int, float] = field(default_factory=dict)
    """It maps a passage's id to its similarity."""
    is_relevant: bool = False


def question_terms(question: str) -> list[str]:
    """Returns a question's stems, or none if it is only small talk."""
    stems = stems_of(question[:_LONGEST_QUESTION])
    return stems if set(stems) - small_talk_stems() else []


async def rank(
    table: KnowledgeTable, sources: Sequence[str], question: str, earlier: str, nearest: Nearest
) -> ChunkRanking:
    asked = question_terms(question)
    if not (own := list(dict.fromkeys(asked))[:_MOST_TERMS]):
        return ChunkRanking()
    context = question_terms(earlier)[:_MOST_TERMS] if len(own) <= _FOLLOW_UP else []
    words = dict.fromkeys([*own, *context])
    terms = [*words, *(IN_HEADING + word for word in words)]
    counts = await table.counts()
    total = sum(counts.get(source, 0) for source in sources)
    # To check each passage's source costs more than to find it, and often there is no other.
    within = sources if total < sum(counts.values()) else ()
    postings = await table.with_terms(terms, within, _COMMON)
    rarities = {word: rarity(len(postings[word]), total, _COMMON) for word in words}
    weights = _weights(rarities, own)
    if not (candidates := _candidates(postings, weights, own).union(nearest.similarity)):
        return ChunkRanking()
    read = await table.chunks({id + step for id in candidates for step in (-1, 0, 1)})
    chunks = {id: chunk for id, chunk in read.items() if chunk.source in sources}
    # A term that all the candidates have names their subject, and does little to tell them apart.
    phrases = {
        f" {term} ": weight * (1 - _SHARED * len(candidates.intersection(ids)) / len(candidates))
        for term, weight in weights.items()
        if (ids := postings[term])
    }
    for a, b in pairwise(asked):
        if postings.get(a) and postings.get(b):
            phrases[f" {a} {b} "] = _PAIR * min(rarities[a], rarities[b])
    scores = {id: _bm25(chunk.terms, phrases) for id, chunk in chunks.items()}
    scores = _with_meaning(scores, nearest.similarity)
    best = sorted(chunks.values(), key=lambda chunk: _helped(chunk.id, scores), reverse=True)
    if_missing = weight_if_missing(total)
    wanted = {word: rarities[word] * (1 if postings[word] else if_missing) for word in own}
    is_covered = any(_covers(chunk, chunks, wanted, total) for chunk in best[:3])
    return ChunkRanking(best, is_covered or nearest.is_relevant)


def _weights(rarities: Mapping[str, float], own: Sequence[str]) -> dict[str, float]:
    """The terms of an earlier question together weigh less than the question's own."""
    own_sum = sum(rarities[word] for word in own)
    share = min(_CONTEXT * own_sum / max(sum(rarities.values()) - own_sum, 1e-9), _CONTEXT)
    weights = {word: weight * (1 if word in own else share) for word, weight in rarities.items()}
    return weights | {IN_HEADING + word: _HEADING * weight for word, weight in weights.items()}


def _candidates(
    postings: Mapping[str, Sequence[int]], weights: Mapping[str, float], own: Sequence[str]
) -> set[int]:
    """Picks the passages that are worth scoring, by which of the terms each has."""
    if not any(postings[word] for word in own):
        return set()
    rare = [term for term, ids in postings.items() if 0 < len(ids) < _COMMON]
    scores: dict[int, float] = defaultdict(float)
    for term in rare or postings:
        weight = weights[term]
        for id in postings[term]:
            scores[id] += weight
    leading = sorted(scores, key=scores.__getitem__, reverse=True)[: 4 * _CANDIDATES]
    return set(sorted(leading, key=lambda id: _helped(id, scores), reverse=True)[:_CANDIDATES])


def _bm25(terms: str, weights: Mapping[str, float]) -> float:
    half = saturation(len(terms) / _USUAL_LENGTH)
    counts = zip(weights.values(), map(terms.count, weights), strict=True)
    return sum(weight * count / (count + half) for weight, count in counts if count)


def _with_meaning(scores: dict[int, float], similarity: Mapping[int, float]) -> dict[int, float]:
    """The nearest passage gains the most, and the last that was found next to nothing."""
    if not (similarity and scores):
        return scores
    floor = min(similarity.values()) - 0.01
    gain = _MEANING * (max(scores.values()) or 1) / (max(similarity.values()) - floor)
    return {id: score + gain * (similarity.get(id, floor) - floor) for id, score in scores.items()}


def _helped(id: int, scores: Mapping[int, float]) -> float:
    worse, better = sorted((scores.get(id - 1, 0), scores.get(id + 1, 0)))
    return scores[id] + _NEIGHBOURS[0] * better + _NEIGHBOURS[1] * worse


def _covers(
    chunk: StoredChunk, chunks: Mapping[int, StoredChunk], wanted: Mapping[str, float], total: int
) -> bool:
    around = "".join(chunks[id].terms for id in range(chunk.id - 1, chunk.id + 2) if id in chunks)
    found = [word for word in wanted if f" {word} " in around]
    return covers(found, wanted, _ENOUGH_RARITY * rarity(1, total))
