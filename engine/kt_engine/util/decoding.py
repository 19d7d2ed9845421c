"""Bytes whose encoding nobody stated, as text."""

import codecs
import math
from dataclasses import dataclass

_UNICODE = ("ascii", "utf_8", "utf_16", "utf_32")
"""These are never a guess: the bytes are valid UTF-8, or begin with a byte order mark."""

NO_TEXT = "it is binary, damaged, or in an encoding that could not be recognised"
"""Why `decode` gave None, for the caller's message."""

# With all of the library's hundred encodings, obscure ones win on short texts. A tie goes to the
# one that comes first here. Korean is not cp949, which would take Japanese for its own.
_COMMON = (*_UNICODE, "cp1252", "cp1251", "cp1250", "gb18030", "cp932", "euc_kr", "big5")
_MOST_CHAOS = 0.2  # This is the library's usual limit, beyond which a guess is nonsense.


@dataclass(frozen=True, slots=True)
class Decoded:
    text: str
    encoding: str
    mark: str
    """The byte order mark, if there was one. It is not part of `text`."""


def decode(data: bytes, *, cut: bool = False) -> Decoded | None:
    """Returns None if the data is not text. `cut` says that it may end in mid-character."""
    from charset_normalizer import from_bytes

    # With no threshold, valid UTF-8 is always among the matches, however odd it looks.
    matches = [
        (name not in _UNICODE, round(match.chaos, 2), -match.coherence, _COMMON.index(name), match)
        for dropped in range(4 if cut else 1)
        for match in from_bytes(
            data[: len(data) - dropped],
            cp_isolation=list(_COMMON),
            threshold=math.inf,
            preemptive_behaviour=False,
        )
        for name in match.could_be_from_charset
        if name in _COMMON
    ]
    if not matches:
        return None
    is_guess, chaos, _, index, best = min(matches, key=lambda ranked: ranked[:-1])
    if (is_guess and chaos > _MOST_CHAOS) or "\0" in str(best):
        return None
    encoding = "utf_8" if _COMMON[index] == "ascii" else _COMMON[index]
    if encoding in ("utf_16", "utf_32"):  # Python would write these in this machine's byte order.
        encoding += "_le" if data.startswith(codecs.BOM_LE) else "_be"
    return Decoded(str(best), encoding, "\ufeff" if best.bom else "")
