"""The one reader of files, for attachments, the file tools, `web_fetch` and the index."""

import base64
import secrets
from functools import partial
from pathlib import Path
from typing import BinaryIO

from kt_engine.models.messages import Image
from kt_engine.tools.documents import formats
from kt_engine.tools.documents.detection import kind_of
from kt_engine.tools.documents.records import (
    LARGEST_FILE,
    ParsedDocument,
    ReadOptions,
    TooLargeError,
    UnreadableError,
)
from kt_engine.tools.documents.workers import in_child
from kt_engine.util.threads import in_thread


async def read_document(
    source: Path | bytes, name: str, options: ReadOptions | None = None
) -> ParsedDocument:
    """Reads plain text in a thread, and all else in a child process that cancelling ends."""
    options = options or ReadOptions()
    data = source if isinstance(source, bytes) else await in_thread(partial(_load, source))
    parse = partial(formats.parse, data, name, options)
    if kind_of(data, name, options.media_type) == "text":
        return await in_thread(parse)
    return await in_child(parse, ParsedDocument)


def save_scans(document: ParsedDocument, folder: Path) -> tuple[Image, ...]:
    """Writes each of a document's images to a JPEG file of its own."""
    images = []
    for scan in (section.scan for section in document.sections if section.scan):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{secrets.token_hex(12)}.jpg"
        path.write_bytes(base64.b64decode(scan))
        images.append(Image(str(path), "image/jpeg"))
    return tuple(images)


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
