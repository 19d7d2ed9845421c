"""Standard Markdown for Slack's `markdown` block and its streams, with mass pings disarmed."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from kt_adapters.markup.blocks import (
    INVISIBLE,
    Block,
    Container,
    TextRun,
    item_above,
    lines,
    out_of_sequence,
    peel,
    surround,
    text_of,
    without,
)
from kt_adapters.markup.render import WEB_OR_MAIL, plain, render
from kt_adapters.markup.tables import by_table, grid
from kt_adapters.messages import Chunk, Pings

_PING = re.compile(r"<!(?:channel|here|everyone|group|subteam)", re.IGNORECASE)
_MENTION = re.compile(
    r"<(?:[@#][A-Z0-9]+|!(?P<all>channel|here|everyone)|!subteam\^(?P<role>\w+))(?:\|[^<>&\n]*)?>"
)
_MENTION_OR_SPECIAL = re.compile(rf"{_MENTION.pattern}|[&<>]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
# The start of a tag, though not of `<!here>`; and the colon of a link definition.
_HIDDEN = r"<(?=[A-Za-z/?]|![^a-z])|(?<=\]):"
_FEW = re.compile(_HIDDEN)
_ALL = re.compile(rf"{_HIDDEN}|[\\*~`\[\]]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|!$|<(?=[^\s<>@]+@)")
_ALL_OR_URL = re.compile(
    rf"(?P<url>https?://[^\s\x00-\x1f<>]*[^\s\x00-\x1f<>.,;:!?)])|{_ALL.pattern}"
)
_INLINE_SYNTAX = re.compile(r"[\\*_~`\[&<]")
_BLOCK_SYNTAX = re.compile(
    r"^(?:\d+(?=[.)](?:\s|$))|(?=>|(?:#+|[-+*])(?:\s|$)|~~~|```+[^`]*$|[-=*_:|\s]+$))"
)


def slack_markdown(markdown: str, limit: int, pings: Pings) -> list[Chunk]:
    """`Chunk.plain` is escaped for a message's `text` field."""

    def allowed(mention: re.Match[str] | None) -> bool:
        if mention is None or len(mention[0]) == 1:
            return False
        if mention["role"]:
            return mention["role"] in pings.roles
        return pings.everyone or not mention["all"]

    def disarm(ping: re.Match[str]) -> str:
        if allowed(_MENTION.match(ping.string, ping.start())):
            return ping[0]
        # The break goes before the last letter, so all that a stream has already sent stays true.
        return ping[0][:-1] + INVISIBLE + ping[0][-1]

    def escape(found: re.Match[str]) -> str:
        return found[0] if allowed(found) else found[0].translate(_ENTITIES)

    def write(blocks: Sequence[Block]) -> Chunk:
        text = _PING.sub(disarm, _commonmark(blocks))
        return Chunk(text, _MENTION_OR_SPECIAL.sub(escape, plain(blocks)))

    return render(markdown, limit, write, links=WEB_OR_MAIL, tables=True)


def _commonmark(blocks: Sequence[Block]) -> str:
    """Write blocks as standard Markdown, as close to how they were written as is safe."""
    parts = []
    markers: dict[Container, str] = {}
    previous = None

    def margin(path: Iterable[Container]) -> str:
        return "".join("> " if each.is_quote else " " * (len(each.marker) + 1) for each in path)

    for group in by_table(blocks):
        block = group[0]
        first = rest = margin(block.path)
        tight = False
        if block.opens:
            item, above = block.path[-1], item_above(block, previous)
            markers[item] = _marker(item, above, markers)
            first = f"{margin(block.path[:-1])}{markers[item]} "
            # Only some items can interrupt a paragraph.
            tight = block.tight and (above is not None or item.number in (None, 1))
        if previous:
            shared = margin(takewhile(previous.path.__contains__, block.path))
            parts.append("\n" if tight and not previous.header else f"\n{shared.rstrip()}\n")
        text = _table(group) if block.header else _block(block)
        parts.append(first + text.replace("\n", "\n" + rest))
        previous = block
    return "".join(parts)


def _marker(item: Container, above: Container | None, written: dict[Container, str]) -> str:
    if item.number is None or above is None or above.number is None:
        return item.marker
    delimiter = written[above][-1]
    if out_of_sequence(item, above):  # another delimiter starts a new list, at this number
        delimiter = ")" if delimiter == "." else "."
    return item.marker[:-1] + delimiter


def _block(block: Block) -> str:
    match block.kind:
        case "code":
            code = text_of(block.runs)
            fence = _backticks(code, at_least=3)
            return f"{fence}{block.language}\n{code}\n{fence}"
        case "rule":
            return "---"
        case "heading":
            return "#" * block.level + " " + re.sub(r"(?<!\S)(?=#+$)", r"\\", _text(block.runs))
        case _:
            return _text(block.runs)


def _table(table: Sequence[Block]) -> str:
    rows, right = grid(table)
    written = [[_text(cell, in_cell=True).replace("|", "\\|") for cell in row] for row in rows]
    written.insert(1, ["---:" if each else "---" for each in right])
    return "\n".join(f"| {' | '.join(row)} |" for row in written)


def _text(runs: Sequence[TextRun], *, in_cell: bool = False) -> str:
    """Escape only where it is needed: a half-written `**bo` then grows into `**bold**`."""

    def finish(line: str) -> str:
        return line if in_cell else _BLOCK_SYNTAX.sub(r"\g<0>\\", line)

    found = lines(runs)
    wanted = "".join(text_of(runs).split())
    for escapes in (_FEW, _ALL_OR_URL):
        text = "  \n".join(finish(_inline(line, escapes)) for line in found)
        if not _INLINE_SYNTAX.search(text) or "".join(_reading(text).split()) == wanted:
            return text
    # Next to some punctuation no delimiter works. The words matter more than their style.
    unstyled = ([without(run, "bold", "italic", "strike") for run in line] for line in found)
    return "  \n".join(finish(_inline(line, _ALL)) for line in unstyled)


def _reading(text: str) -> str:
    from kt_adapters.markup.parse import standard_reading  # a plain sentence never needs it

    return standard_reading(text)


def _inline(runs: Iterable[TextRun], escapes: re.Pattern[str]) -> str:
    parts = []
    for mark, inner in peel(runs):
        text = text_of(inner)
        if mark is None:
            parts.append(escapes.sub(_escaped, text))
        elif mark.style == "code":
            fence = _backticks(text, at_least=1)
            padded = text.strip(" ") and (text[0] in "` " or text[-1] in "` ")
            parts.append(f"{fence} {text} {fence}" if padded else fence + text + fence)
        elif mark.style != "link":
            parts.append(surround(_inline(inner, escapes), mark.detail))
        elif text == mark.detail:
            parts.append(f"<{text}>")
        else:
            parts.append(f"[{_inline(inner, _FEW if escapes is _FEW else _ALL)}]({mark.detail})")
    return "".join(parts)


def _escaped(found: re.Match[str]) -> str:
    if found.lastgroup != "url":
        return "\\" + found[0]
    return f"<{found[0]}>" if _ALL.search(found[0]) else found[0]  # a URL cannot hold an escape


def _backticks(code: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", code))])
