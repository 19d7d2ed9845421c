"""A PDF's pages: their text in its layout, so that tables keep their columns, or their image."""

import re
from contextlib import suppress
from dataclasses import replace
from io import BytesIO
from textwrap import dedent
from typing import TYPE_CHECKING, Any

from kt_engine.tools.documents.paging import lacking, listed, paged
from kt_engine.tools.documents.pictures import LONGEST_SIDE, encoded
from kt_engine.tools.documents.records import (
    ENCRYPTED,
    DocumentSection,
    ParsedDocument,
    ReadOptions,
    UnreadableError,
)

if TYPE_CHECKING:
    from pypdf import PageObject

_COMMENTS = ("/Text", "/Highlight", "/Underline", "/Squiggly", "/StrikeOut", "/Caret")
_LONGEST_STAMP = 200  # A scanner may add this many characters of its own to a page.
_LONGEST_LAYOUT = 50_000
_MOST_OBJECTS = 20_000  # A page with more is a drawing, too slow to lay out or to render.


def read(data: bytes, options: ReadOptions) -> ParsedDocument:
    import pypdfium2  # type: ignore[import-untyped]
    from pypdf import PdfReader

    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise UnreadableError(ENCRYPTED) from error
        raise UnreadableError("it is a damaged PDF") from error
    pdf.init_forms()
    pages: list[PageObject] = []
    with suppress(Exception):  # PDFium repairs more than pypdf does, and its plain text will do.
        pages = list(PdfReader(BytesIO(data)).pages)
    scanned: list[int] = []
    illustrated: list[int] = []

    def section(number: int) -> DocumentSection:
        label, page = f"page {number}", pdf[number - 1]
        text = page.get_textpage().get_text_range().replace("\r\n", "\n").strip()
        objects = pypdfium2.raw.FPDFPage_CountObjects(page)
        if objects > _MOST_OBJECTS:
            illustrated.append(number)
            return DocumentSection(label, text)
        is_picture = _is_mostly_images(page)
        if (objects and not text) or (is_picture and len(text) < _LONGEST_STAMP):
            scanned.append(number)
            if options.scans:
                return DocumentSection(
                    label, f"{text}\n(scanned: see its image)".strip(), _image(page)
                )
            return DocumentSection(label, text)
        if len(pages) == len(pdf) and len(text) < _LONGEST_LAYOUT:
            text = _laid_out(pages[number - 1], text)
        if is_picture:
            illustrated.append(number)
        return DocumentSection(label, text)

    with pdf:
        with_comments = options.hidden and len(pages) == len(pdf)
        document = paged(
            "page",
            len(pdf),
            lambda n: _commented(section(n), pages[n - 1]) if with_comments else section(n),
            options,
        )
        title = pdf.get_metadata_value("Title").strip()
    if title.lower() not in ("untitled", "(anonymous)"):
        document = replace(document, title=title)
    unseen = {
        "large pictures or drawings": illustrated,
        "scans with no text": [] if options.scans else scanned,
    }
    for what, numbers in unseen.items():
        if numbers := [n for n in numbers if n < options.page + len(document.sections)]:
            document = lacking(document, f"Left out: {what}, on page {listed(numbers)}.")
    return document


def _laid_out(page: "PageObject", plain: str) -> str:
    """The page's text in its layout, unless that loses words, as it does rotated ones."""
    try:
        text = page.extract_text(extraction_mode="layout")
        filled = _filled_in(page)
    except Exception:  # A page that PDFium has read can make pypdf raise anything.
        return plain
    if sum(map(str.isalnum, text)) < sum(map(str.isalnum, plain)):
        text = plain
    lines = "\n".join(line.rstrip() for line in dedent(text).splitlines())
    return "\n".join([re.sub(r"\n{3,}", "\n\n", lines).strip("\n"), *filled])


def _filled_in(page: "PageObject") -> list[str]:
    """A form's answers, and any text that was typed onto the page."""
    lines = []
    for reference in page.annotations or ():
        annotation = reference.get_object()
        # The buttons of a radio group inherit one name and one answer from their parent.
        name, value = annotation.get_inherited("/T"), annotation.get_inherited("/V")
        if annotation.get("/Subtype") == "/FreeText" and "/Contents" in annotation:
            lines.append(str(annotation["/Contents"]))
        elif name and value is not None and ("/T" in annotation or f"{name}: {value}" not in lines):
            lines.append(f"{name}: {value}")
    return lines


def _commented(section: DocumentSection, page: "PageObject") -> DocumentSection:
    """Adds the sticky notes, and the remarks on text that is marked."""
    lines = [section.text]
    with suppress(Exception):  # A page that PDFium has read can make pypdf raise anything.
        for reference in page.annotations or ():
            note = reference.get_object()
            if note.get("/Subtype") in _COMMENTS and "/Contents" in note and note["/Contents"]:
                author = f" by {note['/T']}" if "/T" in note else ""
                lines.append(f"[Comment{author}: {' '.join(str(note['/Contents']).split())}]")
    return replace(section, text="\n".join(lines))


def _is_mostly_images(page: Any) -> bool:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE  # type: ignore[import-untyped]

    bounds = (image.get_bounds() for image in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(area > page.get_width() * page.get_height() / 3)


def _image(page: Any) -> str:
    return encoded(page.render(scale=LONGEST_SIDE / max(page.get_size())).to_pil())
