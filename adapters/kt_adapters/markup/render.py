"""The steps that every dialect shares (parse, split, write), and plain text, their fallback."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from unicodedata import category

from kt_adapters.markup.blocks import (
    VISIBLE,
    Block,
    Container,
    TextRun,
    text_of,
    trim,
    units,
    with_targets,
)
from kt_adapters.messages import Chunk, Pings

# Nothing in these needs escaping within a Markdown link or an HTML attribute.
_CHAR = r"""[^\s\x00-\x1f\x7f()<>"\\`]"""
_REST = rf"(?:{_CHAR}|\({_CHAR}*\))"
WEB_OR_MAIL = re.compile(rf"(?i:https?://|mailto:){_REST}+")
PUBLIC_WEB = re.compile(
    r"(?i:https?)://(?:(?:[^\W_][\w-]*\.)+[^\W\d_][\w-]+|\d{1,3}(?:\.\d{1,3}){3})"
    rf"(?::(?:[1-9]\d{{0,3}}|[1-5]\d{{4}}))?(?:[/?#]{_REST}*)?"
)

_SENTENCE = re.compile(r"[^\W\d_][^\x00-\x1f\\*_~`\[&<]*")
Writer = Callable[[Sequence[Block]], Chunk]

_SHRINK = 0.92
_LAST_SPACE = re.compile(r".*[^\S\xa0]", re.DOTALL)
_LAST_URL = re.compile(r".*(?=https?://[^\s<])", re.DOTALL)
_BLANK_LINES = re.compile(r"\A\s*\n")
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
_JOINS = re.compile(r"[\u200d\u1160-\u11ff\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")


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
    return list(_split(blocks, limit, write, fits))


def _split(
    blocks: Sequence[Block], limit: int, write: Writer, fits: Callable[[Chunk], bool]
) -> Iterator[Chunk]:
    """Cut blocks into chunks. Each candidate is written out and measured, never estimated.

    Each chunk takes the longest of a fixed series of lengths that fits. So a cut does not depend
    on how much text follows it, and stays put as a reply grows.
    """
    document = _Document(blocks)
    tried: dict[int, Chunk | None] = {}
    start = step = 0

    def length(step: int) -> int:
        return max(1, int(limit * _SHRINK**step))

    def end_at(step: int) -> int | None:
        end = _boundary(document.text, start, start + length(step))
        if end not in tried:
            piece = document.between(start, end)
            tried[end] = write(piece) if piece else None
        chunk = tried[end]
        return end if chunk is None or fits(chunk) else None

    while start < len(document.text):
        while step and end_at(step - 1):  # the last chunk's step is nearly right for this one
            step -= 1
        while not (end := end_at(step)) and length(step) > 1:
            step += 1
        if not end:  # the markup alone is over the limit, so this stretch goes without
            end = _boundary(document.text, start, start + limit)
            piece = document.between(start, end)
            bare = [_bare(block) for block in piece]
            if bare == piece:
                raise ValueError(f"A limit of {limit} leaves no room for text.")
            yield from _split(bare, limit, write, fits)
        elif chunk := tried[end]:
            yield chunk
        tried.clear()
        start = end


def _bare(block: Block) -> Block:
    numbered = block.opens and block.path[-1].number is not None
    marker = block.path[-1].marker + " " if numbered else ""
    return Block("text", [TextRun(marker + with_targets(block.runs))], tight=block.tight)


class _Document:
    """Blocks, addressed by offsets into their text."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._blocks = blocks
        self._runs: list[tuple[int, int, TextRun]] = []  # its block's index, and its offset within
        self._starts: list[int] = []
        parts: list[str] = []
        size = 0
        for index, block in enumerate(blocks):
            if index:  # a heading belongs with what follows it
                parts.append("\n" if block.tight or blocks[index - 1].level else "\n\n")
                size += len(parts[-1])
            first = size
            for run in block.runs:
                self._runs.append((index, size - first, run))
                self._starts.append(size)
                parts.append(run.text)
                size += len(run.text)
        self.text = "".join(parts)

    def between(self, start: int, end: int) -> list[Block]:
        """The blocks in a range, made to stand alone."""
        found = []
        opened: set[Container] = set()
        span = range(max(0, bisect_right(self._starts, start) - 1), bisect_left(self._starts, end))
        for index, group in groupby(span, lambda at: self._runs[at][0]):
            block, places = self._blocks[index], list(group)
            runs = [self._clip(at, start, end) for at in places]
            text = text_of(runs)
            if not VISIBLE.search(text):
                continue
            if block.kind == "code":  # its indentation matters
                runs = [TextRun(_BLANK_LINES.sub("", text).rstrip())]
            else:
                runs = trim([run for run in runs if run.text])
            opens = block.opens and self._starts[places[0]] - self._runs[places[0]][1] >= start
            if opens:
                opened.add(block.path[-1])
            # There is nothing to indent under an item whose marker is in another chunk.
            path = tuple(each for each in block.path if each.is_quote or each in opened)
            found.append(replace(block, runs=runs, path=path, opens=opens))
        return found

    def _clip(self, at: int, start: int, end: int) -> TextRun:
        offset, run = self._starts[at], self._runs[at][2]
        return TextRun(run.text[max(0, start - offset) : end - offset], run.marks)


def _boundary(text: str, start: int, end: int) -> int:
    """The best place to cut after `start`, and no later than `end`."""
    if end >= len(text):
        return len(text)
    for separator in ("\n\n", "\n"):
        at = text.rfind(separator, start + 1 + (end - start) // 3, end + len(separator))
        if at > 0:
            return at
    if solid := VISIBLE.search(text, start, end):
        start = solid.start()
    if space := _LAST_SPACE.match(text, start + 1, end + 1):
        return space.end() - 1
    if url := _LAST_URL.match(text, start + 1, end + len("https://x")):
        return min(url.end(), end)
    return next((at for at in range(end, start, -1) if _between_graphemes(text, start, at)), end)


def _between_graphemes(text: str, start: int, at: int) -> bool:
    before, after = text[at - 1], text[at]
    if before == "\u200d" or _JOINS.match(after) or category(after).startswith("M"):
        return False
    if after in _FLAG_LETTERS:  # they pair up from the left
        return (at - start - len(text[start:at].rstrip(_FLAG_LETTERS))) % 2 == 0
    return True


def plain_text(markdown: str, limit: int, pings: Pings) -> list[Chunk]:
    """Bullets, numbers and aligned tables. A link's target follows its label."""
    return render(markdown, limit, _write_plain)


def _write_plain(blocks: Sequence[Block]) -> Chunk:
    text = plain(blocks, quote="> ")
    return Chunk(text, text)


def plain(blocks: Sequence[Block], quote: str = "") -> str:
    parts = []
    for block in blocks:
        first, rest = margins(block)
        text = first + with_targets(block.runs).replace("\n", "\n" + rest)
        if block.quoted:
            text = quote + text.replace("\n", "\n" + quote)
        parts += ["\n" if block.tight else "\n\n", text]
    return "".join(parts[1:])


def margins(block: Block, bullet: str = "•") -> tuple[str, str]:
    """What its lists put before a block's first line, and before the others."""
    if block.kind == "code" or not block.path:  # code is copied, so it gains no indentation
        return "", ""
    indent = "   " * sum(not container.is_quote for container in block.path)
    if not block.opens:
        return indent, indent
    item = block.path[-1]
    return f"{indent[3:]}{bullet if item.number is None else item.marker} ", indent
