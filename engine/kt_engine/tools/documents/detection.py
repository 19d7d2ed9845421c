"""Tells a file's kind from its first bytes and its name, without parsing it."""

import re
from pathlib import PurePosixPath
from typing import Literal

Kind = Literal["text", "pdf", "office", "html", "email", "heic"]
"""An "office" file is RTF, or a zip or OLE container. Only a parser can tell what that holds."""

SAMPLE = 1024
"""How many bytes `kind_of` looks at."""

ZIP = (b"PK\x03\x04", b"PK\x05\x06")
OLE = b"\xd0\xcf\x11\xe0"
_HTML_TYPES = ("text/html", "application/xhtml+xml")
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype )?html", re.I)


def kind_of(data: bytes, name: str, media_type: str | None = None) -> Kind:
    start, suffix = data[:SAMPLE], suffix_of(name)
    if start.startswith(b"%PDF-") or (suffix == ".pdf" and b"%PDF-" in start):
        return "pdf"
    if start.startswith((*ZIP, OLE, b"{\\rtf")):
        return "office"
    if re.match(rb"(?s)....ftyp(hei[cxms]|hev[cx]|m[is]f1(?!.{0,24}avi[fs]))", start):
        return "heic"
    if media_type not in (None, "application/octet-stream"):
        if media_type in _HTML_TYPES:
            return "html"
        return "email" if media_type == "message/rfc822" else "text"
    if suffix in (".html", ".htm", ".xhtml"):
        return "html"
    # Many programs export a web page under the name of a Word or Excel file.
    if suffix in ("", ".doc", ".xls", ".php", ".aspx") and _PAGE.match(start):
        return "html"
    return "email" if suffix == ".eml" else "text"


def suffix_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()
