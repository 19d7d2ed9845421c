"""The one reader of files, for attachments, the file tools, `web_fetch` and the index."""

from functools import partial
from pathlib import Path
from typing import BinaryIO

from kt_engine.tools.documents import formats
from kt_engine.tools.documents.detection import kind_of
from kt_engine.tools.documents.records import (
    LARGEST_FILE,
    Document,
    NotADocumentError,
    ReadOptions,
    Section,
    TooLargeError,
    UnreadableError,
)
from kt_engine.tools.documents.workers import in_child
from kt_engine.util.threads import in_thread

__all__ = [
    "Document",
    "NotADocumentError",
    "Section",
    "TooLargeError",
    "UnreadableError",
    "read_document",
    "whole_file",
]


async def read_document(
    source: Path | bytes,
    name: str,
    *,
    page: int = 1,
    max_chars: int | None = None,
    scans: int = 0,
    member: str = "",
    anchors: bool = False,
    url: str | None = None,
    media_type: str | None = None,
    charset: str | None = None,
    cut: bool = False,
) -> Document:
    """Reads plain text in a thread, and all else in a child process that cancelling ends.

    It starts at the page, sheet or slide numbered `page`, and stops before the one that would
    exceed `max_chars`. It never cuts a section, so the first may be longer than that. Up to `scans`
    scanned pages come as images. `member` names a file inside a zip or an email. With `anchors`,
    an HTML heading ends in its `{#id}`. For a download, `url`, `media_type` and `charset` are what
    the server said, and `cut` says that the end is missing.
    """
    options = ReadOptions(
        page=max(page, 1),
        max_chars=max_chars,
        scans=scans,
        member=member,
        anchors=anchors,
        url=url,
        media_type=media_type,
        charset=charset,
        cut=cut,
    )
    data = source if isinstance(source, bytes) else await in_thread(partial(_load, source))
    parse = partial(formats.parse, data, name, options)
    if kind_of(data, name, media_type) == "text":
        return await in_thread(parse)
    return await in_child(parse, Document)


def whole_file(file: BinaryIO) -> bytes:
    file.seek(0)
    data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise TooLargeError(f"it is too large: the limit is {LARGEST_FILE >> 20} MB")
    return data


def _load(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return whole_file(file)
    except OSError as error:
        raise UnreadableError(f"it cannot be opened ({error.strerror})") from error
