"""Inheritance between styles, which works alike in Word and OpenDocument files."""

from collections.abc import Mapping


def with_descendants(styles: set[str], parents: Mapping[str, str | None]) -> set[str]:
    """These styles, and all that inherit from one of them at any depth."""
    while children := {name for name, parent in parents.items() if parent in styles} - styles:
        styles = styles | children
    return styles
