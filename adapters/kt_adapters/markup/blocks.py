"""A reply as a flat list of blocks, which can be cut anywhere and still be written out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Literal, NamedTuple

INVISIBLE = "\u200b"  # breaks up what a platform would read as syntax
URL = re.compile(r"https?://[^\s<]+")
VISIBLE = re.compile(r"[^\s\u200b-\u200f\u2060\ufeff]")


class Mark(NamedTuple):
    style: Literal["bold", "italic", "strike", "code", "link", "bar"]
    detail: str = ""
    """A link's target, or the delimiter as it was written."""


class TextRun(NamedTuple):
    text: str
    marks: tuple[Mark, ...] = ()
    """Outermost first, and no style twice."""


BOLD = Mark("bold", "**")
CODE = Mark("code")
BAR = TextRun(" │ ", (Mark("bar"),))  # between the cells of a row


@dataclass(frozen=True, slots=True, eq=False)
class Container:
    """One quote or one list item. Two with the same marker are still two."""

    marker: str

    @property
    def is_quote(self) -> bool:
        return self.marker == ">"

    @property
    def number(self) -> int | None:
        return int(self.marker[:-1]) if self.marker[0].isdigit() else None


@dataclass(frozen=True, slots=True, eq=False)
class Header:
    """What the rows of one table share."""

    runs: Sequence[TextRun]
    right: Sequence[bool]
    """For each column, whether it is aligned to the right."""


@dataclass(frozen=True, slots=True)
class Block:
    kind: Literal["text", "heading", "code", "rule", "header", "row"]
    runs: Sequence[TextRun]
    path: tuple[Container, ...] = ()
    """What it lies within, outermost first."""
    opens: bool = False
    """Whether it is the text after the marker of the list item that ends `path`."""
    tight: bool = False
    """Whether it follows the block before it with no blank line."""
    level: int = 0
    language: str = ""
    header: Header | None = None

    @property
    def quoted(self) -> bool:
        return any(container.is_quote for container in self.path)


def units(text: str) -> int:
    """Length in UTF-16 units."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le")) // 2


def text_of(runs: Iterable[TextRun]) -> str:
    return "".join([run.text for run in runs])


def target_after(label: str, url: str) -> str:
    """What must follow a link's label where it cannot be a link."""
    return "" if url in (label, f"mailto:{label}") else f" ({url})"


def with_targets(runs: Iterable[TextRun]) -> str:
    """The text, with each link's target spelled out."""
    parts = []
    for url, group in groupby(runs, _target):
        label = text_of(group)
        parts.append(label + target_after(label, url) if url else label)
    return "".join(parts)


def _target(run: TextRun) -> str:
    return next((mark.detail for mark in run.marks if mark.style == "link"), "")


def peel(runs: Iterable[TextRun]) -> Iterator[tuple[Mark | None, list[TextRun]]]:
    """Group runs by their outermost mark, and take it off them."""
    for mark, group in groupby(runs, lambda run: run.marks[0] if run.marks else None):
        yield mark, [TextRun(run.text, run.marks[1:]) for run in group]


def without(run: TextRun, *styles: str) -> TextRun:
    return TextRun(run.text, tuple(mark for mark in run.marks if mark.style not in styles))


def embolden(runs: Iterable[TextRun]) -> list[TextRun]:
    return [TextRun(run.text, (BOLD, *without(run, "bold").marks)) for run in runs]


def trim(runs: Sequence[TextRun]) -> list[TextRun]:
    """Take the whitespace off both ends."""
    solid = [index for index, run in enumerate(runs) if run.text.strip()]
    if not solid:
        return []
    kept = list(runs[solid[0] : solid[-1] + 1])
    kept[0] = TextRun(kept[0].text.lstrip(), kept[0].marks)
    kept[-1] = TextRun(kept[-1].text.rstrip(), kept[-1].marks)
    return kept


def lines(runs: Iterable[TextRun]) -> list[list[TextRun]]:
    """The lines that are not blank, trimmed."""
    found: list[list[TextRun]] = [[]]
    for run in runs:
        for index, text in enumerate(run.text.split("\n")):
            if index:
                found.append([])
            if text:
                found[-1].append(TextRun(text, run.marks))
    return [line for line in map(trim, found) if line]


def surround(text: str, delimiter: str) -> str:
    """Put delimiters around text, inside its outer whitespace, where Markdown wants them."""
    core = text.strip()
    return text.replace(core, delimiter + core + delimiter, 1) if core else text


def item_above(block: Block, previous: Block | None) -> Container | None:
    """The list item that a platform would take for the one before the item that `block` opens."""
    depth = len(block.path) - 1
    if previous and len(previous.path) > depth and previous.path[:depth] == block.path[:depth]:
        return None if previous.path[depth].is_quote else previous.path[depth]
    return None


def out_of_sequence(item: Container, above: Container) -> bool:
    """Whether a platform that counts for itself would show another number than was written."""
    return item.number is not None and above.number not in (None, item.number - 1)
