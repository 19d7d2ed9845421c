"""Text of any size, a line at a time and within bounds."""

import time
from collections.abc import Iterable, Iterator
from io import StringIO

from kt_engine.tools.tool import ToolError
from kt_engine.util.text import well_formed

ROOM = 29_000
"""Characters of output, leaving space for a note under the cap on every tool."""
SECONDS = 15.0


class OutOfTimeError(Exception):
    pass


class Deadline:
    """A thread cannot be stopped, so long work has to stop itself."""

    def __init__(self) -> None:
        self._end = time.monotonic() + SECONDS

    def check(self) -> float:
        """The seconds that are left, if any are."""
        if (left := self._end - time.monotonic()) <= 0:
            raise OutOfTimeError
        return left


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, it breaks at line feeds alone."""
    return StringIO(text, newline="\n").readlines()


def without_end(line: str) -> str:
    return line[:-1].removesuffix("\r") if line.endswith("\n") else line


def numbered(pieces: Iterable[str], deadline: Deadline) -> Iterator[tuple[int, int, str]]:
    """Each piece with the line and the column that it starts at, both from 1."""
    line = column = 1
    for piece in pieces:
        deadline.check()
        yield line, column, without_end(piece)
        line, column = (line + 1, 1) if piece.endswith("\n") else (line, column + len(piece))


def page(pieces: Iterable[str], offset: int, limit: int | None, column: int) -> str:
    """Numbered lines from a position on, as many as fit, and how to get the rest."""
    offset, column = max(offset, 1), max(column, 1)
    shown: list[str] = []
    room, line, last = ROOM, 0, 0
    try:
        for line, start, text in numbered(pieces, Deadline()):
            skip = max(column - start, 0) if line == offset else 0
            if line < offset or (skip and skip >= len(text)):
                continue
            label = "" if line == last else f"\n{line}\t"
            text, room = text[skip:], room - len(label)
            if last and label and (len(text) > room or 0 < (limit or 0) <= line - offset):
                shown.append(f"\n[There is more. Go on with offset={line}.]")
                break
            shown.append(label + text[:room])
            if len(text) > room:
                rest = f"offset={line}, column={start + skip + room}"
                shown.append(f"\n[This line is longer. Go on with {rest}.]")
                break
            room, last = room - len(text), line
    except OutOfTimeError:
        shown.append(f"\n[Time ran out at line {line}. The rest is too far in for this tool.]")
    if line and not shown:
        raise ToolError(f"That is past the end. The last line is {line}.")
    return well_formed("".join(shown)[1:]) or "(empty)"
