"""Suggestions for names that are not quite right."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

_MOST_KEYS_LISTED = 8


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names what was probably meant, or else all that is valid."""
    by_lower = {option.lower(): option for option in valid}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean `{by_lower[close[0]]}`?"
    choices = ", ".join(sorted(by_lower.values()))
    return f"Choose from: {choices}." if by_lower else "There are none."


def nearest_key(name: str, valid: Collection[str]) -> str:
    """As `nearest`, but it does not list the keys of a section that has many."""
    if len(valid) <= _MOST_KEYS_LISTED or get_close_matches(name.lower(), valid):
        return nearest(name, valid)
    return "No key here is like it. Remove it, or see the manual's page of config keys."
