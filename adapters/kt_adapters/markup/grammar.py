"""CommonMark with tables, changed wherever it would swallow something that a model wrote."""

import re

from markdown_it import MarkdownIt, rules_block, rules_core
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline, emphasis
from markdown_it.token import Token

_DEEPEST = 16  # a quote is one level and a list two; markdown-it drops what lies below 20

_VERBATIM = re.compile(
    r"""
      (?<=[a-z])://(?:[^\s<>`\[\]*\u3000-\u303f\uff00-\uffef]|\*(?!\*))+  # the rest of a URL
    | (?:(?<=\b[A-Za-z]:)\\|\\\\(?=[\w.$?-]+\\)|\\(?=[^\W_]))[^\s`\[\]]*  # of a Windows path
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
_UNDERSCORED = re.compile(r".*[/\\]_\w+")
_OPERAND = re.compile(r"[A-Za-z0-9)\]/]")
_AUTOLINK = re.compile(r"<((?:https?://|mailto:)[^\s<>]+)>")
_TARGET = re.compile(r"[A-Za-z][\w+.-]*:|[./#]")
_SLACK_COMMAND = re.compile(r"<![a-z]")  # Slack does not take `<!here>` for HTML
_CELL = re.compile(r"((?:\\\||`[^`]*`|[^|])*)\|")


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
    """One token with every row's cells. The stock rule drops those that have no header."""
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
_parser.inline.ruler.at("emphasis", _emphasis)
_parser.inline.ruler.at("autolink", _autolink)
_parser.block.ruler.at("table", _table, {"alt": ["paragraph"]})
_parser.block.ruler.before("table", "too_deep", _too_deep)
_parser.block.ruler.before("paragraph", "quote_ends", _quote_ends, {"alt": ["blockquote"]})

_standard = MarkdownIt("commonmark").enable("strikethrough")


def block_tokens(markdown: str) -> list[Token]:
    """Their text is left for `inline_tokens`: to free a long reply's at once would stall chats."""
    state = StateCore(markdown, _parser, {})
    rules_core.normalize(state)
    rules_core.block(state)
    return state.tokens


def inline_tokens(markdown: str) -> list[Token]:
    return _parser.parseInline(markdown)[0].children or []


def standard_reading(markdown: str) -> str:
    """The text that unchanged CommonMark shows for one paragraph, less its line breaks."""
    tokens = _standard.parseInline(markdown)[0].children or []
    return "".join(
        token.content
        for token in tokens
        if token.type in ("text", "code_inline") or _SLACK_COMMAND.match(token.content)
    )
