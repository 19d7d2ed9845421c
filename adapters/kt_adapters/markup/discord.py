"""Discord's Markdown. Its parser is a list of regular expressions, and is not CommonMark."""

import re
from collections.abc import Iterable, Sequence

from kt_adapters.markup.blocks import (
    CODE,
    INVISIBLE,
    URL,
    Block,
    TextRun,
    embolden,
    item_above,
    lines,
    out_of_sequence,
    peel,
    surround,
    text_of,
    without,
)
from kt_adapters.markup.render import PUBLIC_WEB, margins, plain, render
from kt_adapters.messages import Chunk, Pings

_DEEPEST_HEADING = 3
_DELIMITERS = {"bold": "**", "italic": "*", "strike": "~~"}
_ESCAPES = re.compile(
    rf"""(?P<url>{URL.pattern}) | (?P<emoji><a?:\w+:\d+>)
    | [\\*~`\[\]] | \|(?=\|)|(?<=\|)\|
    | <(?!\s|(?:(?!:/)[^<>])*>)  # unless it is a mention or a tag, it may begin a link
    | (?<![A-Za-z0-9])_ | _(?![A-Za-z0-9])""",
    re.VERBOSE,
)
_ESCAPES_AND_UNDERSCORES = re.compile(_ESCAPES.pattern + "|_", re.VERBOSE)
_CLOSES_ITALIC = re.compile(r"(?<!\\)_(?![A-Za-z0-9])")
_BLOCK_SYNTAX = re.compile(r"^(?:\d+(?=\.(?:\s|$))|(?=(?:#+|-#?|>+)(?:\s|$)))")


def discord_markdown(markdown: str, limit: int, pings: Pings) -> list[Chunk]:
    """Mentions are left as they are: the adapter's `allowed_mentions` says whom they notify."""
    return render(markdown, limit, _write, links=PUBLIC_WEB)


def _write(blocks: Sequence[Block]) -> Chunk:
    text = _blocks(blocks, _ESCAPES)
    if _CLOSES_ITALIC.search(text):  # even from within code, it would pair up with `snake_case`
        text = _blocks(blocks, _ESCAPES_AND_UNDERSCORES)
    return Chunk(text, plain(blocks))


def _blocks(blocks: Sequence[Block], escapes: re.Pattern[str]) -> str:
    parts = []
    previous = None
    for block in blocks:
        text = _block(block, previous, escapes)
        gap = "\n" if block.tight else "\n\n"
        if block.quoted:
            text = "> " + text.replace("\n", "\n> ")
            if previous and previous.path[:1] == block.path[:1] and previous.quoted:
                gap = gap.replace("\n\n", "\n> \n")
        parts += [gap, text]
        previous = block
    return "".join(parts[1:])


def _block(block: Block, previous: Block | None, escapes: re.Pattern[str]) -> str:
    if block.kind == "code":
        # Three backticks end a block wherever they stand, and there is no longer fence.
        code = re.sub(r"(?<=``)(?=`)", INVISIBLE, text_of(block.runs))
        return f"```{block.language}\n{code}\n```"
    first, rest = margins(block, bullet="-")
    runs = block.runs
    if block.level > _DEEPEST_HEADING:
        runs = embolden(runs)
    elif block.level:
        first = "#" * block.level + " "
    elif block.opens and (above := item_above(block, previous)):
        first = first.replace(".", "\\.") if out_of_sequence(block.path[-1], above) else first
    written = (_inline(map(_safe, line), escapes) for line in lines(runs))
    return first + f"\n{rest}".join(_BLOCK_SYNTAX.sub(r"\g<0>\\", line) for line in written)


def _safe(run: TextRun) -> TextRun:
    """Emphasis ends at its delimiter even within code or a URL, where none can be escaped."""
    if not run.marks:
        return run
    raw = [run.text] if CODE in run.marks else URL.findall(run.text)
    raw += [mark.detail for mark in run.marks if mark.style == "link"]
    return without(run, *_DELIMITERS) if re.search(r"[*\\]|~~", " ".join(raw)) else run


def _inline(runs: Iterable[TextRun], escapes: re.Pattern[str]) -> str:
    groups = list(peel(runs))
    written = ""
    for index, (mark, inner) in enumerate(groups, 1):
        if mark is None:
            part = _escape(text_of(inner), escapes, before_markup=index < len(groups))
        elif mark.style == "code":
            part = _code(text_of(inner))
        elif mark.style == "link":
            part = _link(inner, mark.detail, escapes)
        else:
            part = _inline(inner, escapes)
            guard = INVISIBLE if part.endswith("~") else ""
            part = surround(part + guard, _DELIMITERS[mark.style])
        if part[0] in "*~`" and written.endswith(part[0]):  # delimiters must not run together
            written += INVISIBLE
        written += part
    return written


def _escape(text: str, escapes: re.Pattern[str], before_markup: bool) -> str:
    def escaped(found: re.Match[str]) -> str:
        following = text[found.end() : found.end() + 1]
        if found["url"] and (following == "<" or (before_markup and not following)):
            return found[0] + " "  # or it would swallow the markup that follows
        return found["url"] or found["emoji"] or "\\" + found[0]

    return escapes.sub(escaped, text)


def _code(text: str) -> str:
    if "`" not in text:
        return f"`{text}`"
    return "`` " + re.sub(r"(?<=`)(?=`)", INVISIBLE, text) + " ``"


def _link(label: Sequence[TextRun], url: str, escapes: re.Pattern[str]) -> str:
    text = text_of(label)
    if text == url:
        return f"<{url}>"
    if "://" in text or "]" in text or "[" in text:  # Discord would not mask such a link
        return _inline([*label, TextRun(" ")], escapes) + f"(<{url}>)"
    return f"[{_inline(label, escapes)}]({url})"
