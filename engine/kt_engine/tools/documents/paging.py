"""Takes as many of a document's pages, sheets or slides as fit, and says which are left."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from kt_engine.tools.documents.records import (
    DocumentSection,
    ParsedDocument,
    ReadOptions,
    TooLargeError,
    UnreadableError,
)

_MOST_CHARS = 20_000_000
_SECONDS = 30  # This is under the child's limit, so that a slow file still gives its first pages.
_SECONDS_FOR_A_PART = 10


def paged(
    unit: str, count: int, section: Callable[[int], DocumentSection], options: ReadOptions
) -> ParsedDocument:
    """`section` gives the page, sheet or slide with a number, from 1 to `count`."""
    if options.page > max(count, 1):
        raise UnreadableError(f"it ends at {unit} {count}")
    deadline = time.monotonic() + (_SECONDS_FOR_A_PART if options.max_chars else _SECONDS)
    room, scans = options.max_chars or _MOST_CHARS, 0
    sections: list[DocumentSection] = []
    for number in range(options.page, count + 1):
        found = section(number)
        room -= len(found.label) + len(found.text) + 10
        scans += bool(found.scan)
        if sections and (room < 0 or scans > options.scans):
            break
        sections.append(found)
        if time.monotonic() > deadline:
            break
    if sum(len(found.text) for found in sections) > _MOST_CHARS:
        raise TooLargeError(f"it is too large: it has over {_MOST_CHARS:,} characters")
    following = options.page + len(sections)
    if following > count:
        return ParsedDocument("", tuple(sections))
    rest = f"{unit}s {following} to {count}" if following < count else f"{unit} {count}"
    return ParsedDocument("", tuple(sections), f"Left out: {rest} of {count}.", following)


def single(text: str, options: ReadOptions, title: str = "") -> ParsedDocument:
    """A document of a format that has no pages."""
    if options.page > 1:
        raise UnreadableError("it is not divided into pages, so leave `page` out")
    return ParsedDocument(title, (DocumentSection("", text),))


def lacking(document: ParsedDocument, note: str) -> ParsedDocument:
    """Adds a sentence to what a document says was left out."""
    left_out, gaps = f"{note} {document.left_out}", f"{note} {document.gaps}"
    return replace(document, left_out=left_out.strip(), gaps=gaps.strip())


def listed(items: Sequence[object]) -> str:
    more = f" and {len(items) - 10} more" if len(items) > 10 else ""
    return ", ".join(map(str, items[:10])) + more


def how_to_read_on(document: ParsedDocument) -> str:
    """Tells a model which argument of its tool gets the rest of a document."""
    if document.next_page:
        return f"Go on with page={document.next_page}."
    return "Read one by passing its name as `member`." if document.members else ""
