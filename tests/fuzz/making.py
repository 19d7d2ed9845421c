"""What the properties share. `KT_FUZZ=50` tries fifty times as many cases, from a new seed."""

import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_TIMES = int(os.environ.get("KT_FUZZ") or 0)

ODD = [
    *"\0\t\n\r \x1b\x7f\x85\xa0\u2028\u200d\u202e\ufeff\u0301\ud83c\udf89\U0010ffff",
    *["ß", "İ", "ſ", "²", "٣", "１", "😀", "日本", "'", '"', "\\", "%", "{", "}", "*", "-", "/"],
]
NUMBERS = ["0", "1", "7", "-1", "60", "1.5", "1e999", "nan", "inf", "9" * 19, "9" * 400, "9" * 5000]


def cases(usual):
    return settings(
        max_examples=usual * (_TIMES or 1),
        derandomize=not _TIMES,
        database=None,
        suppress_health_check=list(HealthCheck),  # a test's cases share its gateway or folder
    )


def text_of(*pieces, most=12):
    """Text made of a parser's own words, and of what parsers trip over."""
    own = st.sampled_from(pieces)
    return st.lists(st.one_of(own, own, st.sampled_from(ODD + NUMBERS)), max_size=most).map("".join)


def json_of(*words):
    leaves = st.sampled_from([None, True, 0, -1, 2**63, 10**400, 0.5, float("nan"), float("inf")])
    keys = st.sampled_from([*words, "", "\ud83c", "\0"])
    return st.recursive(
        leaves | keys | text_of(*words, most=3),
        lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
        max_leaves=5,
    )


@st.composite
def spoilt(draw, sound, values):
    """A sound document, with one of its parts replaced or left out."""
    if not isinstance(sound, dict | list) or not sound or not draw(st.integers(0, 7)):
        return draw(values)
    copy = sound.copy()
    key = draw(st.sampled_from(list(sound) if isinstance(sound, dict) else range(len(sound))))
    if draw(st.integers(0, 9)):
        copy[key] = draw(spoilt(sound[key], values))
    else:
        del copy[key]
    return copy


@st.composite
def in_pieces(draw, text):
    cuts = sorted(draw(st.lists(st.integers(0, len(text)), max_size=8)))
    return [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]
