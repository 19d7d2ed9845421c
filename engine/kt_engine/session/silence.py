"""The marker with which a creature says nothing. Outside code blocks, no part of it is shown."""

import re

from kt_engine.session.parties import Principal

MARKER = "[SILENT]"
SILENCE_PROMPT = f"If no reply is called for, answer just {MARKER}."

_CODE_OR_MARKER = re.compile(r"(?s)(```.*?(?:```|\Z))|([*_`]{0,3})\[SILENT\](?!\()\2\.?")
_BEGUN = re.compile(r"[*_`]{0,3}(\[(S(I(L(E(N(T(\][*_`]{0,2})?)?)?)?)?)?)?)?\Z")
_AT_AN_END = re.compile(
    r"\A[\s*_>#]*`?\[SILENT\](?!\()"
    r"|\[SILENT\][*_]*+`?[\s*_.!。]*\Z"
    r"|\A\s*```\w*\s*\[SILENT\]\s*```\s*\Z",
    re.IGNORECASE,
)


def chose_silence(text: str) -> bool:
    """Whether an answer begins or ends with the marker.

    Where no one has asked, the words beside it are only the reason for saying nothing. A marker in
    the midst of a text, or in quotes, is no such choice.
    """
    return bool(_AT_AN_END.search(text))


def final_answer(text: str, asker: Principal) -> str:
    """What is passed on of a turn's answer. Someone who waits gets the words beside the marker."""
    if asker.kind in ("schedule", "webhook") and chose_silence(text):
        return ""
    return without_marker(text, finished=True)


def without_marker(text: str, *, finished: bool) -> str:
    """Unfinished text also loses an ending that could still grow into the marker."""
    if not finished:
        text = text[:-16] + _BEGUN.sub("", text[-16:], count=1)
    if text.strip().upper() == MARKER:
        return ""
    if MARKER not in text:  # far quicker than the pattern, in a long reply
        return text.rstrip()
    return _CODE_OR_MARKER.sub(lambda found: found[1] or "", text).rstrip()
