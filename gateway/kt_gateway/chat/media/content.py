"""What the model is shown of an attachment, and what it is told about the rest."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path

from kt_engine.models.messages import Image
from kt_engine.tools.documents.detection import kind_of, suffix_of
from kt_engine.tools.documents.paging import how_to_read_on
from kt_engine.tools.documents.pictures import MOST_SCANS
from kt_engine.tools.documents.reader import read_document, save_scans
from kt_engine.tools.documents.records import (
    NotADocumentError,
    ParsedDocument,
    ReadOptions,
    TooLargeError,
    UnreadableError,
)
from kt_engine.tools.files.media import UnusableError, fit_image

_LONGEST_TEXT = 30_000
_SAMPLE = 4 * _LONGEST_TEXT + 16  # These bytes hold more characters than that.
_MAIN_TEXT = "It is the page's main text. For its HTML, use `read` with raw=true."
_TABLES = (".csv", ".tsv", ".xlsx", ".xlsm", ".xls", ".ods")


@dataclass(frozen=True, slots=True)
class Content:
    text: str = ""
    images: tuple[Image, ...] = ()


async def read_file(path: Path, mime: str) -> Content:
    """Raises `UnusableError` for a file that is damaged or encrypted."""
    with path.open("rb") as file:
        start = file.read(_SAMPLE)
    kind = kind_of(start, path.name)
    is_plain = kind == "text"
    if is_plain and mime.startswith("image/") and "svg" not in mime:
        return Content(images=(await asyncio.to_thread(fit_image, path),))
    if mime.startswith("video/"):
        return Content("It is of a kind that you cannot read.")
    try:
        options = ReadOptions(
            max_chars=_LONGEST_TEXT, scans=MOST_SCANS, cut=is_plain and len(start) == _SAMPLE
        )
        document = await read_document(start if is_plain else path, path.name, options)
        if kind == "html" and not document.text.strip():  # It is all script, say.
            document = await read_document(path, path.name, ReadOptions(media_type="text/plain"))
        elif kind == "html":
            document = replace(document, left_out=_MAIN_TEXT)
        scans = await asyncio.to_thread(save_scans, document, path.parent)
    except NotADocumentError:
        return Content(
            "It is of a kind that you cannot read. If it should be text, it is damaged or its"
            " encoding could not be recognised, so ask for a copy in UTF-8."
        )
    except TooLargeError as error:
        return Content(f"None of it could be read: {error}.")
    except (UnreadableError, OSError) as error:
        raise UnusableError(str(error)) from error
    return Content(_excerpt(document, path.name), scans)


def _excerpt(document: ParsedDocument, name: str) -> str:
    text, notes = document.text, [document.left_out[:1000]]
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT]
        line = text.count("\n") + 1
        notes.append(f"The text is cut in line {line}, and `read` goes on with offset={line}.")
    elif step := how_to_read_on(document):
        notes.append(f"The rest is for the `read` tool. {step}")
    if not any(notes):
        return f"It reads:\n{text}" if text.strip() else "It holds no text."
    if suffix_of(name) in _TABLES:
        notes.append("For sums and counts over all its rows, use `query_table`.")
    return f"This is not all of it. {' '.join(filter(None, notes))} It begins:\n{text}"
