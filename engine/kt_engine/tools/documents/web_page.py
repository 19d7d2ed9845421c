"""A web page's main text, as Markdown."""

from typing import Any

from kt_engine.tools.documents.paging import single
from kt_engine.tools.documents.records import NotADocumentError, ParsedDocument, ReadOptions
from kt_engine.tools.documents.text import decoded
from kt_engine.util.decoding import NO_TEXT

_VISIBLE = "//body//text()[not(ancestor::script or ancestor::style or ancestor::template)]"
# A heading's anchor is on the heading, inside it, or on the section that it opens.
_ANCHORS = (
    "@id",
    ".//*/@id | .//a/@name",
    "self::*[not(preceding-sibling::*[not(self::span)])]"
    "/parent::*[self::section or contains(@class, 'section')]/@id",
)
_IN_MAIN = "ancestor::main or ancestor::article or ancestor::*[@role='main']"
# The extractor drops each of the following as clutter, though they belong to the text.
_PHRASES = (
    "//time | //button[ancestor::h1 or ancestor::h2 or ancestor::h3 or ancestor::h4"
    " or ancestor::h5 or ancestor::h6 or ancestor::dt or ancestor::summary]"
)
_BOXES = f"//aside[ancestor::article or (../p and ({_IN_MAIN}))] | //figure[.//pre]"
_IS_CLUTTER = (
    "@hidden or @aria-hidden='true' or contains(translate(@style, ' ', ''), 'display:none')"
    " or contains(@class, 'related') or contains(@class, 'newsletter')"
)
# These have ids that are made from their words, such as "cookies" or "navigation".
_NAMED = f"//*[@id][self::section or self::dt or contains(@class, 'section')][{_IN_MAIN}]"


def read(data: bytes, options: ReadOptions) -> ParsedDocument:
    import trafilatura

    html = decoded(data, options, is_markup=True)
    if html is None:
        raise NotADocumentError(f"it is not text: {NO_TEXT}")
    # The parser takes only what looks like a whole document.
    tree = trafilatura.load_html(html if "<html" in html[:4096].lower() else f"<html>{html}</html>")
    if tree is None:
        return single("", options)
    title = " ".join((tree.findtext(".//title") or "").split())
    for heading in list(tree.iter("h1", "h2", "h3", "h4", "h5", "h6")):
        _simplify(heading, options.anchors)
    _protect_text(tree)
    text = trafilatura.extract(tree, url=options.url, output_format="markdown", include_links=True)
    text = text or " ".join(" ".join(tree.xpath(_VISIBLE)).split())
    if title not in text[: len(title) + 10]:
        text = f"# {title}\n\n{text}".strip()
    return single(text, options, title)


def _protect_text(tree: Any) -> None:
    for phrase in tree.xpath(_PHRASES):
        phrase.drop_tag()
    for box in tree.xpath(f"({_BOXES})[not({_IS_CLUTTER})]"):
        box.tag = "div"
        box.attrib.clear()
    for part in tree.xpath(_NAMED):
        del part.attrib["id"]


def _simplify(heading: Any, with_anchor: bool) -> None:
    """Removes a heading's link to itself, for which the extractor might drop the heading."""
    anchors = [anchor for path in _ANCHORS for anchor in heading.xpath(path)]
    for link in heading.xpath(".//a[starts-with(@href, '#')]"):
        if any(character.isalnum() for character in link.text_content()):
            link.drop_tag()
        else:
            link.drop_tree()
    if with_anchor and anchors:
        words = " ".join(heading.text_content().split())
        heading.clear(keep_tail=True)
        heading.text = f"{words} {{#{anchors[0]}}}"
