"""The arithmetic that the search of documents and of conversations share."""

import math
from collections.abc import Collection, Mapping
from typing import TypeVar

Word = TypeVar("Word")

_K1, _B = 0.9, 0.75  # BM25's
_LARGE = 5000  # passages. Among fewer, it says less that a word is missing.
_ENOUGH_SHARE = 0.5
_ENOUGH_FOR_ONE_WORD = 0.66


def rarity(found: int, total: int, most: float = math.inf) -> float:
    """BM25's weight of a word that so many passages have. Counting stopped at `most`."""
    found = max(found, total // 8) if found >= most else found
    return math.log(1 + (max(total - found, 0) + 0.5) / (max(found, 1) + 0.5))


def saturation(length: float) -> float:
    """How often a word must come for half its weight. The length is 1 for a usual passage."""
    return _K1 * (1 - _B + _B * length)


def weight_if_missing(total: int) -> float:
    """How much it counts against a passage that it lacks a word which no other has either."""
    return min(math.log(total + 1, _LARGE), 1)


def covers(found: Collection[Word], wanted: Mapping[Word, float], plenty: float = math.inf) -> bool:
    """Whether the words are most of a question, or more of a long one than chance would give."""
    share = _ENOUGH_SHARE if len(found) > 1 else _ENOUGH_FOR_ONE_WORD
    return sum(wanted[word] for word in found) > min(share * sum(wanted.values()), plenty)
