"""A file's text: decoding it, saving it in the same encoding, and paging through its lines."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import StringIO, TextIOWrapper
from typing import BinaryIO

from kt_engine.tools.tool import ToolError
from kt_engine.util.decoding import NO_TEXT, Decoded, decode
from kt_engine.util.text import well_formed

ROOM = 29_000
"""Characters of output, leaving space for a note under the cap on every tool."""
SECONDS = 15.0
_SAMPLE = 2**16
_LONGEST_PIECE = 2**20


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
    """Splits at line feeds alone, unlike `str.splitlines`. Each line keeps its end."""
    return StringIO(text, newline="\n").readlines()


def without_end(line: str) -> str:
    return line[:-1].removesuffix("\r") if line.endswith("\n") else line


def numbered(pieces: Iterable[str], deadline: Deadline) -> Iterator[tuple[int, int, str]]:
    """Yields each piece with the line and the column that it starts at, both from 1."""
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


def text_of(data: bytes) -> Decoded:
    if decoded := decode(data):
        return decoded
    raise ToolError(f"The file is not text: {NO_TEXT}. If it is text, convert it to UTF-8.")


def as_text(change: Callable[[str], str]) -> Callable[[bytes], bytes]:
    """Turn a change of text into one of bytes, in whatever encoding they are."""

    def apply(data: bytes) -> bytes:
        old = text_of(data)
        # Some encodings have two spellings of one character, and Python writes only one.
        if (old.mark + old.text).encode(old.encoding, "replace") != data:
            raise ToolError(
                f"The file is in {old.encoding}, and saving it would change other parts of it."
                " Convert it to UTF-8, or write the whole file anew."
            )
        try:
            return (old.mark + change(old.text)).encode(old.encoding)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is in {old.encoding}, which has no {error.object[error.start]!r}."
                " Leave that out, or write the whole file anew."
            ) from None

    return apply


def stream_text(file: BinaryIO) -> Iterator[str] | None:
    """A file's lines with their ends, and a giant one in pieces. None if it is not text."""
    file.seek(0)
    sample = file.read(_SAMPLE)
    if not (start := decode(sample, cut=len(sample) == _SAMPLE)):
        return None
    file.seek(len(start.mark.encode(start.encoding)))
    reader = TextIOWrapper(file, start.encoding, "replace", newline="\n")
    return iter(partial(reader.readline, _LONGEST_PIECE), "")


def line_end(text: str) -> str:
    """Returns the line end that most of the text's lines have."""
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
