"""From markdown-it's tokens to blocks."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from markdown_it.token import Token

from kt_adapters.markup.blocks import (
    CODE,
    VISIBLE,
    Block,
    Container,
    Mark,
    TextRun,
    embolden,
    target_after,
    text_of,
    trim,
)
from kt_adapters.markup.grammar import block_tokens, inline_tokens
from kt_adapters.markup.tables import lay_out

_LANGUAGE = re.compile(r"[A-Za-z0-9_+#.-]{0,32}")
_STYLES: dict[str, Literal["bold", "italic", "strike"]] = {
    "strong": "bold",
    "em": "italic",
    "s": "strike",
}


def parse(markdown: str, may_link: Callable[[str], bool], longest_row: int) -> list[Block]:
    """Other links become text, and a table with a longer row becomes code or text."""
    blocks: list[Block] = []
    path: tuple[Container, ...] = ()
    last_line = 0
    tokens = block_tokens(markdown)
    for index, token in enumerate(tokens):
        if token.type in ("blockquote_close", "list_item_close"):
            path = path[:-1]
        elif token.type in ("blockquote_open", "list_item_open"):
            path += (Container(token.info + token.markup),)
        if not token.map:
            continue
        found = list(_blocks(tokens, index, path, may_link, longest_row))
        if found:
            found[0] = replace(found[0], tight=token.map[0] <= last_line)
            last_line = token.map[0] + 1 if token.type == "list_item_open" else token.map[1]
            blocks += found
    # A reply of nothing but markers is still a reply.
    return blocks or [Block("text", [TextRun(markdown.replace("\r", "\n"))])]


def _blocks(
    tokens: Sequence[Token],
    index: int,
    path: tuple[Container, ...],
    may_link: Callable[[str], bool],
    longest_row: int,
) -> Iterator[Block]:
    token = tokens[index]
    match token.type:
        case "inline":
            parent = tokens[index - 1]
            opens = index > 1 and tokens[index - 2].type == "list_item_open"
            runs = trim(_runs(inline_tokens(token.content), may_link))
            if not VISIBLE.search(text_of(runs)):
                yield from _lone_number(path) if opens else ()
            elif parent.type == "paragraph_open":
                yield Block("text", runs, path, opens)
            elif path:
                yield Block("text", embolden(runs), path, opens)
            else:
                yield Block("heading", runs, level=len(parent.markup))
        case "list_item_open" if tokens[index + 1].type not in ("paragraph_open", "heading_open"):
            yield from _lone_number(path)
        case "fence" | "code_block":
            language, code = token.info.strip(), token.content
            if not _LANGUAGE.fullmatch(language):
                language, code = "", f"{language}\n{code}"
            if code.strip():
                yield Block("code", [TextRun(code.rstrip())], path, language=language)
        case "hr":
            yield Block("rule", [TextRun("———")], path)
        case "table":
            head, rule, *body = token.meta["rows"]
            rows = [
                [trim(_runs(inline_tokens(cell), may_link)) for cell in row]
                for row in (head, *body)
            ]
            right = [cell.endswith(":") and not cell.startswith(":") for cell in rule]
            yield from (replace(b, path=path) for b in lay_out(rows, right, longest_row))


def _lone_number(path: tuple[Container, ...]) -> Iterator[Block]:
    """The number of an item that does not begin with text, such as the answer `42.`"""
    if path[-1].number is not None:
        yield Block("text", [TextRun(path[-1].marker)], path[:-1])


def _runs(tokens: Sequence[Token], may_link: Callable[[str], bool]) -> list[TextRun]:
    runs: list[TextRun] = []
    stack: list[tuple[Mark, ...]] = [()]
    links: list[tuple[Token, int]] = []  # each open link, and where its label starts
    for token in _images_as_links(tokens):
        marks = stack[-1]
        match token.type:
            case "link_open":
                url = str(token.attrs["href"])
                links.append((token, len(runs)))
                stack.append(_add(marks, Mark("link", url)) if may_link(url) else marks)
            case "link_close":
                stack.pop()
                link, start = links.pop()
                url, label = _one_line(link.attrs["href"]), text_of(runs[start:])
                if not VISIBLE.search(label):
                    runs[start:] = [TextRun(url, marks)]
                elif marks == stack[-1] and (target := target_after(label, url)):
                    runs.append(TextRun(target, marks))
                if title := link.attrs.get("title"):
                    runs.append(TextRun(f' "{_one_line(title)}"', stack[-1]))
            case "strong_open" | "em_open" | "s_open":
                stack.append(_add(marks, Mark(_STYLES[token.tag], token.markup)))
            case "strong_close" | "em_close" | "s_close":
                stack.pop()
            case _ if token.content or token.tag == "br":
                text = _one_line(token.content) or (" " if links else "\n")
                runs.append(TextRun(text, (*marks, CODE) if token.tag == "code" else marks))
    return runs


def _one_line(text: object) -> str:
    return str(text).replace("\r", " ").replace("\n", " ")


def _add(marks: tuple[Mark, ...], mark: Mark) -> tuple[Mark, ...]:
    return marks if any(each.style == mark.style for each in marks) else (*marks, mark)


def _images_as_links(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        if token.type == "image":
            yield Token("link_open", "a", 1, attrs={**token.attrs, "href": token.attrs["src"]})
            yield from _images_as_links(token.children or [])
            yield Token("link_close", "a", -1)
        else:
            yield token
