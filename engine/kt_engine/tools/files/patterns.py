"""Globs and regular expressions from a model. None may stall the process."""

import math
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from kt_engine.tools.files.lines import Deadline, OutOfTimeError
from kt_engine.tools.tool import ToolError

_LONGEST_PATTERN = 2000
_MOST_CHOICES = 64
_LARGEST_PROGRAM = 500_000


class Glob:
    """Matched against the names that a walk finds, so it can lead nowhere by itself."""

    def __init__(self, pattern: str) -> None:
        self._choices = [PurePosixPath(choice).parts for choice in _expand(_short(pattern))]

    def matches(self, names: tuple[str, ...]) -> bool:
        return any(len(steps) in _reached(steps, names) for steps in self._choices)

    def may_match_below(self, names: tuple[str, ...]) -> bool:
        return any(_reached(steps, names) - {len(steps)} for steps in self._choices)


def split_glob(pattern: str) -> tuple[str, str]:
    """The plain folder that a pattern starts with, and the rest of it."""
    fixed = re.split(r"[*?\[{]", pattern.rstrip("/"), maxsplit=1)[0]
    cut = fixed.rfind("/") + 1
    return pattern[:cut], pattern[cut:]


def searcher(pattern: str, deadline: Deadline) -> Callable[[str], int | None]:
    """A function that says where a line first matches, and gives up at the deadline."""
    import regex

    _require_modest(_short(pattern))
    try:
        compiled = regex.compile(pattern, cache_pattern=False)
    except Exception as error:  # its parser raises more kinds than `regex.error`
        raise ToolError(f"The pattern is not a valid regular expression: {error}.") from None

    def search(line: str) -> int | None:
        try:
            found = compiled.search(line, concurrent=True, timeout=deadline.check())
        except (TimeoutError, MemoryError):
            raise OutOfTimeError from None
        return found.start() if found else None

    return search


def _require_modest(pattern: str) -> None:
    """The timeout does not cover compiling, which writes out a repeat as often as it must occur."""
    # Verbose mode could hide a count from the estimate below, and recursion fills the memory.
    if re.search(r"\(\?([a-zA-Z01]*x|R|[+-]?\d|&|P[>&])", pattern):
        raise ToolError("Verbose and recursive patterns are not supported. Write a plain one.")
    longest = max(map(int, re.findall(r"(?<![)}])\{(\d+)", pattern)), default=0) + 1
    groups = (int(count or 1) + 1 for count in re.findall(r"[)}](?:\+|\{(\d+))", pattern))
    if len(pattern) * longest * math.prod(groups) > _LARGEST_PROGRAM:
        raise ToolError("The pattern repeats too much. Use * in place of large counts.")


def _short(pattern: str) -> str:
    if len(pattern) > _LONGEST_PATTERN:
        raise ToolError(f"The pattern is over {_LONGEST_PATTERN} characters. Shorten it.")
    return pattern


def _expand(pattern: str) -> list[str]:
    """`*.{a,b}` as `*.a` and `*.b`."""
    choices = [pattern]
    for choice in choices:
        if braces := re.search(r"\{([^{}]*)\}", choice):
            before, after = choice[: braces.start()], choice[braces.end() :]
            choices += (before + option + after for option in braces[1].split(","))
        if len(choices) > 2 * _MOST_CHOICES:
            raise ToolError("The pattern has too many {a,b} choices. Use fewer.")
    return [choice for choice in choices if not re.search(r"\{[^{}]*\}", choice)]


def _reached(steps: tuple[str, ...], names: tuple[str, ...]) -> set[int]:
    """How many of a glob's steps the names can have used up. It never backtracks."""
    reached = {0}
    for name in names:
        before, reached = reached, set()
        for index, step in enumerate(steps):
            if index not in before:
                continue
            if step == "**":
                before.add(index + 1)
                reached |= {index, index + 1}
            elif fnmatchcase(name, step):
                reached.add(index + 1)
    return reached
