"""HTML that is safe to set as `innerHTML`, under a policy that forbids inline styles."""

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from itertools import groupby

from kt_adapters.markup.blocks import Block, Container, TextRun, peel, text_of
from kt_adapters.markup.render import WEB_OR_MAIL, plain, render
from kt_adapters.markup.tables import by_table, grid
from kt_adapters.messages import Chunk, Pings

_TAGS = {"bold": "strong", "italic": "em", "strike": "s", "code": "code"}
_CHAR = r"""[^\s<>"`()\u3000-\u303f\uff00-\uffef]"""
_BARE_URL = re.compile(rf"(https?://(?:{_CHAR}|\({_CHAR}*\))+(?<![.,;:!?'\]]))")


def html(markdown: str, limit: int, pings: Pings) -> list[Chunk]:
    """HTML in the source stays text, and images become links."""
    return render(markdown, limit, _write, links=WEB_OR_MAIL, tables=True)


def _write(blocks: Sequence[Block]) -> Chunk:
    return Chunk(_nested(blocks, 0), plain(blocks))


def _nested(blocks: Iterable[Block], depth: int) -> str:
    parts = []
    for tag, group in groupby(_children(blocks, depth), lambda child: child[0]):
        inner = "".join(markup for _, markup in group)
        parts.append(f"<{tag}>{inner}</{tag}>" if tag else inner)
    return "".join(parts)


def _children(blocks: Iterable[Block], depth: int) -> Iterator[tuple[str, str]]:
    """Each element at this depth, after the tag of the list that it needs around it."""

    def container_of(block: Block) -> Container | None:
        return block.path[depth] if depth < len(block.path) else None

    for container, group in groupby(blocks, container_of):
        if container is None:
            yield "", "".join(map(_element, by_table(list(group))))
        elif container.is_quote:
            yield "", f"<blockquote>{_nested(group, depth + 1)}</blockquote>"
        elif container.number is None:
            yield "ul", f"<li>{_nested(group, depth + 1)}</li>"
        else:
            yield "ol", f'<li value="{container.number}">{_nested(group, depth + 1)}</li>'


def _element(group: Sequence[Block]) -> str:
    block = group[0]
    match block.kind:
        case "header" | "row":
            (head, *body), right = grid(group)
            rows = "".join(_row("td", row, right) for row in body)
            return f"<table><thead>{_row('th', head, right)}</thead><tbody>{rows}</tbody></table>"
        case "code":
            language = f' class="language-{block.language}"' if block.language else ""
            return f"<pre><code{language}>{escape(text_of(block.runs), quote=False)}</code></pre>"
        case "rule":
            return "<hr>"
        case "heading":
            return f"<h{block.level}>{_inline(block.runs)}</h{block.level}>"
        case "text":
            return _inline(block.runs) if block.opens else f"<p>{_inline(block.runs)}</p>"


def _row(tag: str, row: Sequence[Sequence[TextRun]], right: Sequence[bool]) -> str:
    aligns = (' align="right"' if each else "" for each in right)
    pairs = zip(row, aligns, strict=False)
    return "<tr>" + "".join(f"<{tag}{a}>{_inline(cell)}</{tag}>" for cell, a in pairs) + "</tr>"


def _inline(runs: Iterable[TextRun], find_urls: bool = True) -> str:
    parts = []
    for mark, inner in peel(runs):
        if mark is None:
            pieces = _BARE_URL.split(text_of(inner)) if find_urls else [text_of(inner)]
            for index, piece in enumerate(pieces):  # every other one is a URL
                text = escape(piece, quote=False).replace("\n", "<br>")
                parts.append(_link(piece, text) if index % 2 else text)
        elif mark.style == "link":
            parts.append(_link(mark.detail, _inline(inner, find_urls=False)))
        else:
            tag = _TAGS[mark.style]
            parts.append(f"<{tag}>{_inline(inner, find_urls and tag != 'code')}</{tag}>")
    return "".join(parts)


def _link(url: str, label: str) -> str:
    return f'<a href="{escape(url)}" rel="noopener noreferrer" target="_blank">{label}</a>'
