"""What a model is shown of a file. This is slow work, for a thread."""

from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from kt_engine.models.messages import Image
from kt_engine.tools.files.media import fit_image, is_pdf, pdf_pages
from kt_engine.util.decoding import decode

_LONGEST_TEXT = 30_000
_SAMPLE = 4 * _LONGEST_TEXT + 16  # Bytes enough for more characters than that.
_MOST_PAGES = 100


@dataclass(frozen=True, slots=True)
class Content:
    text: str = ""
    image: Image | None = None


def read_file(path: Path, mime: str) -> Content:
    with path.open("rb") as file:
        start = file.read(_SAMPLE)
    if is_pdf(start):
        return _excerpt(_pdf_text(path))
    if mime.startswith("image/") and "svg" not in mime:
        return Content(image=fit_image(path))
    if mime.startswith("video/"):
        return Content("It is of a kind that you cannot read.")
    if decoded := decode(start, cut=len(start) == _SAMPLE):
        return _excerpt(decoded.text.replace("\r\n", "\n"))
    return Content(
        "It is of a kind that you cannot read. If it should be text, it is damaged or its encoding"
        " could not be recognised, so ask for a copy in UTF-8."
    )


def _excerpt(text: str) -> Content:
    if not text.strip():
        return Content("It holds no text.")
    lead = "It reads" if len(text) <= _LONGEST_TEXT else "It is long, and begins"
    return Content(f"{lead}:\n{text[:_LONGEST_TEXT]}")


def _pdf_text(path: Path) -> str:
    pages: list[str] = []
    with path.open("rb") as file:
        for page in islice(pdf_pages(file), _MOST_PAGES):
            pages.append(page)
            if sum(map(len, pages)) > _LONGEST_TEXT:
                break
    return "\n\n".join(pages)
