"""Bytes as text, and back again without changing any that an edit did not touch."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from io import TextIOWrapper
from typing import BinaryIO

from kt_engine.tools.tool import ToolError

_SAMPLE = 2**16
_LONGEST_PIECE = 2**20
_MARKS = {  # UTF-32's begins like UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True, slots=True)
class Encoding:
    name: str
    mark: bytes = b""

    def decode(self, data: bytes) -> str:
        try:
            return data[len(self.mark) :].decode(self.name, "surrogateescape")
        except UnicodeError:
            raise ToolError(f"The file is damaged: it is not valid {self.name}.") from None

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.name, "surrogateescape")
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is in {self.name}, which has no {text[error.start]!r}."
                " Leave that out, or write the whole file anew."
            ) from None


def detect(data: bytes) -> Encoding | None:
    """None if the data is not text."""
    sample = data[:_SAMPLE]
    for mark, name in _MARKS.items():
        if sample.startswith(mark):
            return Encoding(name, mark)
    if b"\0" in sample:
        return None
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(sample)  # it may end mid-letter
    only_faults = not text.isascii() and text.replace("\ufffd", "").isascii()
    return Encoding("cp1252" if only_faults and "\ufffd".encode() not in sample else "utf-8")


def encoding_of(data: bytes) -> Encoding:
    if encoding := detect(data):
        return encoding
    raise ToolError("The file is binary, and this tool needs text.")


def as_text(change: Callable[[str], str]) -> Callable[[bytes], bytes]:
    """Turn a change of text into one of bytes, in whatever encoding they are."""

    def apply(data: bytes) -> bytes:
        encoding = encoding_of(data)
        return encoding.encode(change(encoding.decode(data)))

    return apply


def stream_text(file: BinaryIO) -> Iterator[str] | None:
    """A file's lines with their ends, and a giant one in pieces. None if it is not text."""
    file.seek(0)
    if not (encoding := detect(file.read(_SAMPLE))):
        return None
    file.seek(len(encoding.mark))
    reader = TextIOWrapper(file, encoding.name, "replace", newline="\n")
    return iter(partial(reader.readline, _LONGEST_PIECE), "")


def line_end(text: str) -> str:
    """The one that most of its lines have."""
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"
