"""A reply's body as text for a model."""

import codecs
import re
import warnings
from contextlib import suppress

from kt_engine.text import well_formed
from kt_engine.tools.tool import ToolError
from kt_engine.tools.web.transport import Reply

_HTML = ("text/html", "application/xhtml+xml")
_TEXT = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|yaml|toml|javascript|sh)")
_UNTYPED = (None, "application/octet-stream")
_VISIBLE = "//body//text()[not(ancestor::script or ancestor::style or ancestor::template)]"
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DECLARED = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.I)
# Pages that name the first are written in the second, as browsers know. Punycode is no charset,
# and takes quadratic time.
_MEANT = {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "punycode": "utf-8"}


# trafilatura imports urllib3's SOCKS module for its own downloader, which we do not use.
warnings.filterwarnings("ignore", "SOCKS support in urllib3")


def page_text(reply: Reply, url: str) -> str:
    """Slow, the first time above all: call it in a thread."""
    kind = reply.media_type
    if kind is None or kind in _UNTYPED or _TEXT.fullmatch(kind):
        text = well_formed(_decode(reply))
        if kind in _HTML or (kind in _UNTYPED and re.match(r"\s*<(!doctype )?html", text, re.I)):
            return _main_text(text, url)
        if "\0" not in text:
            return text
    raise ToolError(f"{url} is not text ({kind or 'no type given'}), so it cannot be read here.")


def _decode(reply: Reply) -> str:
    body = reply.body
    marked = next((name for mark, name in _MARKS.items() if body.startswith(mark)), None)
    declared = _DECLARED.search(body[:4096])
    for label in filter(None, (marked, reply.charset, declared and declared[1].decode())):
        with suppress(LookupError, ValueError):
            name = codecs.lookup(label).name
            return body.decode(_MEANT.get(name, name), "replace")
    try:
        return codecs.getincrementaldecoder("utf-8")().decode(body, final=not reply.cut)
    except UnicodeDecodeError:
        return body.decode("cp1252", "replace")


def _main_text(html: str, url: str) -> str:
    import trafilatura

    # The parser takes only what looks like a whole document.
    tree = trafilatura.load_html(html if "<html" in html[:4096].lower() else f"<html>{html}</html>")
    if tree is None:
        return ""
    title = " ".join((tree.findtext(".//title") or "").split())
    text = trafilatura.extract(tree, url=url, output_format="markdown", include_links=True)
    text = text or " ".join(" ".join(tree.xpath(_VISIBLE)).split())
    return text if title in text[: len(title) + 10] else f"# {title}\n\n{text}".strip()
