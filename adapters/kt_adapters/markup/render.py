"""The steps that every dialect shares: parse, split, write."""

import re
from collections.abc import Callable

from kt_adapters.markup.blocks import Block, TextRun, units
from kt_adapters.markup.split import Writer, split
from kt_adapters.messages import Chunk

# Nothing in these needs escaping within a Markdown link or an HTML attribute.
_CHAR = r"""[^\s\x00-\x1f\x7f()<>"\\`]"""
_REST = rf"(?:{_CHAR}|\({_CHAR}*\))"
WEB_OR_MAIL = re.compile(rf"(?i:https?://|mailto:){_REST}+")
PUBLIC_WEB = re.compile(
    r"(?i:https?)://(?:(?:[^\W_][\w-]*\.)+[^\W\d_][\w-]+|\d{1,3}(?:\.\d{1,3}){3})"
    rf"(?::(?:[1-9]\d{{0,3}}|[1-5]\d{{4}}))?(?:[/?#]{_REST}*)?"
)

_SENTENCE = re.compile(r"[^\W\d_][^\x00-\x1f\\*_~`\[&<]*")


def render(
    markdown: str,
    limit: int,
    write: Writer,
    *,
    links: re.Pattern[str] | None = None,
    tables: bool = False,
    accepts: Callable[[Chunk], bool] = lambda chunk: True,
) -> list[Chunk]:
    """`links` and `tables` say what `write` can show, and `accepts` what else limits a chunk."""

    def fits(chunk: Chunk) -> bool:
        return units(chunk.text) <= limit and units(chunk.plain) <= limit and accepts(chunk)

    def may_link(url: str) -> bool:
        # A target is repeated with each piece of its label, and `&` may become `&amp;`.
        short = units(url) + 4 * url.count("&") <= limit // 3
        return bool(short and links and links.fullmatch(url))

    if not markdown.isascii():  # no encoder accepts half of a surrogate pair
        markdown = markdown.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    if _SENTENCE.fullmatch(markdown):
        blocks = [Block("text", [TextRun(markdown.rstrip())])]
        if len(markdown) <= limit and fits(chunk := write(blocks)):
            return [chunk]
    else:
        from kt_adapters.markup.parse import parse  # markdown-it is slow to import

        blocks = parse(markdown, may_link, longest_row=limit // 8 if tables else 0)
    return list(split(blocks, limit, write, fits))
