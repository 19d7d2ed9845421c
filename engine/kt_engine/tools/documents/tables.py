"""Finds the table in a CSV file or a sheet: its delimiter, its header and its rows of data."""

import csv
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from io import StringIO
from itertools import islice, pairwise

from kt_engine.tools.documents.columns import (
    Column,
    DateOrder,
    DecimalMark,
    decimal_mark,
    iso_date,
    number,
    read_column,
)
from kt_engine.tools.documents.paging import listed
from kt_engine.tools.documents.records import UnreadableError
from kt_engine.tools.documents.workbooks import Cell, Merge

Rows = dict[int, list[Cell]]
"""The rows that are not blank, by their numbers in the file."""

_SAMPLE = 200
_TOTAL = re.compile(
    r"(?i)\b(sub-?)?(totals?|totale|totaal|sum|summe|gesamt\w*|zwischensumme|итого)\b|[合总總小][计計]"
)
_AVERAGE = re.compile(r"(?i)(average|avg|mean|median|durchschnitt|mittelwert)\W*")
_ROW_COUNT = -1  # Among the sums of the columns, this key has the number of rows that were added.


@dataclass(frozen=True, slots=True)
class Spelling:
    """What the caller says of a file, where the file itself leaves a doubt."""

    decimal: DecimalMark | None = None
    dates: DateOrder | None = None
    header_row: int | None = None


@dataclass(frozen=True, slots=True)
class Table:
    columns: dict[str, Column]
    row_numbers: list[int]
    notes: list[str]
    doubt: str
    """Why the table cannot be used as it is."""


def csv_rows(text: str) -> tuple[list[list[Cell]], str]:
    """Returns the rows and their delimiter. Titles and decimal commas mislead `csv.Sniffer`."""
    csv.field_size_limit(len(text) + 1)

    def split(delimiter: str, most: int | None) -> list[list[Cell]]:
        rows = csv.reader(StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        return [list(row) for row in islice(rows, most)]

    samples = {key: split(key, _SAMPLE) for key in "\t;|,"}
    widths = {key: list(map(len, rows)) for key, rows in samples.items()}
    scores = {key: sum(width > 1 for width in widths[key]) for key in widths}
    likely = {key: widths[key] for key in widths if scores[key] >= 0.8 * max(scores.values())}
    delimiter = next(
        key
        for key, own in likely.items()
        if _has_decimal_commas(samples[key])
        or not any(_misses_header(own, rival) for rival in likely.values())
    )
    rows = split(delimiter, None)
    # A quote that is never closed takes the rest of the file into one cell.
    if rows and rows[-1] and "\n" in str(rows[-1][-1]) and text.count('"') % 2:
        raise UnreadableError(f"a quote in row {len(rows)} is never closed")
    return rows, delimiter if any(scores.values()) else ","


def _has_decimal_commas(sample: list[list[Cell]]) -> bool:
    """Whether it has a header, below which every comma is in a number."""
    header, *body = [row for row in sample if len(row) > 1] or [[]]
    cells = [cell for row in body for cell in row if "," in str(cell)]
    has_header = not any(map(_is_value, header))
    return has_header and bool(cells) and all(number(cell, ",") is not None for cell in cells)


def _misses_header(widths: list[int], rival: list[int]) -> bool:
    """Whether a delimiter first splits a row inside another's table, as in a column of lists."""
    first = next((n for n, width in enumerate(widths) if width > 1), 0)
    around = rival[first - 1 : first + 2] if first else []
    return len(around) > 1 and min(around) == max(around) > 1


def find_table(
    grid: list[list[Cell]], spelling: Spelling, delimiter: str = "", merges: Sequence[Merge] = ()
) -> Table | None:
    """Returns None if there is nothing in the grid. A sheet has no `delimiter`."""
    stripped = ([c.strip() if isinstance(c, str) else c for c in row] for row in grid)
    rows = {n: row for n, row in enumerate(stripped, 1) if _filled(row)}
    if not rows:
        return None
    top = _header_row(rows) if spelling.header_row is None else spelling.header_row
    header = rows.get(top, [])
    notes = [f"The header is row {top}, and what is above it is left out."] * (top > min(rows))
    body = {n: row for n, row in rows.items() if n > top}
    texts = [c for row in islice(body.values(), 2000) for c in row if isinstance(c, str)]
    mark = spelling.decimal or decimal_mark(texts)
    # Where commas part the cells, a point is a decimal point.
    if not mark and delimiter == "," and not any("," in t and number(t, ",") for t in texts):
        mark = "."
    notes += _drop_other_rows(body, header, mark or ".")
    doubt = _doubt(body, header, top, is_chosen=spelling.header_row is not None)
    _repeat_merged_labels(body, merges)
    if short := [n for n, row in body.items() if len(row) < _extent(header)]:
        notes.append(f"Rows with fewer cells than the header end in NULL: {listed(short)}.")
    columns: dict[str, Column] = {}
    for index in range(max(map(len, [header, *body.values()]))):
        cells = [row[index] if index < len(row) else "" for row in body.values()]
        name = " ".join(str(header[index]).split()) if index < len(header) else ""
        if name or _filled(cells):
            name = name or f"column{index + 1}"
            while name.lower() in map(str.lower, columns):
                name += f"_{index + 1}"
            columns[name] = read_column(cells, list(body), mark, spelling.dates)
    notes += [
        f"Column {name} holds numbers. If they are Excel's dates, use date(x + 2415018.5)."
        for name, column in columns.items()
        if column.kind == "number" and re.search(r"(?i)(\b|_)date\b", name)
    ]
    return Table(columns, list(body), notes, doubt) if columns else None


def _repeat_merged_labels(body: Rows, merges: Sequence[Merge]) -> None:
    """A label belongs to each row that it spans. A number would then be counted twice."""
    end = max(body, default=0)
    for (top, column), (bottom, _) in merges:
        first = body.get(top + 1, [])
        if column < len(first) and not _is_number(first[column]):
            for n in range(top + 2, min(bottom + 1, end) + 1):
                if n in body and body[n][column] == "":
                    body[n][column] = first[column]


def _header_row(rows: Rows) -> int:
    """The first row that is as full as the fuller rows of data. Its first cell may be empty."""
    sample = dict(islice(rows.items(), _SAMPLE))
    counts = Counter(map(_filled, sample.values()))
    usual = max((count for count in counts if counts[count] > 1), default=max(counts))
    first = next(n for n, row in sample.items() if _filled(row) >= usual)
    # A title can be as full as a narrow table. A blank row then parts it from the header.
    for n, row in sample.items():
        if any(map(_is_number, row)):
            break
        is_apart = n > first and n - 1 not in sample and _filled(row) >= usual
        if is_apart and not any(map(_is_value, row)) and any(map(_is_value, sample.get(n + 1, []))):
            return n
    above, below = sample.get(first - 1, []), sample.get(first + 1, [])
    return first - 1 if _is_header_with_gaps(above, sample[first], below, usual) else first


def _is_header_with_gaps(row: list[Cell], first: list[Cell], second: list[Cell], full: int) -> bool:
    """Whether a row that has empty cells is the header of the two fuller rows below it."""
    if _filled(row) < 2 or any(map(_is_value, row)):
        return False
    if any(map(_is_value, first)) and _filled(row) >= full / 2:
        return True
    # In a table of words alone, only the corner may be empty. A group's heading spans neighbours.
    has_groups = any(left == right != "" for left, right in pairwise(row))
    lacks_corner = row[0] == "" and _filled(row) >= full - 1
    return lacks_corner and not has_groups and not any(map(_is_value, second))


def _doubt(body: Rows, header: list[Cell], top: int, *, is_chosen: bool) -> str:
    if not is_chosen and (values := [cell for cell in header if _is_value(cell)]):
        return (
            f"row {top} should be the header, but {values[0]!r} in it looks like data. Pass"
            " header_row with the header's row number, or 0 if there is no header."
        )
    if header and (long := [n for n, row in body.items() if _extent(row) > len(header)]):
        return (
            f"row {long[0]} has more cells than the header, so its values may be in the wrong"
            " columns. The file has to be corrected, or read with header_row=0."
        )
    return ""


def _drop_other_rows(body: Rows, header: list[Cell], mark: str) -> list[str]:
    """Removes repeated headers, footnotes and totals from `body`, and says which it removed."""
    dropped = {"repeats of the header": [n for n, row in body.items() if row == header]}
    last = max((n for n, row in body.items() if _filled(row) > 1), default=math.inf)
    # A word after a hash is an id if it has a digit, or if fuller rows begin with such words too.
    has_ids = any(re.fullmatch(r"#\S+", str(row[0])) and _filled(row) > 1 for row in body.values())
    an_id = re.compile(r"#\w\S*" if has_ids else r"#(?=\S*\d)\S+")
    dropped["notes"] = [
        n
        for n, row in body.items()
        if _filled(row) == 1 < _filled(header)
        and not any(map(_is_value, row))
        and not an_id.fullmatch(str(row[0]))
        and (str(row[0]).startswith("#") or (n > last and (len(row) == 1 or last + 1 not in body)))
    ]
    for n in {n for numbers in dropped.values() for n in numbers}:
        del body[n]
    dropped["totals"], suspects = _totals(body, mark)
    for n in dropped["totals"]:
        del body[n]
    notes = [f"Rows left out as {what}: {listed(ns)}." for what, ns in dropped.items() if ns]
    if suspects:
        notes.append(
            "Rows that look like totals, but are not the sum of those above and so are counted as"
            f" data: {listed(suspects)}. If they are totals, leave them out by `rowid`."
        )
    return notes


def _totals(body: Rows, mark: str) -> tuple[list[int], list[int]]:
    """The rows that add up those above them, and the rows that only look as if they did."""
    last = max(body, default=0)
    candidates = {n for n, row in body.items() if _is_labelled_total(row)}
    totals: list[int] = []
    if not candidates and not (body and body[last][0] == ""):
        return [], []
    overall: dict[int, float] = {}
    group: dict[int, float] = {}
    for n, row in body.items():
        values = {i: value for i, cell in enumerate(row) if (value := number(cell, mark))}
        is_bare = n == last and len(body) > 2 and row[0] == "" and len(values) == _filled(row)
        if is_bare and _matches(values, overall):
            candidates.add(n)
        if (n in candidates or is_bare) and any(_adds_up(row, values, s) for s in (group, overall)):
            totals.append(n)
            group = {}
            continue
        follows_last_total = totals and not group and n > max(candidates, default=0)
        if follows_last_total and _is_labelled_average(row):
            totals.append(n)
            continue
        values[_ROW_COUNT] = 1
        for sums in (group, overall):
            sums.update({i: sums.get(i, 0) + value for i, value in values.items()})
    return totals, sorted(candidates - set(totals))


def _matches(values: dict[int, float], sums: dict[int, float]) -> list[float]:
    return [value for i, value in values.items() if abs(sums.get(i, 0) - value) < 0.011]


def _adds_up(row: list[Cell], values: dict[int, float], sums: dict[int, float]) -> bool:
    """A total may hold averages too. It then needs two of three signs that a match is no chance."""
    matches = _matches(values, sums)
    if not matches or len(matches) == len(values):
        return bool(matches)
    is_plain = any(_TOTAL.fullmatch(re.sub(r"(?i)^grand |\W+$", "", str(cell))) for cell in row)
    least = 10 if _is_labelled_total(row) else 100
    is_telling = any(abs(value) >= least or value % 1 for value in matches)
    return is_plain + is_telling + (sums.get(_ROW_COUNT, 0) > 1) >= 2


def _is_labelled_total(row: list[Cell]) -> bool:
    if not any(isinstance(cell, str) and len(cell) < 40 and _TOTAL.search(cell) for cell in row):
        return False
    words = [cell for cell in row if cell != "" and not _is_number(cell)]
    return len(words) == 1 or (len(words) == 2 and "" in row)


def _is_labelled_average(row: list[Cell]) -> bool:
    words = [str(cell) for cell in row if cell != "" and not _is_number(cell)]
    return len(words) == 1 and bool(_AVERAGE.fullmatch(words[0]))


def _is_number(cell: Cell) -> bool:
    return any(number(cell, mark) is not None for mark in ".,")


def _is_value(cell: Cell) -> bool:
    """Whether a cell is a number or a date. A year is neither, since it often heads a column."""
    if re.fullmatch(r"(19|20)\d\d", str(cell)):
        return False
    return _is_number(cell) or any(iso_date(cell, order) for order in ("dmy", "mdy"))


def _filled(row: list[Cell]) -> int:
    return len(row) - row.count("")


def _extent(row: list[Cell]) -> int:
    """The row's length without the empty cells at its end."""
    return next((index for index in range(len(row), 0, -1) if row[index - 1] != ""), 0)
