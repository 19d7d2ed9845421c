"""Terms as a question and a document can share them: English stems, without the commonest words."""

from functools import lru_cache
from importlib import import_module

from kt_engine.store.search.terms import terms_of

_LONGEST_STEM = 40
_STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are aren as at be because been before being both but
    by can cannot could couldn d did didn do does doesn doing don each for from had has have having
    he her here him his how i if in into is isn it its just ll m may me might more most much must my
    no nor not of on onto or other our ours re s shall she should so some such t than that the their
    them then there these they this those through to too us ve very was wasn we were what when where
    whether which while who whom whose why will with won would you your yours
    """.split()  # noqa: SIM905
)


def stems_of(text: str) -> list[str]:
    return [_stem(term) for term in terms_of(text).split() if term not in _STOP_WORDS]


@lru_cache(30_000)
def _stem(term: str) -> str:
    """A stemmer keeps state, so threads cannot share one."""
    stemmer = import_module("snowballstemmer").stemmer("english")
    return str(stemmer.stemWord(term[:_LONGEST_STEM]))
