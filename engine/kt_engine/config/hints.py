"""Suggestions for names that are not quite right."""

from collections.abc import Iterable
from difflib import get_close_matches


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names what was probably meant, or else all that is valid."""
    by_lower = {option.lower(): option for option in valid}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean `{by_lower[close[0]]}`?"
    choices = ", ".join(sorted(by_lower.values()))
    return f"Choose from: {choices}." if by_lower else "There are none."
