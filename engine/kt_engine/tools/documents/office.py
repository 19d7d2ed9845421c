"""Word, PowerPoint, OpenDocument, RTF and EPUB files as Markdown."""

import re
from io import BytesIO
from zipfile import ZipFile

from kt_engine.tools.documents import archives, workbooks
from kt_engine.tools.documents.detection import OLE, ZIP, suffix_of
from kt_engine.tools.documents.paging import lacking, single
from kt_engine.tools.documents.records import (
    Document,
    NotADocumentError,
    ReadOptions,
    UnreadableError,
)

_WORD = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"


def format_of(data: bytes, name: str) -> str | None:
    """The format as an extension, or None for a plain zip. It refuses what cannot be opened."""
    import anydoc

    if data.startswith(OLE) and "EncryptedPackage".encode("utf-16-le") in data:
        raise UnreadableError("it is encrypted, and needs a password")
    found = anydoc.format_from_bytes(data) or anydoc.format_from_extension(suffix_of(name))
    if found and data.startswith(ZIP):
        archives.check_unpacked_size(data)
    if not found and not data.startswith(ZIP):
        raise NotADocumentError("it is damaged, or of a kind that cannot be read")
    return found


def read(data: bytes, name: str, options: ReadOptions) -> Document:
    import anydoc

    found = format_of(data, name)
    if found is None:
        return archives.read(data, options)
    if found in ("xlsx", "ods"):
        return workbooks.read(data, options)
    try:
        text = anydoc.to_markdown_bytes(data, anydoc.format_from_extension(found)).strip()
    except anydoc.EncryptedError as error:
        raise UnreadableError("it is encrypted, and needs a password") from error
    except anydoc.ResourceLimitError as error:
        raise UnreadableError(f"it is too large ({error})") from error
    if found == "docx":
        text += _word_extras(ZipFile(BytesIO(data)))
    document = single(text, options)
    return lacking(document, _lacks(data))


def _word_extras(archive: ZipFile) -> str:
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
    if "word/comments.xml" not in names:
        return text
    marked: dict[str | None, str] = {}
    open_ids: set[str | None] = set()
    for element in fromstring(archive.read("word/document.xml")).iter():
        if element.tag in (f"{_WORD}commentRangeStart", f"{_WORD}commentRangeEnd"):
            open_ids ^= {element.get(f"{_WORD}id")}
        elif element.tag == f"{_WORD}t":
            marked |= {key: marked.get(key, "") + (element.text or "") for key in open_ids}
    comments = [
        f"- {comment.get(f'{_WORD}author', 'Someone')}, on"
        f' "{marked.get(comment.get(f"{_WORD}id"), "")[:200]}": {words(comment)}'
        for comment in fromstring(archive.read("word/comments.xml"))
    ]
    return text + ("\n\n## Comments\n\n" + "\n".join(comments) if comments else "")


def _lacks(data: bytes) -> str:
    if not data.startswith(ZIP):
        return "Left out: any comments and pictures."
    names = ZipFile(BytesIO(data)).namelist()
    pictures = sum(
        bool(re.search(r"\.(png|jpe?g|gif|emf|wmf|tiff?|svg)$", name, re.I))
        for name in names
        if "thumbnail" not in name.lower()
    )
    parts = [f"its pictures ({pictures})"] if pictures else []
    if any(name.startswith("ppt/comments/") for name in names):
        parts.append("its comments")
    return f"Left out: {' and '.join(parts)}." if parts else ""
