"""A table as rows, as aligned monospace, or as one paragraph a row."""

from collections.abc import Iterator, Sequence
from itertools import groupby, zip_longest
from unicodedata import category, east_asian_width

from kt_adapters.markup.blocks import (
    BAR,
    Block,
    Header,
    TextRun,
    embolden,
    trim,
    units,
    with_targets,
)

Row = Sequence[Sequence[TextRun]]

_WIDEST = 72  # columns of monospace; longer lines wrap, and then nothing is aligned


def lay_out(rows: Sequence[Row], right: Sequence[bool], longest_row: int) -> list[Block]:
    texts = [[with_targets(cell) for cell in row] for row in rows]
    if all(units(" | ".join(row)) < longest_row for row in texts):
        header = Header(_joined(rows[0]), right)
        body = [Block("row", _joined(row), tight=True, header=header) for row in rows[1:]]
        return [Block("header", header.runs, header=header), *body]
    widths: list[int] = []
    for row in texts:
        pairs = zip_longest(map(_width, row), widths[: len(row)], fillvalue=0)
        widths[: len(row)] = map(max, pairs)
    if sum(widths) + 3 * (len(widths) - 1) > _WIDEST:
        return list(_records(rows))
    aligned = [_aligned(row, widths, right) for row in texts]
    aligned.insert(1, "─┼─".join("─" * width for width in widths))
    return [Block("code", [TextRun("\n".join(aligned))])]


def cells(runs: Sequence[TextRun]) -> list[list[TextRun]]:
    found: list[list[TextRun]] = [[]]
    for run in runs:
        if run.marks == BAR.marks:
            found.append([])
        else:
            found[-1].append(run)
    return [trim(cell) for cell in found]


def by_table(blocks: Sequence[Block]) -> Iterator[list[Block]]:
    """The rows of each table together, and every other block alone."""
    for header, group in groupby(blocks, lambda block: block.header):
        members = list(group)
        yield from [members] if header else ([block] for block in members)


def grid(table: Sequence[Block]) -> tuple[list[list[list[TextRun]]], list[bool]]:
    """The cells and each column's alignment. The header comes first, also after a split."""
    header = table[0].header
    assert header
    rows = [cells(block.runs) for block in table]
    if table[0].kind != "header":
        rows.insert(0, cells(header.runs))
    columns = max(map(len, rows))
    rows[0] += [[]] * (columns - len(rows[0]))
    return rows, [*header.right, *[False] * columns][:columns]


def _joined(row: Row) -> list[TextRun]:
    return [run for cell in row for run in (BAR, *cell)][1:] or [BAR]


def _aligned(row: Sequence[str], widths: Sequence[int], right: Sequence[bool]) -> str:
    padded = []
    for column, text in enumerate(row):
        padding = " " * (widths[column] - _width(text))
        padded.append(padding + text if column < len(right) and right[column] else text + padding)
    return " │ ".join(padded).rstrip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (char for char in text if category(char) not in ("Mn", "Me", "Cf"))
    return sum(2 if east_asian_width(char) in "WF" else 1 for char in spacing)


def _records(rows: Sequence[Row]) -> Iterator[Block]:
    """A `name: value` line for each cell."""
    head, *body = rows
    names = [[*embolden(cell), TextRun(": ")] if cell else [] for cell in head]
    # Long names are given once: repeating them could multiply the size of the reply.
    if not body or len(body[0]) < len(head) or any(len(with_targets(c)) > _WIDEST for c in head):
        yield Block("text", [run for cell in head for run in (*embolden(cell), TextRun("\n"))])
        names = [name if len(with_targets(name)) <= _WIDEST else [] for name in names]
    for row in body:
        named = zip_longest(names[: len(row)], row, fillvalue=())
        yield Block("text", [run for name, cell in named for run in (*name, *cell, TextRun("\n"))])
