"""Reads a column's cells as numbers, dates or text, however a spreadsheet has spelled them."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time
from functools import partial
from typing import Literal

from kt_engine.tools.documents.workbooks import Cell, Duration

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy"]

_MISSING = {"", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", "none"}
_MORE_CURRENCIES = "AUD|BRL|CAD|CNY|CZK|DKK|HKD|HUF|INR|JPY|MXN|NOK|NZD|PLN|SEK|SGD|ZAR"
_CURRENCY = re.compile(
    r"R\$|\b(?:US|CA?|AU?|NZ|HK|MX|S)\$|[$€£¥₹₽₩]|\b(?:USD|EUR|GBP|CHF|kr|zł)\b"
    # These codes also begin ids, such as CAD-101 and CAD 101, so an amount there needs its cents.
    rf"|(?<=\d\s)(?:{_MORE_CURRENCIES})$|^(?:{_MORE_CURRENCIES})(?=\s.*[.,]\d\d$)"
)
_NUMBER = {
    mark: re.compile(
        rf"[-+]?(\d+|[1-9]\d{{0,2}}([{group}'’\s]\d{{{least},3}})*[{group}'’\s]\d{{3}}"
        rf"|(?=[{mark}]\d))([{mark}]\d+)?([eE][-+]\d+)?"
    )
    for mark, group, least in ((".", ",", 2), (",", ".", 3))  # India writes 12,34,567.
}
_IP_ADDRESS = re.compile(r"\.".join([r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"] * 4))
_TIME = re.compile(r"\d+:\d\d(:\d\d)?")
_CODE = re.compile(r"0\d+|\d{16,}|\+\d{8,}")  # These would lose something as numbers.
_DATE = re.compile(
    r"(\d{1,4}|[A-Za-z]{3,9})([-/. ])[ ]?(\d{1,2}|[A-Za-z]{3,9})[-/., ]+(\d{1,4})"
    r"(?:,? +(\d{1,2}):(\d\d)(?::(\d\d))? ?([AaPp][Mm])?)?"
)
_WITH_OFFSET = re.compile(r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?) ?([-+]\d\d):?(\d\d)?")
_MONTHS = re.findall(
    r"\w+", "january february march april may june july august september october november december"
)


@dataclass(frozen=True, slots=True)
class Column:
    kind: Literal["number", "date", "text"]
    values: list[Cell | None]
    note: str = ""
    """What to tell whoever uses the column."""
    doubt: str = ""
    """Why the column cannot be used until the caller says how it is spelled."""


def read_column(
    cells: list[Cell], rows: list[int], mark: DecimalMark | None, order: DateOrder | None
) -> Column:
    """`rows` has each cell's row number. `mark` and `order` decide only what is ambiguous."""
    distinct = [cell for cell in dict.fromkeys(cells) if str(cell).lower() not in _MISSING]
    texts = [cell for cell in distinct if isinstance(cell, str)]
    has_codes = any(map(_CODE.fullmatch, texts)) and not any(
        key in text and number(text, key) is not None for text in texts for key in ".,"
    )
    # In German, 2.100.100.100 is a number. Only the other cells can tell it from an address.
    others = [text for text in texts if not _IP_ADDRESS.fullmatch(text)]
    has_addresses = others != texts and not any("." in t and number(t, ",") for t in others)
    if not (has_codes or has_addresses):
        numbers = {key: partial(number, mark=key) for key in ".,"}
        if column := _read_as("number", cells, rows, distinct, numbers, mark):
            return column
    dates = {key: partial(iso_date, order=key) for key in ("dmy", "mdy")}
    if column := _read_as("date", cells, rows, distinct, dates, order):
        return column
    shown = [str(cell) if isinstance(cell, Duration) else cell for cell in cells]
    has_times = any(map(_TIME.fullmatch, texts))
    note = "times are text, so a sum or an average would drop their minutes" if has_times else ""
    return Column("text", [None if cell == "" else cell for cell in shown], note)


def _read_as(
    kind: Literal["number", "date"],
    cells: list[Cell],
    rows: list[int],
    distinct: list[Cell],
    spellings: Mapping[str, Callable[[Cell], Cell | None]],
    chosen: str | None,
) -> Column | None:
    """Tries both spellings of a kind. Returns None if most cells are of neither."""
    readings = {
        key: {cell: value for cell in distinct if (value := parse(cell)) is not None}
        for key, parse in spellings.items()
    }
    best, other = sorted(readings, key=lambda key: (-len(readings[key]), key != chosen))
    values, rival = readings[best], readings[other]
    strays = {cell for cell in distinct if cell not in values and cell not in rival}
    if sum(cell in strays for cell in cells) >= sum(cell in values for cell in cells):
        return None

    def where(cell: Cell) -> str:
        return f"{str(cell)[:60]!r} in row {rows[cells.index(cell)]}"

    option = "decimal" if kind == "number" else "dates"
    fix = f'Find out which is meant, and pass {option}="{best}" or {option}="{other}".'
    mixed = [cell for cell in rival if cell not in values]
    unclear = [cell for cell in values if rival.get(cell, values[cell]) != values[cell]]
    doubt = ""
    if mixed and unclear:
        doubt = (
            f"it mixes two spellings, as {where(mixed[0])} shows, so {where(unclear[0])} could be"
            " read in two ways. The file has to be corrected."
        )
    elif unclear and len(values) == len(rival) and not chosen:
        cell = unclear[0]
        doubt = f"{where(cell)} could be {values[cell]} or {rival[cell]}. {fix}"
    notes = []
    if strays:
        first = next(cell for cell in distinct if cell in strays)
        notes.append(
            f"cells that are no {kind} stay text, which falsifies a sum, an average or an order"
            f" ({sum(cell in strays for cell in cells)} of them, such as {where(first)})"
        )
    if kind == "number":
        notes += _unit_notes([cell for cell in values if isinstance(cell, str)])
        if any(isinstance(cell, Duration) for cell in cells):
            notes.append("durations are hours, so 7:30 is 7.5")
    known = rival | values | {cell: cell for cell in strays}
    return Column(kind, [known.get(cell) for cell in cells], "; ".join(notes), doubt)


def _unit_notes(texts: list[str]) -> list[str]:
    notes = ["percentages are fractions, so 15% is 0.15"] if "%" in "".join(texts) else []
    if len(currencies := sorted({sign for text in texts for sign in _CURRENCY.findall(text)})) > 1:
        notes.append(f"it mixes the currencies {', '.join(currencies)}, whose signs were dropped")
    return notes


def number(cell: Cell, mark: str) -> int | float | None:
    """The cell's value if `mark` is the decimal mark, or None if it is then no number."""
    if not isinstance(cell, str):
        return cell
    text = _CURRENCY.sub("", cell).replace("−", "-").strip()
    if text.endswith("-") or (text.startswith("(") and text.endswith(")")):
        text = "-" + text.removesuffix("-").strip("() ")
    digits = text.removesuffix("%").rstrip().replace("- ", "-")
    if len(digits) > 40 or not _NUMBER[mark].fullmatch(digits):
        return None
    plain = re.sub(rf"[^-+\deE{mark}]", "", digits).replace(",", ".")
    if text.endswith("%"):
        return float(f"{float(plain) / 100:.15g}")
    return int(plain) if len(plain) < 19 and plain.lstrip("+-").isdigit() else float(plain)


def iso_date(cell: Cell, order: str) -> str | None:
    """The cell as YYYY-MM-DD with any time, or None if it is no date in that order."""
    text = str(cell)
    if found := _WITH_OFFSET.fullmatch(text):  # SQLite knows an offset only as -05:00.
        return f"{found[1]}{found[2]}:{found[3] or '00'}"
    if re.match(r"\d{4}-\d\d-\d\d(T|$| \d\d:\d\d:\d\d[-+.Z])", text):
        return text
    if not (found := _DATE.fullmatch(text)):
        return None
    first, separator, second, year, hour, minute, seconds, half = found.groups()
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, year
    elif first.isalpha() or (order == "mdy" and separator != "." and second.isdigit()):
        month, day = first, second
    else:
        day, month = first, second
    is_version = separator == "." and len(year) == 2 and len(day + month) < 4
    if len(year) not in (2, 4) or is_version or (separator == " " and month.isdigit()):
        return None
    with suppress(ValueError, StopIteration):
        named = (n for n, name in enumerate(_MONTHS, 1) if name.startswith(month.lower()))
        century = 0 if len(year) == 4 else 1900 if int(year) > 68 else 2000
        value = date(century + int(year), int(month) if month.isdigit() else next(named), int(day))
        if not hour:
            return str(value)
        hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
        return f"{value} {time(hours, int(minute), int(seconds or 0))}"
    return None


def decimal_mark(texts: list[str]) -> DecimalMark | None:
    """The mark that a table's unambiguous numbers agree on."""
    marks: set[DecimalMark] = set()
    for text in texts:
        point, comma = number(text, "."), number(text, ",")
        if (point is None) != (comma is None) and not _IP_ADDRESS.fullmatch(text):
            marks.add("," if point is None else ".")
    return marks.pop() if len(marks) == 1 else None
