"""`glob`, `grep` and `tree`. They follow no link that they come across, and stay out of `.git`.

Globs and regular expressions come from a model, so none may be able to stall the process.
"""

import asyncio
import math
import mimetypes
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path, PurePosixPath

from kt_engine.tools.documents.detection import SAMPLE, kind_of
from kt_engine.tools.documents.paging import listed
from kt_engine.tools.documents.reader import read_document, whole_file
from kt_engine.tools.documents.records import ParsedDocument, ReadOptions, UnreadableError
from kt_engine.tools.files.factory import file_tool, scope_of
from kt_engine.tools.files.lines import (
    ROOM,
    Deadline,
    OutOfTimeError,
    numbered,
    split_lines,
    stream_text,
)
from kt_engine.tools.files.scope import FileScope, FolderItem
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ToolContext, ToolError
from kt_engine.util.decoding import NO_TEXT
from kt_engine.util.text import well_formed
from kt_engine.util.threads import in_thread

_MOST_RESULTS = 500
_EXCERPT = 300
_ROOM_FOR_NOTES = 4000
_PART = 500_000  # A document is searched in parts of this many characters.
_DOCUMENT_TYPES = (
    "text/",
    "application/pdf",
    "application/msword",
    "application/vnd.",
    "application/epub",
    "application/zip",
)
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
async def grep(
    setup: ToolSetup, context: ToolContext, pattern: str, path: str = ".", glob: str | None = None
) -> str:
    """Find lines in files and documents by a regular expression.

    It answers with file:line:text. `path` is a file or a folder. `glob` chooses among a folder's
    files, at any depth if it has no slash. Start the pattern with (?i) to ignore case. HTML is
    searched as its source. Binary files are skipped, and a note names each document that could
    not be searched in full.
    """
    search = await in_thread(lambda: _Search(scope_of(setup, context), pattern))
    try:
        await in_thread(partial(search.in_text_files, path, glob))
        async with asyncio.timeout(search.deadline.check()):
            await search.in_documents()
    except (OutOfTimeError, TimeoutError):
        search.is_out_of_time = True
    return search.report()


class _Search:
    """One call of `grep`. Text files come first, since documents take far longer."""

    def __init__(self, scope: FileScope, pattern: str) -> None:
        self.deadline = Deadline()
        self.is_out_of_time = False
        self._scope = scope
        self._search = searcher(pattern, self.deadline)
        self._found: list[str] = []
        self._documents: list[Path] = []
        self._gaps: dict[str, list[str]] = {}  # The names of files, by what was not searched.

    def in_text_files(self, path: str, glob: str | None) -> None:
        if not self._scope.is_folder(path):
            self._in_file(self._scope.locate(path), is_named=True)
            return
        start, rest = split_glob(glob if glob and "/" in glob else f"**/{glob or '*'}")
        wanted = Glob(rest)
        walk = _walk(self._scope, Path(path, start), wanted.may_match_below, self.deadline)
        for names, entry in walk:
            if len(self._found) > _MOST_RESULTS:
                return
            if entry.kind == "file" and wanted.matches(names):
                try:
                    self._in_file(entry.path, is_named=False)
                except ToolError:
                    self._note(self._scope.name(entry.path), "It cannot be opened.")

    async def in_documents(self) -> None:
        while self._documents and len(self._found) <= _MOST_RESULTS:
            path, page = self._documents[0], 1
            name = self._scope.name(path)
            try:
                data = await in_thread(partial(self._load, path))
                while page:
                    document = await read_document(
                        data, name, ReadOptions(page=page, max_chars=_PART)
                    )
                    await in_thread(partial(self._in_document, name, document, page))
                    page = document.next_page or 0
            except (UnreadableError, ToolError) as error:
                self._note(name, f"It cannot be read: {str(error).rstrip('.')}.")
            del self._documents[0]

    def report(self) -> str:
        def results() -> Iterator[str]:
            yield from self._found
            if self.is_out_of_time:
                raise OutOfTimeError

        for path in self._documents:
            self._note(self._scope.name(path), "The search ended before it.")
        notes = "".join(
            f"\n[Not searched in full: {listed(names)}. {gap}]" for gap, names in self._gaps.items()
        )
        if len(notes) > _ROOM_FOR_NOTES:
            notes = f"{notes[:_ROOM_FOR_NOTES]}… and more. Narrow the search.]"
        return _report(results(), ROOM - len(notes)) + well_formed(notes)

    def _in_file(self, path: Path, *, is_named: bool) -> None:
        name = self._scope.name(path)
        with self._scope.open(path) as file:
            kind = kind_of(file.read(SAMPLE), name)
            if kind in ("pdf", "office", "email"):
                self._documents.append(path)
            elif pieces := stream_text(file):
                if self._in_lines(name, pieces):
                    self._note(name, "Some of its characters are not valid, and read as \ufffd.")
            elif is_named or (mimetypes.guess_type(name)[0] or "").startswith(_DOCUMENT_TYPES):
                self._note(name, f"It cannot be read: {NO_TEXT}.")

    def _in_document(self, name: str, document: ParsedDocument, first: int) -> None:
        """Numbers the lines as `read` does when it starts at their page."""
        for page, section in enumerate(document.sections, first):
            label = section.label
            where = label if label.endswith(f" {page}") else f"{label}, page={page}"
            lines = split_lines(f"\n{section.text}" if label else section.text)
            self._in_lines(f"{name} ({where})" if label else name, lines)
        if document.gaps:
            self._note(name, document.gaps)

    def _in_lines(self, name: str, pieces: Iterable[str]) -> bool:
        """Returns whether a line had a character that could not be decoded."""
        is_misread = False
        for line, _, text in numbered(pieces, self.deadline):
            if len(self._found) > _MOST_RESULTS:
                break
            if (position := self._search(text)) is not None:
                self._found.append(f"{name}:{line}:{_excerpt(text, position)}")
            is_misread = is_misread or "\ufffd" in text
        return is_misread

    def _load(self, path: Path) -> bytes:
        with self._scope.open(path) as file:
            return whole_file(file)

    def _note(self, name: str, gap: str) -> None:
        self._gaps.setdefault(gap, []).append(name)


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


def _report(results: Iterable[str], room: int = ROOM) -> str:
    shown: list[str] = []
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
