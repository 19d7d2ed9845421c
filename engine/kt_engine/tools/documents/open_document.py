"""Rewrites the comments and hidden parts of an `.odt` or `.odp` file.

The converter would give them all, and run a comment into the sentence that it is about.
"""

import re
from io import BytesIO
from xml.etree.ElementTree import Element, fromstring, tostring
from zipfile import ZipFile

from kt_engine.tools.documents.archives import with_members
from kt_engine.tools.documents.styles import with_descendants

_CONTENT, _STYLES = "content.xml", "styles.xml"
_OFFICE, _STYLE, _TEXT, _DRAWING, _PRESENTATION = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "style", "text", "drawing", "presentation")
)
_NEEDS_REWRITING = re.compile(rb':annotation|display="none"|visibility="hidden"')


def rewritten(data: bytes, *, hidden: bool) -> bytes:
    """With `hidden`, comments are put in brackets. Without, they and hidden parts are removed."""
    archive = ZipFile(BytesIO(data))
    content, styles = (  # An encrypted file may have neither.
        archive.read(name) if name in archive.namelist() else b"<none/>"
        for name in (_CONTENT, _STYLES)
    )
    if not (_NEEDS_REWRITING.search(content) or _NEEDS_REWRITING.search(styles)):
        return data
    root = fromstring(content)
    for comment in root.findall(f".//{_OFFICE}annotation"):
        _replace(comment, _in_brackets(comment) if hidden else "")
    if not hidden:
        named = fromstring(styles).findall(f"{_OFFICE}styles/{_STYLE}style")
        hiding = _hidden_styles([*named, *root.iter(f"{_STYLE}style")])
        for element in root.findall(f"{_OFFICE}body//*"):
            style = element.get(f"{_TEXT}style-name") or element.get(f"{_DRAWING}style-name")
            if style in hiding or _is_hidden(element):
                _replace(element, "")
    return with_members(archive, {_CONTENT: tostring(root, "utf-8")})


def _in_brackets(comment: Element) -> str:
    words = " ".join("".join(line.itertext()) for line in comment.iter(f"{_TEXT}p"))
    return f" [Comment by {comment.findtext('{*}creator') or 'someone'}: {words}] "


def _hidden_styles(styles: list[Element]) -> set[str]:
    """The names of the styles that hide what has them, or inherit from one that does."""
    by_name = {style.get(f"{_STYLE}name", ""): style for style in styles}
    hiding = {name for name, style in by_name.items() if any(map(_is_hidden, style))}
    parents = {
        name: style.get(f"{_STYLE}parent-style-name")
        for name, style in by_name.items()
        if style.find(f"*[@{_TEXT}display]") is None
    }
    return with_descendants(hiding, parents)


def _is_hidden(element: Element) -> bool:
    slide = element.get(f"{_PRESENTATION}visibility")
    return element.get(f"{_TEXT}display") == "none" or slide == "hidden"


def _replace(element: Element, text: str) -> None:
    after = element.tail
    element.clear()
    element.tag, element.text, element.tail = f"{_TEXT}span", text, after
