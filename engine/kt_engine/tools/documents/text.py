"""A file's bytes as text, by the encoding that is declared or else by the likeliest."""

import codecs
import re
from contextlib import suppress

from kt_engine.tools.documents.detection import suffix_of
from kt_engine.tools.documents.records import NotADocumentError, ReadOptions, UnreadableError
from kt_engine.util.decoding import NO_TEXT, decode
from kt_engine.util.text import well_formed

_DECLARED = re.compile(rb"""<(?:meta[^>]+charset|\?xml[^>]+encoding)\s*=\s*["']?([\w-]+)""", re.I)
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
# Pages that name the first are written in the second, as browsers know. Punycode is no charset,
# and takes quadratic time.
_MEANT = {"iso8859-1": "cp1252", "ascii": "cp1252", "gb2312": "gb18030", "punycode": "utf-8"}
_NEVER_TEXT = (".pdf", ".docx", ".xlsx", ".pptx", ".epub", ".zip")
_CODE_OR_COMMENT = re.compile(
    r"^[ \t>]*(?:[-*+] |\d+\. )?(?P<fence>`{3,}(?=[^`\n]*$)|~{3,})"
    r"(?s:.*?)(?:^[ \t>]*(?P=fence)|\Z)"
    r"|(?P<ticks>`++)(?:.*?(?<!`)(?P=ticks)(?!`))?"
    # Within a line, a `<!--` that is not closed before the next one is text.
    r"|(?P<opening>^[ \t]*)?<!--(?s:.*?)(?:(?P<closed>-->)|\Z|(?(opening)(?!)|(?=<!--)))",
    re.M,
)


def plain_text(data: bytes, name: str, options: ReadOptions) -> str:
    text = decoded(data, options, is_markup=data.lstrip().startswith(b"<"))
    if text is not None and "\0" not in text:
        text = text.replace("\r\n", "\n")
        is_markdown = suffix_of(name) in (".md", ".mdx", ".markdown")
        if not options.hidden and (is_markdown or options.media_type == "text/markdown"):
            return _CODE_OR_COMMENT.sub(lambda found: "" if found["closed"] else found[0], text)
        return text
    if (suffix := suffix_of(name)) in _NEVER_TEXT:
        raise UnreadableError(f"it is damaged: it does not begin as a {suffix} file does")
    raise NotADocumentError(f"it is not text or a document: {NO_TEXT}")


def decoded(data: bytes, options: ReadOptions, *, is_markup: bool) -> str | None:
    """A declared charset is no guess, so only a byte order mark overrules it."""
    if not data.startswith(_MARKS):
        declared = _DECLARED.search(data[:4096]) if is_markup else None
        for label in filter(None, (options.charset, declared and declared[1].decode())):
            with suppress(LookupError, ValueError):
                name = codecs.lookup(label).name
                return well_formed(data.decode(_MEANT.get(name, name), "replace"))
    found = decode(data, cut=options.cut)
    return found.text if found else None
