"""A PDF's pages: their text in its layout, so that tables keep their columns, or their image."""

import base64
import re
from dataclasses import replace
from io import BytesIO
from textwrap import dedent
from typing import TYPE_CHECKING, Any

from kt_engine.tools.documents.paging import lacking, paged
from kt_engine.tools.documents.records import Document, ReadOptions, Section, UnreadableError

if TYPE_CHECKING:
    from pypdf import PageObject

_LONGEST_SIDE = 1750  # This many pixels are 150 to the inch on A4.
_LONGEST_STAMP = 200  # A scanner may add this many characters of its own to a page.
_MOST_OBJECTS = 20_000  # A page with more is a drawing, on which pypdf would spend many seconds.


def read(data: bytes, options: ReadOptions) -> Document:
    import pypdfium2
    from pypdf import PdfReader

    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY):
            raise UnreadableError("it is encrypted, and needs a password") from error
        raise UnreadableError("it is a damaged PDF") from error
    pdf.init_forms()
    scanned: list[int] = []

    def section(number: int) -> Section:
        label, page = f"page {number}", pdf[number - 1]
        text = page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip()
        objects = pypdfium2.raw.FPDFPage_CountObjects(page)
        if objects and (not text or (len(text) < _LONGEST_STAMP and _is_mostly_images(page))):
            scanned.append(number)
            if options.scans:
                return Section(label, f"{text}\n(scanned: see its image)".strip(), _image(page))
            return Section(label, text)
        if reader and objects < _MOST_OBJECTS:
            text = _laid_out(reader.pages[number - 1], text)
        return Section(label, text)

    with pdf:
        try:
            reader = PdfReader(BytesIO(data))
            reader = reader if len(reader.pages) == len(pdf) else None
        except Exception:  # PDFium repairs more than pypdf does, and its plain text will do.
            reader = None
        document = paged("page", len(pdf), section, options)
        document = replace(document, title=pdf.get_metadata_value("Title").strip())
    unseen = [str(n) for n in scanned if n < (document.next_page or n + 1) and not options.scans]
    if unseen:
        pages = ", ".join(unseen[:20]) + (f" and {len(unseen) - 20} more" if unseen[20:] else "")
        return lacking(document, f"Left out: scanned pages, which have no text ({pages}).")
    return document


def _laid_out(page: "PageObject", plain: str) -> str:
    """The page's text in its layout, unless that loses words, as it does rotated ones."""
    try:
        text = page.extract_text(extraction_mode="layout")
        fields = [annotation.get_object() for annotation in page.annotations or ()]
        filled = [f"{field['/T']}: {field['/V']}" for field in fields if {"/T", "/V"} <= set(field)]
    except Exception:  # A page that PDFium has read can make pypdf raise anything.
        return plain
    if sum(map(str.isalnum, text)) < sum(map(str.isalnum, plain)):
        text = plain
    lines = "\n".join(line.rstrip() for line in dedent(text).splitlines())
    return "\n".join([re.sub(r"\n{3,}", "\n\n", lines).strip("\n"), *filled])


def _is_mostly_images(page: Any) -> bool:
    from pypdfium2.raw import FPDF_PAGEOBJ_IMAGE

    bounds = (image.get_bounds() for image in page.get_objects([FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(area > page.get_width() * page.get_height() / 3)


def _image(page: Any) -> str:
    image = page.render(scale=_LONGEST_SIDE / max(page.get_size())).to_pil()
    image.convert("RGB").save(jpeg := BytesIO(), "JPEG", quality=80)
    return base64.b64encode(jpeg.getvalue()).decode()
