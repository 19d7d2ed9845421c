"""Terms as a question and a document can share them: English stems, without the commonest words."""

from functools import cache, lru_cache
from importlib import import_module

from kt_engine.store.search.terms import terms_of

_LONGEST_STEM = 40
STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are aren as at be because been before being both but
    by can cannot could couldn d did didn do does doesn doing don each for from had has have having
    he her here him his how i if in into is isn it its just ll m may me might more most much must my
    no nor not of on onto or other our ours re s shall she should so some such t than that the their
    them then there these they this those through to too us ve very was wasn we were what when where
    whether which while who whom whose why will with won would you your yours
    """.split()  # noqa: SIM905
)
SMALL_TALK = """
hi hello hey hiya yo morning afternoon evening night good great nice cool awesome perfect thanks
thank thx ty cheers ok okay yes yeah yep nope sure bye goodbye please pls sorry lol haha everyone
anyone someone guys folks know tell want need wonder help question lot works worked today going
helps helped helpful got appreciated
hallo danke hola gracias bonjour salut merci ciao grazie olá obrigado привет здравствуйте спасибо
你好 您好 谢谢 こんにちは ありがとう 안녕하세요 감사합니다
"""
# All of the inflections, and the commonest of the other endings that the stemmer takes off.
_ENDINGS = """
s e es ed d ing ings er ers ly ely al ion ions ation ations ate ated ment ments ness ful ive ity
ities ic ent ence ant ance
""".split()  # noqa: SIM905


def stems_of(text: str) -> list[str]:
    return [_stem(term) for term in terms_of(text).split() if term not in STOP_WORDS]


@cache
def small_talk_stems() -> frozenset[str]:
    return frozenset(stems_of(SMALL_TALK))


@lru_cache(5000)
def forms_of(term: str) -> tuple[str, ...]:
    """The term and the usual words that have its stem: for "dogs", also "dog" and "dogged".

    The index of conversations holds words as they were written, and a search asks for each form.
    So no commit waits for the stemmer, and a quoted word can still be found exactly. A new
    word takes some milliseconds, so a search calls this in a thread.
    """
    if term in STOP_WORDS or not (term.isascii() and term.isalpha() and len(term) < _LONGEST_STEM):
        return (term,)
    stem = _stem(term)
    guesses = [stem, f"{term}s", term[:-1], *(stem + ending for ending in _ENDINGS)]
    guesses += [stem + stem[-1] + ending for ending in ("ed", "ing")]  # stopped, stopping
    guesses += [stem[:-1] + ending for ending in ("y", "ying", "ing")]  # study, studying, baking
    # Most guesses are not words, so they are kept out of the cache.
    forms = {guess for guess in guesses if _stem.__wrapped__(guess) == stem} - STOP_WORDS
    return tuple(sorted({term, *forms}))


@lru_cache(30_000)
def _stem(term: str) -> str:
    """A stemmer keeps state, so threads cannot share one."""
    stemmer = import_module("snowballstemmer").stemmer("english")
    return str(stemmer.stemWord(term[:_LONGEST_STEM]))
