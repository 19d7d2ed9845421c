"""Text as the terms by which it is found. Stored passages depend on this folding."""

import re
import unicodedata

from kt_engine.util.text import composed

_MOST_KEPT = 20_000  # characters whose folding is remembered

# Accents, Hebrew and Arabic vowel marks, the soft hyphen and variation selectors.
_IGNORED = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u065f\xad\ufe00-\ufe0f]"
)
# Scripts that put no space between words, and emoji. Each character is a term of its own.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2600-\u27bf\u2e80-\u9fff\uac00-\ud7af"
    "\U0001f000-\U0001faff\U00020000-\U0003ffff]"
)
_STROKED = str.maketrans("øłđı", "oldi")  # Unicode takes none of these apart


class _Folding(dict[int, str]):
    """A table for `str.translate`, filled as characters are met."""

    def __missing__(self, code: int) -> str:
        apart = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", chr(code)).casefold())
        bare = unicodedata.normalize("NFC", _IGNORED.sub("", apart)).translate(_STROKED)
        folded = "".join(map(_spaced, bare))
        if len(self) < _MOST_KEPT:
            self[code] = folded
        return folded


def _spaced(character: str) -> str:
    category = unicodedata.category(character)
    in_a_word = category[0] in "LMN"
    if _UNSPACED.match(character) and (in_a_word or category == "So"):
        return f" {character} "
    return character if in_a_word else " "


FOLDING = _Folding()


def terms_of(text: str) -> str:
    """Returns the words without case, accents or punctuation, and one space apart."""
    terms = composed(text).translate(FOLDING)
    while "  " in terms:  # in Chinese, splitting would make an object of each character
        terms = terms.replace("  ", " ")
    return terms.strip()
