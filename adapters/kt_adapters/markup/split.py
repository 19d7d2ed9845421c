"""Cuts blocks into chunks. Each candidate is written out and measured, so nothing is estimated."""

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
    with_targets,
)
from kt_adapters.messages import Chunk

Writer = Callable[[Sequence[Block]], Chunk]

_SHRINK = 0.92
_LAST_SPACE = re.compile(r".*[^\S\xa0]", re.DOTALL)
_LAST_URL = re.compile(r".*(?=https?://[^\s<])", re.DOTALL)
_BLANK_LINES = re.compile(r"\A\s*\n")
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
_JOINS = re.compile(r"[\u200d\u1160-\u11ff\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]")


def split(
    blocks: Sequence[Block], limit: int, write: Writer, fits: Callable[[Chunk], bool]
) -> Iterator[Chunk]:
    """Each chunk takes the longest of a fixed series of reaches that fits.

    So a cut does not depend on how much text follows it, and stays put as a reply grows.
    """
    document = _Document(blocks)
    tried: dict[int, Chunk | None] = {}
    start = step = 0

    def reach(step: int) -> int:
        return max(1, int(limit * _SHRINK**step))

    def end_at(step: int) -> int | None:
        end = _boundary(document.text, start, start + reach(step))
        if end not in tried:
            piece = document.between(start, end)
            tried[end] = write(piece) if piece else None
        chunk = tried[end]
        return end if chunk is None or fits(chunk) else None

    while start < len(document.text):
        while step and end_at(step - 1):  # the last chunk's step is nearly right for this one
            step -= 1
        while not (end := end_at(step)) and reach(step) > 1:
            step += 1
        if not end:  # the markup alone is over the limit, so this stretch goes without
            end = _boundary(document.text, start, start + limit)
            piece = document.between(start, end)
            bare = [_bare(block) for block in piece]
            if bare == piece:
                raise ValueError(f"A limit of {limit} leaves no room for text.")
            yield from split(bare, limit, write, fits)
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
