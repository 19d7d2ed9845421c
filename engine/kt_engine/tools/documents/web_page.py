"""A web page's main text, as Markdown."""

from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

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
_TABS = f"//*[@role='tabpanel'][{_IN_MAIN}]"
# A page with no layout has its heading and its text right in the body.
_PLAIN_BODY = "//body[h1 or h2][p][not(.//main or .//article or .//*[@role='main'])]"
# A list or a paragraph that is all links is text if it has no styling and stands under a heading.
_LINKS = (
    f"(//ul | //ol | //p)[not(@*)][{_IN_MAIN}]"
    "[not(.//text()[normalize-space()][not(ancestor::a)])]"
    "[preceding-sibling::h1 or preceding-sibling::h2 or preceding-sibling::h3]"
    "//a[@href][not(starts-with(@href, '#'))]"
)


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
    _protect_text(tree, options.url or "")
    text = trafilatura.extract(tree, url=options.url, output_format="markdown", include_links=True)
    text = text or " ".join(" ".join(tree.xpath(_VISIBLE)).split())
    if title not in text[: len(title) + 10]:
        text = f"# {title}\n\n{text}".strip()
    return single(text, options, title)


def _protect_text(tree: Any, url: str) -> None:
    for body in tree.xpath(_PLAIN_BODY):
        main = body.makeelement("main")
        main.text, body.text = body.text, None
        main.extend(list(body))
        body.append(main)
    for tab in tree.xpath(_TABS):
        tab.attrib.clear()
    for link in tree.xpath(_LINKS):
        _spell_out(link, url)
    for phrase in tree.xpath(_PHRASES):
        phrase.drop_tag()
    for box in tree.xpath(f"({_BOXES})[not({_IS_CLUTTER})]"):
        box.tag = "div"
        box.attrib.clear()
    for part in tree.xpath(_NAMED):
        del part.attrib["id"]


def _spell_out(link: Any, url: str) -> None:
    """Turns a link into text. Its address becomes code, which the extractor does not escape."""
    if link.text_content().strip():
        address = link.makeelement("code")
        address.text, address.tail = link.get("href"), ")" + (link.tail or "")
        with suppress(ValueError):  # It may be malformed.
            address.text = urljoin(url, address.text)
        link.tail = " ("
        link.addnext(address)
        link.drop_tag()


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
