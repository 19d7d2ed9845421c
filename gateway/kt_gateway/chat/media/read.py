"""What a model is shown of a file. This is slow work, for a thread."""

import codecs
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kt_engine.models.messages import Image
from kt_engine.tools.files.media import fit_image, is_pdf, pdf_pages

_LONGEST_TEXT = 30_000
_MOST_PAGES = 100


@dataclass(frozen=True, slots=True)
class Content:
    text: str = ""
    image: Image | None = None


def read_file(path: Path, mime: str) -> Content:
    with path.open("rb") as file:
        start = file.read(4 * _LONGEST_TEXT + 8)
    if is_pdf(start):
        return _excerpt(_pdf_text(path))
    if mime.startswith("image/") and "svg" not in mime:
        return Content(image=fit_image(path))
    if not mime.startswith("video/") and (text := _decode(start)) is not None:
        return _excerpt(text)
    return Content("It is of a kind that you cannot read.")


def _excerpt(text: str) -> Content:
    if not text.strip():
        return Content("It holds no text.")
    lead = "It reads" if len(text) <= _LONGEST_TEXT else "It is long, and begins"
    return Content(f"{lead}:\n{text[:_LONGEST_TEXT]}")


def _decode(data: bytes) -> str | None:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if wide else ("utf-8-sig", "cp1252"):
        try:
            text = codecs.getincrementaldecoder(encoding)().decode(data)  # it may end mid-letter
        except UnicodeDecodeError:
            continue
        return None if "\0" in text else text.replace("\r\n", "\n")
    return None


def _pdf_text(path: Path) -> str:
    pages: list[str] = []
    with path.open("rb") as file:
        for page in islice(pdf_pages(file), _MOST_PAGES):
            pages.append(page)
            if sum(map(len, pages)) > _LONGEST_TEXT:
                break
    return "\n\n".join(pages)
