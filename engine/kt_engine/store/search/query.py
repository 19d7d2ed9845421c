"""Turns a query or a message into the phrases to search for."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise, takewhile

from kt_engine.store.search.stems import SMALL_TALK, STOP_WORDS, forms_of
from kt_engine.store.search.terms import terms_of

Phrase = tuple[str, ...]
"""Any one of these will do: the forms of a word, or else a single run of terms."""

_LONGEST_QUERY = 1000
_MOST_PHRASES = 16
_MOST_KEYWORDS = 24
_MINOR = 0.3
# A question says when and how something came up, which the passage itself seldom does.
_ABOUT_THE_TALK = """
remember recall mention mentioned say said told talk talked discuss discussed ask asked earlier last
ago yesterday day days week weeks month months year years time times many kind type try continue
january february march april june july august september october november december
"""
_YEAR = re.compile(r"(19|20)\d\d")
_QUOTED_OR_BARE = re.compile(r'["“”„«»]([^"“”„«»]*)["“”„«»]|([^\s"“”„«»]+)')
# Thai, Lao, Burmese, Khmer, kana and Hangul. Each character is a term, but seldom a word.
_LETTER = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\uac00-\ud7af]")


def phrases_of(query: str) -> list[Phrase]:
    """One for each word, in any form, or each stretch in quotes. Nothing else is syntax."""
    parts = ((terms,) if quoted else forms_of(terms) for terms, quoted in _parts(query))
    return list(dict.fromkeys(islice(parts, _MOST_PHRASES)))


def keywords_of(question: str) -> dict[Phrase, float]:
    """What a question is about, with the weight of each phrase."""
    words = islice(_weighed(question).items(), _MOST_KEYWORDS)
    return {forms_of(word): weight for word, weight in words}


def has_subject(message: str) -> bool:
    """Whether it has any word besides the commonest, and those that are about the talk itself."""
    return any(weight > _MINOR for weight in _weighed(message).values())


def start_of(phrase: Phrase) -> str:
    """What all its forms begin with among a passage's terms, which is quicker to look for."""
    columns = zip(*(f" {form} " for form in phrase), strict=False)
    shared = takewhile(lambda letters: len(set(letters)) == 1, columns)
    return "".join(letters[0] for letters in shared)


def _weighed(question: str) -> dict[str, float]:
    """Terms that were written as one, as in "e-mail" or in Chinese, also count in pairs."""
    words: dict[str, float] = {}
    for part, _ in _parts(question):
        terms = part.split()
        weight = _MINOR if part in _minor_words() or _YEAR.fullmatch(part) else 1
        for term in terms:
            if term not in STOP_WORDS and (len(terms) == 1 or not _LETTER.match(term)):
                words[term] = weight
        for pair in pairwise(terms):
            if STOP_WORDS.isdisjoint(pair):
                words[" ".join(pair)] = weight if all(map(_LETTER.match, pair)) else _MINOR
    return words


def _parts(query: str) -> Iterator[tuple[str, bool]]:
    """The terms of each word or stretch in quotes, and whether it was in quotes."""
    for quoted, bare in _QUOTED_OR_BARE.findall(query[:_LONGEST_QUERY]):
        if terms := terms_of(quoted or bare):
            yield terms, bool(quoted)


@cache
def _minor_words() -> set[str]:
    """These are not stemmed, since "it works" is small talk and "where do I work?" is not."""
    return set(map(terms_of, (SMALL_TALK + _ABOUT_THE_TALK).split()))
