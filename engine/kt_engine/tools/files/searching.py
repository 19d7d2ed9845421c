"""`glob`, `grep` and `tree`. They follow no link that they come across, and stay out of `.git`.

Globs and regular expressions come from a model, so none may be able to stall the process.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from kt_engine.tools.files.factory import file_tool, scope_of
from kt_engine.tools.files.lines import ROOM, Deadline, OutOfTimeError, numbered, stream_text
from kt_engine.tools.files.scope import FileScope, FolderItem
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ToolContext, ToolError
from kt_engine.util.text import well_formed

_MOST_RESULTS = 500
_EXCERPT = 300
_SIGNS = {"folder": "/", "link": "@"}

_Names = tuple[str, ...]
_LONGEST_PATTERN = 2000
_MOST_CHOICES = 64
_LARGEST_PROGRAM = 500_000


@file_tool(read_only=True, repeatable=True, tracked=False)
def glob(setup: ToolSetup, context: ToolContext, pattern: str, path: str = ".") -> str:
    """Find files by a pattern such as **/*.py.

    `*`, `?`, `[a-z]` and `{a,b}` match within a name, and `**` any number of folders. The pattern
    starts at the folder `path`. Folders are shown with a final slash.
    """
    scope = scope_of(setup, context)
    start, rest = split_glob(pattern)
    wanted = Glob(rest)
    return _report(
        scope.name(entry.path) + ("/" if entry.kind == "folder" else "")
        for names, entry in _walk(scope, Path(path, start), wanted.may_match_below, Deadline())
        if wanted.matches(names)
    )


@file_tool(read_only=True, repeatable=True, tracked=False)
def grep(
    setup: ToolSetup, context: ToolContext, pattern: str, path: str = ".", glob: str | None = None
) -> str:
    """Find lines in files by a regular expression.

    It answers with file:line:text. `path` is a file or a folder. `glob` chooses among a folder's
    files, at any depth if it has no slash. Start the pattern with (?i) to ignore case. Binary
    files are skipped.
    """
    scope, deadline = scope_of(setup, context), Deadline()
    search = searcher(pattern, deadline)

    def in_file(file: str | Path) -> Iterator[str]:
        with scope.open(file) as opened:
            for line, _, text in numbered(stream_text(opened) or (), deadline):
                if (position := search(text)) is not None:
                    yield f"{scope.name(scope.locate(file))}:{line}:{_excerpt(text, position)}"

    def in_folder() -> Iterator[str]:
        start, rest = split_glob(glob if glob and "/" in glob else f"**/{glob or '*'}")
        wanted = Glob(rest)
        for names, entry in _walk(scope, Path(path, start), wanted.may_match_below, deadline):
            if entry.kind == "file" and wanted.matches(names):
                with suppress(ToolError):  # unreadable, or gone since it was listed
                    yield from in_file(entry.path)

    return _report(in_folder() if scope.is_folder(path) else in_file(path))


@file_tool(read_only=True, repeatable=True, tracked=False)
def tree(setup: ToolSetup, context: ToolContext, path: str = ".", depth: int = 3) -> str:
    """List a folder, and those in it down to a depth.

    Folders end in / and links in @.
    """
    found = _walk(scope_of(setup, context), path, lambda names: len(names) < depth, Deadline())
    return _report(
        "  " * (len(names) - 1) + names[-1] + _SIGNS.get(entry.kind, "") for names, entry in found
    )


def _walk(
    scope: FileScope, path: str | Path, enter: Callable[[_Names], bool], deadline: Deadline
) -> Iterator[tuple[_Names, FolderItem]]:
    """All that is under a folder, depth first, each with the names that lead from there to it."""
    top = len(scope.locate(path).parts)
    waiting = scope.entries(path)[::-1]
    while waiting:
        deadline.check()
        entry = waiting.pop()
        if entry.path.name == ".git":
            continue
        names = entry.path.parts[top:]
        yield names, entry
        if entry.kind == "folder" and enter(names):
            with suppress(ToolError):  # unreadable, or gone since it was listed
                waiting += scope.entries(entry.path)[::-1]


def _excerpt(line: str, position: int) -> str:
    start = max(min(position - _EXCERPT // 3, len(line) - _EXCERPT), 0)
    end = start + _EXCERPT
    return ("…" if start > 0 else "") + line[start:end] + ("…" if end < len(line) else "")


def _report(results: Iterable[str]) -> str:
    shown: list[str] = []
    room = ROOM
    try:
        for result in results:
            room -= len(result) + 1
            if room < 0 or len(shown) == _MOST_RESULTS:
                shown.append("[There are more. Narrow the search.]")
                break
            shown.append(result)
    except OutOfTimeError:
        shown.append("[Time ran out, so there may be more. Narrow or simplify the search.]")
    return well_formed("\n".join(shown)) or "Nothing found."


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
