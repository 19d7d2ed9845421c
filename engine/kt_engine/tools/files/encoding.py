"""Bytes as text, and back again without changing any that an edit did not touch."""

from collections.abc import Callable, Iterator
from functools import partial
from io import TextIOWrapper
from typing import BinaryIO

from kt_engine.tools.tool import ToolError
from kt_engine.util.decoding import NO_TEXT, Decoded, decode

_SAMPLE = 2**16
_LONGEST_PIECE = 2**20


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
    """The one that most of its lines have."""
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
