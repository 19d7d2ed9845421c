"""Parses Markdown into blocks.

The grammar is CommonMark with tables, changed wherever it would swallow what a model wrote.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from markdown_it import MarkdownIt, rules_block, rules_core
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis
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
from kt_adapters.markup.tables import lay_out

_DEEPEST = 16  # a quote is one level and a list two; markdown-it drops what lies below 20

_VERBATIM = re.compile(
    r"""
      (?<=[a-z])://(?:[^\s<>`\[\]*\u3000-\u303f\uff00-\uffef]|\*(?!\*))+  # the rest of a URL
    | (?:(?<=\b[A-Za-z]:)\\|\\\\(?=[\w.$?-]+\\)|\\(?=[^\W_]))[^\s`\[\]]*  # or of a Windows path
    | (?<=[A-Za-z])\\\.\w
    """,
    re.VERBOSE,
)
_NAME = re.compile(
    r"""
      (?<!\w)__\w+(?<=__)(?!\w)                    # __init__
    | (?<=[A-Za-z0-9])(?:\*(?=[A-Za-z])|\*\*?(?=\d))  # a*b, 2*3, x**2
    | <a?:\w+:\d+>                                 # a custom emoji
    """,
    re.VERBOSE,
)
_FORMULA = re.compile(
    r"""
      \\\( (?:[^\\]|\\[^()])+ \\\)
    | \\\[ (?![\w ,.]*\w\\\]) (?:[^\\]|\\[^\[\]])+ \\\]  # but `\[1\]` is an escaped citation
    | \\begin\{(?P<name>[a-zA-Z*]+)\} (?:(?!\\begin\{(?P=name)\}).)+? \\end\{(?P=name)\}
    | \$\$ (?:[^\\$`*]|\\.|\*(?!\*))+ \$\$
    # Between two prices, the second sign follows a space or comes before a number.
    | (?<![\w$]) \$ (?!\s) (?:[^\\$`*\n\]]|\\.|\*(?!\*)|\](?!\())+ (?<!\s) \$ (?![\w$]|\.\d)
    """,
    re.VERBOSE | re.DOTALL,
)
_UNDERSCORED = re.compile(r".*[/\\]_\w+")
_OPERAND = re.compile(r"[A-Za-z0-9)\]/]")
_AUTOLINK = re.compile(r"<((?:https?://|mailto:)[^\s<>]+)>")
_TARGET = re.compile(r"[A-Za-z][\w+.-]*:|[./#]")
_SLACK_COMMAND = re.compile(r"<![a-z]")  # Slack does not take `<!here>` for HTML
_CELL = re.compile(r"((?:\\\||`[^`]*`|[^|])*)\|")
_LANGUAGE = re.compile(r"[A-Za-z0-9_+#.-]{0,32}")
_STYLES: dict[str, Literal["bold", "italic", "strike"]] = {
    "strong": "bold",
    "em": "italic",
    "s": "strike",
}


def _formula(state: StateInline, silent: bool) -> bool:
    """Nothing is markup within LaTeX, which keeps its delimiters and its lines."""
    found = _FORMULA.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        for number, line in enumerate(found[0].split("\n")):
            if number:
                state.push("softbreak", "br", 0)
            state.push("text", "", 0).content = line.strip()
    state.pos = found.end()
    return True


def _formula_lines(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own is a paragraph, even if one begins with `-`, `+` or `>`."""
    found = _FORMULA.match(state.src, state.bMarks[start] + state.tShift[start])
    stop = start + found[0].count("\n") + 1 if found else start
    if not start + 1 < stop <= end or state.is_code_block(start):
        return False
    if any(state.isEmpty(n) or state.sCount[n] < state.blkIndent for n in range(start, stop)):
        return False
    if not silent:
        state.push("paragraph_open", "p", 1).map = [start, stop]
        token = state.push("inline", "", 0)
        token.content = state.getLines(start, stop, state.blkIndent, False).strip()
        token.map = [start, stop]
        state.push("paragraph_close", "p", -1)
        state.line = stop
    return True


def _verbatim(state: StateInline, silent: bool) -> bool:
    """Nothing is markup within a URL, a Windows path, `__init__` or `2*3`."""
    if found := _VERBATIM.match(state.src, state.pos, state.posMax):
        text = found[0].rstrip("*_~.,;:!?)'\"")  # its end may close emphasis around it
        if name := _UNDERSCORED.match(found[0]):  # but not the end of `/__pycache__`
            text = max(text, name[0], key=len)
    elif found := _NAME.match(state.src, state.pos, state.posMax):
        text = found[0]
    else:
        return False
    if not silent:
        state.push("text", "", 0).content = text
    state.pos += len(text)
    return True


def _emphasis(state: StateInline, silent: bool) -> bool:
    """Stars that follow an operand open nothing: `x**2 + y**2`, `src/**/*.py`."""
    start, known = state.pos, len(state.delimiters)
    if not emphasis.tokenize(state, silent):
        return False
    if start and state.src[start] == "*" and _OPERAND.match(state.src, start - 1):
        for delimiter in state.delimiters[known:]:
            delimiter.open = False
    return True


def _autolink(state: StateInline, silent: bool) -> bool:
    """Only addresses lose their angle brackets, not `<std::vector>`."""
    found = _AUTOLINK.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.push("link_open", "a", 1).attrs = {"href": found[1]}
        state.push("text", "", 0).content = found[1]
        state.push("link_close", "a", -1)
    state.pos = found.end()
    return True


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    return state.level >= _DEEPEST and rules_block.paragraph(state, start, end, silent)


def _quote_ends(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line with no `>` ends a quote, as in any chat. Looking further takes quadratic time."""
    return silent and state.parentType == "blockquote"


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Make one token with all of a table's cells. The stock rule drops cells with no header."""
    if not rules_block.table(state, start, end, True):
        return False
    if silent:
        return True

    def line(number: int) -> str:
        return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]

    stop = start + 2
    while stop < end and state.sCount[stop] >= state.blkIndent and "|" in line(stop):
        stop += 1
    token = state.push("table", "table", 0)
    token.map = [start, stop]
    token.meta["rows"] = [_cells(line(number)) for number in range(start, stop)]
    state.line = stop
    return True


def _cells(line: str) -> list[str]:
    line = line.strip().removeprefix("|")
    if not line.endswith("|") or line.endswith("\\|"):
        line += " |"
    return [cell.strip().replace("\\|", "|") for cell in _CELL.findall(line)]


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url

    def validateLink(self, url: str) -> bool:
        """`handlers[name](event)` is no link. Each dialect decides which links are safe."""
        return bool(_TARGET.match(url))


# Definitions and underlined headings stay text: they vanish, and change what was already sent.
_parser = _Parser("commonmark", {"html": False}).disable(["reference", "lheading"])
_parser.enable(["table", "strikethrough"])
_parser.inline.ruler.after("text", "verbatim", _verbatim)
_parser.inline.ruler.after("text", "formula", _formula)
_parser.inline.ruler.at("emphasis", _emphasis)
_parser.inline.ruler.at("autolink", _autolink)
_parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})
_parser.block.ruler.before("table", "formula", _formula_lines, {"alt": ["paragraph"]})
_parser.block.ruler.before("table", "too_deep", _too_deep)
_parser.block.ruler.before("paragraph", "quote_ends", _quote_ends, {"alt": ["blockquote"]})

_standard = MarkdownIt("commonmark").enable("strikethrough")


def _block_tokens(markdown: str) -> list[Token]:
    """Parse only the blocks. Freeing all of a long reply's inline tokens at once stalls chats."""
    state = StateCore(markdown, _parser, {})
    rules_core.normalize(state)
    rules_core.block(state)
    return state.tokens


def _inline_tokens(markdown: str) -> list[Token]:
    return _parser.parseInline(markdown)[0].children or []


def standard_reading(markdown: str) -> str:
    """The text that unchanged CommonMark shows for one paragraph, less its line breaks."""
    tokens = _standard.parseInline(markdown)[0].children or []
    return "".join(
        token.content
        for token in tokens
        if token.type in ("text", "code_inline") or _SLACK_COMMAND.match(token.content)
    )


def parse(markdown: str, may_link: Callable[[str], bool], longest_row: int) -> list[Block]:
    """A link that fails `may_link` becomes text, and a table over `longest_row` code or text."""
    blocks: list[Block] = []
    path: tuple[Container, ...] = ()
    last_line = 0
    tokens = _block_tokens(markdown)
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
            runs = _runs(token.content, may_link)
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
            rows = [[_runs(cell, may_link) for cell in row] for row in (head, *body)]
            right = [cell.endswith(":") and not cell.startswith(":") for cell in rule]
            yield from (replace(b, path=path) for b in lay_out(rows, right, longest_row))


def _lone_number(path: tuple[Container, ...]) -> Iterator[Block]:
    """The number of an item that does not begin with text, such as the answer `42.`"""
    if path[-1].number is not None:
        yield Block("text", [TextRun(path[-1].marker)], path[:-1])


def _runs(markdown: str, may_link: Callable[[str], bool]) -> list[TextRun]:
    runs: list[TextRun] = []
    stack: list[tuple[Mark, ...]] = [()]
    links: list[tuple[Token, int]] = []  # each open link, and where its label starts
    for token in _images_as_links(_inline_tokens(markdown)):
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
    return trim(runs)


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
