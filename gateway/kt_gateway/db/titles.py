"""A text as the short name of a session or a thread."""

from kt_engine.util.text import well_formed

_LONGEST_TITLE = 60


def title_of(text: str) -> str:
    words = well_formed(" ".join(text.split()))
    return words if len(words) <= _LONGEST_TITLE else words[: _LONGEST_TITLE - 1] + "…"
