"""The marker with which a creature says nothing. No part of it is ever shown."""

import re

MARKER = "[SILENT]"

_WHOLE = re.compile(r"([*_`]{0,3})\[SILENT\]\1\.?", re.IGNORECASE)
_BEGUN = re.compile(r"[*_`]{0,3}(\[(S(I(L(E(N(T(\][*_`]{0,2})?)?)?)?)?)?)?)?\Z", re.IGNORECASE)


def without_marker(text: str, *, finished: bool) -> str:
    """Unfinished text also loses an ending that could still grow into the marker."""
    if not finished:
        text = text[:-16] + _BEGUN.sub("", text[-16:], count=1)
    return _WHOLE.sub("", text).rstrip()
