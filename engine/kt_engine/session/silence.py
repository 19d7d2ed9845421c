"""The marker with which a creature says nothing. Outside code blocks, no part of it is shown."""

import re

MARKER = "[SILENT]"

_CODE_OR_MARKER = re.compile(r"(?s)(```.*?(?:```|\Z))|([*_`]{0,3})\[SILENT\](?!\()\2\.?")
_BEGUN = re.compile(r"[*_`]{0,3}(\[(S(I(L(E(N(T(\][*_`]{0,2})?)?)?)?)?)?)?)?\Z")


def without_marker(text: str, *, finished: bool) -> str:
    """Unfinished text also loses an ending that could still grow into the marker."""
    if not finished:
        text = text[:-16] + _BEGUN.sub("", text[-16:], count=1)
    if text.strip().upper() == MARKER:
        return ""
    if MARKER not in text:  # far quicker than the pattern, in a long reply
        return text.rstrip()
    return _CODE_OR_MARKER.sub(lambda found: found[1] or "", text).rstrip()
