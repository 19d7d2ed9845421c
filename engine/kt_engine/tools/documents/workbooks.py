"""The sheets of an Excel or OpenDocument workbook, as rows of values or as Markdown tables."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, time, timedelta
from io import BytesIO
from zipfile import ZipFile

from kt_engine.tools.documents.detection import ZIP
from kt_engine.tools.documents.hidden_cells import HiddenCells, hidden_cells
from kt_engine.tools.documents.paging import lacking, paged
from kt_engine.tools.documents.records import DocumentSection, ParsedDocument, ReadOptions

Cell = str | int | float
Merge = tuple[tuple[int, int], tuple[int, int]]
"""The row and column of a merged area's first cell and of its last, counted from 0."""

_MOST_CELLS = 1_000_000
_UNCALCULATED = re.compile(rb"</f>\s*(<v\s*/>|<v></v>)?\s*</c>")
_TEXT_FORMULA = re.compile(rb'<c [^>]*t="str"[^>]*><f')


class Duration(float):
    """A number of hours, which is shown as 37:30:00."""

    def __str__(self) -> str:
        minutes, seconds = divmod(round(abs(self) * 3600), 60)
        return f"{'-' * (self < 0)}{minutes // 60}:{minutes % 60:02}:{seconds:02}"


class Workbook:
    def __init__(self, data: bytes, *, hidden: bool = True) -> None:
        from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

        self._data = data
        self._book = CalamineWorkbook.from_filelike(BytesIO(data))
        sheets = self._book.sheets_metadata
        if not hidden:
            sheets = [sheet for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
        self.names = [sheet.name for sheet in sheets if sheet.typ == SheetTypeEnum.WorkSheet]
        self.merges: dict[str, list[Merge]] = {}
        """By sheet, once its rows have been read."""

    def rows(self, name: str) -> list[list[Cell]]:
        """All rows from the first, so that their numbers are those that Excel shows."""
        from python_calamine import MergedCellsNotSupported

        try:
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=True)
            self.merges[name] = sheet.merged_cell_ranges
        except MergedCellsNotSupported:
            sheet = self._book.get_sheet_by_name(name, load_merged_cells=False)
            self.merges[name] = []
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        timed = {i for row in rows for i, value in enumerate(row) if isinstance(value, timedelta)}
        return [[_cell(value, i in timed) for i, value in enumerate(row)] for row in rows]

    def hidden_cells(self, name: str) -> HiddenCells:
        return hidden_cells(self._data, name, self._book.sheet_names.index(name))

    def lacks(self) -> Iterator[str]:
        """Sentences on what the workbook has that its rows do not."""
        if not self._data.startswith(ZIP):
            return
        archive = ZipFile(BytesIO(self._data))
        names = archive.namelist()
        sheets = (archive.read(name) for name in names if name.startswith("xl/worksheets/sheet"))
        if any(_UNCALCULATED.search(_TEXT_FORMULA.sub(b"", xml)) for xml in sheets):
            yield "Some formulas have no stored result, so their cells are empty here."
        if any(re.match(r"xl/(comments|charts/|media/)", name) for name in names):
            yield "Left out: any comments, charts and pictures."


def read(data: bytes, options: ReadOptions) -> ParsedDocument:
    book = Workbook(data, hidden=options.hidden)
    cuts: dict[int, str] = {}

    def section(number: int) -> DocumentSection:
        name = book.names[number - 1]
        rows = book.rows(name)
        if not options.hidden:
            rows = _without(book.hidden_cells(name), rows)
        rows = [row for row in rows if any(cell != "" for cell in row)]
        most = _MOST_CELLS // len(rows[0]) if rows else 0
        if len(rows) > most:
            cuts[number] = f"Left out: {len(rows) - most:,} rows at the end of sheet {name}."
        return DocumentSection(f"sheet {name}", markdown_table(rows[:most]))

    document = paged("sheet", len(book.names), section, options)
    if document.next_page:
        names = ", ".join(f"{number} {name}" for number, name in enumerate(book.names, 1))
        document = replace(document, left_out=f"{document.left_out} The sheets are: {names[:300]}.")
    cuts.pop(document.next_page or 0, None)
    return lacking(document, " ".join([*cuts.values(), *book.lacks()]))


def markdown_table(rows: list[list[Cell]]) -> str:
    """The first row is the header."""
    lines = [
        "| " + " | ".join(" ".join(str(c).split()).replace("|", r"\|") for c in row) + " |"
        for row in rows
    ]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]]) if rows else ""


def _without(hidden: HiddenCells, rows: list[list[Cell]]) -> list[list[Cell]]:
    return [
        [cell for column, cell in enumerate(row, 1) if column not in hidden.columns]
        for number, row in enumerate(rows, 1)
        if number not in hidden.rows
    ]


def _cell(value: object, among_durations: bool) -> Cell:
    from python_calamine import CellError

    if isinstance(value, float):  # Excel keeps 15 digits, and stores whole numbers as floats.
        return int(value) if value.is_integer() and abs(value) < 1e15 else float(f"{value:.15g}")
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, time) and among_durations:  # Excel takes a typed 7:30 for a time of day.
        value = timedelta(hours=value.hour, minutes=value.minute, seconds=value.second)
    if isinstance(value, timedelta):
        return Duration(value / timedelta(hours=1))
    if isinstance(value, CellError):
        return value.value
    return value if type(value) is int else str(value)
