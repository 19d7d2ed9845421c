"""A reply's body as text for a model."""

import codecs
import logging
import re
import subprocess
import sys
from contextlib import suppress

from kt_engine.tools.tool import ToolError
from kt_engine.tools.web import article
from kt_engine.tools.web.transport import HttpReply
from kt_engine.util.decoding import NO_TEXT, decode
from kt_engine.util.text import well_formed

log = logging.getLogger(__name__)

_HTML = ("text/html", "application/xhtml+xml")
_TEXT = re.compile(r"text/.*|.*[/+-](json|ndjson|xml|yaml|toml|javascript|sh)")
_UNTYPED = (None, "application/octet-stream")
_MOST_TAGS_FOR_A_THREAD = 20_000  # lxml keeps Python's lock while it copies or frees a whole tree
_PATIENCE = 60  # seconds
_DECLARED = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.I)
# Pages that name the first are written in the second, as browsers know. Punycode is no charset,
# and takes quadratic time.
_MEANT = {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "punycode": "utf-8"}


def page_text(reply: HttpReply, url: str) -> str:
    """Slow, the first time above all: call it in a thread."""
    kind = reply.media_type
    if not (kind is None or kind in _UNTYPED or _TEXT.fullmatch(kind)):
        raise ToolError(f"{url} is not text ({kind}), so it cannot be read here.")
    text = _text(reply)
    if text is None or ("\0" in text and kind not in _HTML):
        raise ToolError(f"{url} is not text: {NO_TEXT}. Look for another source.")
    if kind in _HTML or (kind in _UNTYPED and re.match(r"\s*<(!doctype )?html", text, re.I)):
        return _main_text(text, url)
    return text


def _text(reply: HttpReply) -> str | None:
    """A declared charset is no guess, so only a byte order mark overrules it."""
    decoded = decode(reply.body, cut=reply.cut)
    if decoded and decoded.mark:
        return decoded.text
    declared = _DECLARED.search(reply.body[:4096])
    for label in filter(None, (reply.charset, declared and declared[1].decode())):
        with suppress(LookupError, ValueError):
            name = codecs.lookup(label).name
            return well_formed(reply.body.decode(_MEANT.get(name, name), "replace"))
    return decoded.text if decoded else None


def _main_text(html: str, url: str) -> str:
    if html.count("<") <= _MOST_TAGS_FOR_A_THREAD:
        return article.main_text(html, url)
    command, given = [sys.executable, "-P", article.__file__], f"{url}\n{html}".encode()
    try:
        done = subprocess.run(
            command, input=given, capture_output=True, timeout=_PATIENCE, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        said = getattr(error, "stderr", None) or b""
        log.warning(
            "Could not read a large page: %s %s", error, said[-500:].decode(errors="replace")
        )
        raise ToolError(f"{url} is too large a page to be read.") from error
    return done.stdout.decode()
