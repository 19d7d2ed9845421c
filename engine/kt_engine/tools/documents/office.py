"""Word, PowerPoint, OpenDocument, RTF and EPUB files as Markdown."""

import re
from io import BytesIO
from zipfile import ZipFile

from kt_engine.tools.documents import archives, old_office, open_document, word_runs, workbooks
from kt_engine.tools.documents.detection import OLE, ZIP, suffix_of
from kt_engine.tools.documents.paging import lacking, paged, single
from kt_engine.tools.documents.records import (
    ENCRYPTED,
    DocumentSection,
    NotADocumentError,
    ParsedDocument,
    ReadOptions,
    TooLargeError,
    UnreadableError,
)

_SLIDE = re.compile(rb"(?s)<p:sldId\s[^>]*?(/>|>.*?</p:sldId>)")
_HIDDEN_SLIDE = re.compile(rb'<p:sld\s[^>]*\bshow="(0|false)"')
_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def format_of(data: bytes, name: str) -> str | None:
    """The format as an extension, or None for a plain zip. It refuses what cannot be opened."""
    import anydoc

    if data.startswith(OLE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise UnreadableError(ENCRYPTED)
    found = anydoc.format_from_bytes(data) or anydoc.format_from_extension(suffix_of(name))
    if found and data.startswith(ZIP):
        archives.check_unpacked_size(data)
    if not found and not data.startswith(ZIP):
        raise NotADocumentError("it is damaged, or of a kind that cannot be read")
    return found


def read(data: bytes, name: str, options: ReadOptions) -> ParsedDocument:
    found = format_of(data, name)
    if found is None:
        return archives.read(data, options)
    if found in ("xlsx", "ods"):
        return workbooks.read(data, options)
    if found == "pptx":
        return lacking(_slides(data, options), _lacks(data))
    data = _prepared(data, found, options.hidden)
    text = _markdown(data, found)
    if found == "docx":
        text += _word_extras(ZipFile(BytesIO(data)), options.hidden)
    return lacking(single(text, options), _lacks(data))


def _prepared(data: bytes, extension: str, hidden: bool) -> bytes:
    """The converter gives hidden text like any other, so it must be taken out beforehand."""
    match extension:
        case "docx":
            return word_runs.spelled_out(data, hidden=hidden)
        case "odt" | "odp":
            return open_document.rewritten(data, hidden=hidden)
        case "doc" if not hidden:
            return old_office.doc_without_hidden_text(data)
        case "rtf" if not hidden:
            return old_office.rtf_without_hidden_text(data)
        case "ppt" if not hidden and old_office.has_hidden_slides(data):
            raise UnreadableError("its hidden slides cannot be left out until it is saved as .pptx")
    return data


def _markdown(data: bytes, extension: str) -> str:
    import anydoc

    try:
        return anydoc.to_markdown_bytes(data, anydoc.format_from_extension(extension)).strip()
    except anydoc.EncryptedError as error:
        raise UnreadableError(ENCRYPTED) from error
    except anydoc.ResourceLimitError as error:
        raise TooLargeError(f"it is too large ({error})") from error


def _slides(data: bytes, options: ReadOptions) -> ParsedDocument:
    """The converter does not mark where a slide ends, so it is given a deck of one at a time."""
    archive, index = ZipFile(BytesIO(data)), "ppt/presentation.xml"
    deck = archive.read(index)
    slides = list(_SLIDE.finditer(deck))
    hidden = [] if options.hidden else _hidden_slides(archive)
    with ZipFile(shared := BytesIO(), "w") as copy:
        for name in archive.namelist():
            if name != index:
                copy.writestr(name, archive.read(name) if name.endswith((".xml", ".rels")) else "")

    def section(number: int) -> DocumentSection:
        if any(key in slides[number - 1][0] for key in hidden):
            return DocumentSection(f"slide {number}", "")
        listing = deck[: slides[0].start()] + slides[number - 1][0] + deck[slides[-1].end() :]
        with ZipFile(one := BytesIO(shared.getvalue()), "a") as copy:
            copy.writestr(index, listing)
        return DocumentSection(f"slide {number}", _markdown(one.getvalue(), "pptx"))

    return (
        paged("slide", len(slides), section, options)
        if slides
        else single(_markdown(data, "pptx"), options)
    )


def _hidden_slides(archive: ZipFile) -> list[bytes]:
    """The attributes by which the deck's list of slides refers to them."""
    return [
        f':id="{key}"'.encode()
        for key, name in archives.linked_parts(archive, "ppt/presentation.xml").items()
        if _HIDDEN_SLIDE.search(archive.read(name))
    ]


def _word_extras(archive: ZipFile, with_comments: bool) -> str:
    """The comments, page headers and page footers, which the converter leaves out."""
    from xml.etree.ElementTree import Element, fromstring

    def words(element: Element) -> str:
        paragraphs = element.iter(f"{_WORD}p")
        return " ".join("".join(t.text or "" for t in p.iter(f"{_WORD}t")) for p in paragraphs)

    names, text = archive.namelist(), ""
    margins = [name for name in names if re.fullmatch(r"word/(header|footer)\d*\.xml", name)]
    lines = dict.fromkeys(words(fromstring(archive.read(name))).strip() for name in margins)
    if any(lines):
        text += "\n\n## Page headers and footers\n\n" + "\n".join(filter(None, lines))
    if not with_comments or "word/comments.xml" not in names:
        return text
    places: dict[str | None, str] = {}
    before = ""
    for element in fromstring(archive.read("word/document.xml")).iter():
        if element.tag in (f"{_WORD}t", f"{_WORD}p"):
            before = (before + (element.text or " "))[-60:]
        elif element.tag == f"{_WORD}commentReference":
            places[element.get(f"{_WORD}id")] = f', at "…{before.strip()}"'
    comments = [
        f"- {comment.get(f'{_WORD}author', 'Someone')}"
        f"{places.get(comment.get(f'{_WORD}id'), '')}: {words(comment)}"
        for comment in fromstring(archive.read("word/comments.xml"))
    ]
    return text + ("\n\n## Comments\n\n" + "\n".join(comments) if comments else "")


def _lacks(data: bytes) -> str:
    if not data.startswith(ZIP):
        return "Left out: any comments and pictures."
    names = ZipFile(BytesIO(data)).namelist()
    pictures = any(
        re.search(r"\.(png|jpe?g|gif|emf|wmf|tiff?|svg)$", name, re.I)
        for name in names
        if "thumbnail" not in name.lower()
    )
    parts = ["its pictures"] if pictures else []
    if any(name.startswith("ppt/comments/") for name in names):
        parts.append("its comments")
    return f"Left out: {' and '.join(parts)}." if parts else ""
