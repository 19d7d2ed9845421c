"""Finds what is hidden in the binary formats of Office 97 to 2003, and in RTF.

The numbers are from Microsoft's specifications MS-DOC, MS-PPT and MS-XLS.
"""

import re
from collections.abc import Iterator
from io import BytesIO
from itertools import pairwise
from struct import unpack_from

_PAGE = 512
_VANISH = re.compile(rb"\x3c\x08[\x01\x81]")  # This is sprmCFVanish, switched on.
_NOT_A_MARK = re.compile(rb"[^\x07\r]")  # These two end a cell and a paragraph.
# This is a SlideShowSlideInfoAtom, up to the byte that has fHidden.
_SLIDE_INFO = re.compile(rb"(?s)\0\0\xf9\x03\x10\0\0\0.{10}(.)")
_RTF_TOKEN = re.compile(rb"(?s)\\([a-z]+)(-?\d+)? ?|\\'..|\\.|[{}]|[^\\{}]+")
_BOF, _EOF, _BOUND_SHEET = 0x809, 0x0A, 0x85


def doc_without_hidden_text(data: bytes) -> bytes:
    """Hidden text is overwritten with zeros, since everything else is found by its position."""
    from olefile import OleFileIO

    container = OleFileIO(result := BytesIO(data), write_mode=True)
    document = bytearray(container.openstream("WordDocument").read())
    version, flags = unpack_from("<H6xH", document, 2)
    if version < 0xC1 or flags & 0x100:  # The converter refuses Word 95, and an encrypted file.
        return data
    table = container.openstream("1Table" if flags & 0x200 else "0Table").read()
    for start, end, formatting in _runs(bytes(document), table):
        if _VANISH.search(formatting):
            document[start:end] = _NOT_A_MARK.sub(b"\0", document[start:end])
    container.write_stream("WordDocument", bytes(document))
    return result.getvalue()


def _runs(document: bytes, table: bytes) -> Iterator[tuple[int, int, bytes]]:
    """PlcBteChpx lists pages. Each of them has the bounds and the formatting of some runs."""
    start, size = unpack_from("<II", document, 0xFA)
    pages = size // 8
    for number in unpack_from(f"<{pages}I", table, start + 4 * (pages + 1)):
        page = document[number * _PAGE : (number + 1) * _PAGE]
        bounds = unpack_from(f"<{page[-1] + 1}I", page)
        for (first, end), word in zip(pairwise(bounds), page[4 * len(bounds) :], strict=False):
            if at := 2 * word:
                yield first, end, page[at + 1 : at + 1 + page[at]]


def rtf_without_hidden_text(data: bytes) -> bytes:
    r"""Text is hidden from `\v` until `\v0`, `\plain` or the end of the group."""
    hidden = [False]

    def shown(token: re.Match[bytes]) -> bytes:
        if token[0] == b"{":
            hidden.append(hidden[-1])
        elif token[0] == b"}":
            hidden[:] = hidden[:-1] or [False]
        elif token[1] in (b"v", b"plain"):
            hidden[-1] = token[1] == b"v" and token[2] != b"0"
        elif hidden[-1] and token[1] in (None, b"u") and token[0] != rb"\*":
            return b"{}"  # It ends the control word before it, as the text did.
        return token[0]

    return _RTF_TOKEN.sub(shown, data) if re.search(rb"\\v[^a-z]", data) else data


def has_hidden_slides(ppt: bytes) -> bool:
    return any(flags[0] & 4 for flags in _SLIDE_INFO.findall(_stream(ppt, "PowerPoint Document")))


def sheet_records(xls: bytes, position: int) -> Iterator[tuple[int, bytes]]:
    """The type and the content of each record of a sheet. The first sheet's position is 0."""
    book = _stream(xls, "Workbook", "Book")
    sheets = [content for kind, content in _records(book, 0) if kind == _BOUND_SHEET]
    return _records(book, *unpack_from("<I", sheets[position]))


def _records(book: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    depth = 0  # A chart has a beginning and an end of its own, among the records of its sheet.
    while at + 4 <= len(book):
        kind, size = unpack_from("<HH", book, at)
        depth += (kind == _BOF) - (kind == _EOF)
        if not depth:
            return
        yield kind, book[at + 4 : at + 4 + size]
        at += 4 + size


def _stream(data: bytes, *names: str) -> bytes:
    from olefile import OleFileIO

    container = OleFileIO(BytesIO(data))
    return container.openstream(next(filter(container.exists, names), names[0])).read()
