"""Finds the rows and columns that the author of a workbook has hidden.

A filter or a folded group is only a view of the sheet, so it does not count as hiding.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from io import BytesIO
from struct import unpack_from
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from kt_engine.tools.documents.archives import linked_parts
from kt_engine.tools.documents.detection import OLE, ZIP
from kt_engine.tools.documents.old_office import sheet_records

_XLSX_INDEX = "xl/workbook.xml"
_ODS_CONTENT = "content.xml"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_XLS_ROW, _XLS_COLUMNS, _XLS_FILTER_IS_ON = 0x208, 0x7D, 0x9B
_XLS_ROW_HIDDEN, _XLS_ROW_FOLDED = 0x20, 0x7
_XLS_COLUMN_HIDDEN, _XLS_COLUMN_FOLDED = 0x1, 0x700
_MOST_ROWS = 1_048_576
_MOST_COLUMNS = 16_384


@dataclass(frozen=True, slots=True)
class HiddenCells:
    """Rows and columns are counted from 1."""

    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)


def hidden_cells(data: bytes, sheet: str, position: int) -> HiddenCells:
    if data.startswith(OLE):
        return _in_xls(data, position)
    if data.startswith(ZIP):
        archive = ZipFile(BytesIO(data))
        if _XLSX_INDEX in archive.namelist():
            return _in_xlsx(archive, sheet)
        if _ODS_CONTENT in archive.namelist():
            return _in_ods(archive.read(_ODS_CONTENT), sheet)
    return HiddenCells()


def _in_xlsx(archive: ZipFile, sheet: str) -> HiddenCells:
    part = _sheet_part(archive, sheet)
    if b"hidden=" not in (xml := archive.read(part)):
        return HiddenCells()
    rows: set[int] = set()
    columns: set[int] = set()
    row = 0
    for _, element in iterparse(BytesIO(xml)):
        if element.tag.endswith("}row"):
            row = int(element.get("r", row + 1))
            if _is_hidden(element):
                rows.add(row)
            element.clear()
        elif element.tag.endswith("}col") and _is_hidden(element):
            last = min(int(element.attrib["max"]), _MOST_COLUMNS)
            columns.update(range(int(element.attrib["min"]), last + 1))
    worksheet = element  # The root is the last element to end.
    # Excel marks the rows that a filter leaves out in the same way as those hidden by hand.
    tables = [name for name in linked_parts(archive, part).values() if "/tables/" in name]
    for root in (worksheet, *(fromstring(archive.read(name)) for name in tables)):
        filtered = _filtered_rows(root)
        rows = {row for row in rows if row not in filtered}
    return HiddenCells(rows, columns)


def _sheet_part(archive: ZipFile, sheet: str) -> str:
    entries = fromstring(archive.read(_XLSX_INDEX)).iterfind("{*}sheets/*")
    entry = next(each for each in entries if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    return linked_parts(archive, _XLSX_INDEX)[link]


def _is_hidden(element: Element) -> bool:
    return element.get("hidden") in ("1", "true") and element.get("outlineLevel", "0") == "0"


def _filtered_rows(sheet_or_table: Element) -> range:
    """The rows that its filter covers, if one is on."""
    active = sheet_or_table.find("{*}autoFilter/{*}filterColumn/..")
    numbers = re.findall(r"\d+", active.get("ref", "")) if active is not None else []
    return range(int(numbers[0]), int(numbers[-1]) + 1) if numbers else range(0)


def _in_xls(data: bytes, position: int) -> HiddenCells:
    rows: set[int] = set()
    columns: set[int] = set()
    is_filtered = False
    for kind, record in sheet_records(data, position):
        if kind == _XLS_ROW:
            row, flags = unpack_from("<H10xH", record)
            if flags & _XLS_ROW_HIDDEN and not flags & _XLS_ROW_FOLDED:
                rows.add(row + 1)
        elif kind == _XLS_COLUMNS:
            first, last, flags = unpack_from("<HH4xH", record)
            if flags & _XLS_COLUMN_HIDDEN and not flags & _XLS_COLUMN_FOLDED:
                columns.update(range(first + 1, last + 2))
        is_filtered |= kind == _XLS_FILTER_IS_ON
    return HiddenCells(set() if is_filtered else rows, columns)


def _in_ods(xml: bytes, sheet: str) -> HiddenCells:
    if b'"collapse"' not in xml:
        return HiddenCells()
    tables = fromstring(xml).iter(f"{_TABLE}table")
    table = next(each for each in tables if each.get(f"{_TABLE}name") == sheet)
    return HiddenCells(
        set(_collapsed(table, "row", _MOST_ROWS)), set(_collapsed(table, "column", _MOST_COLUMNS))
    )


def _collapsed(table: Element, kind: str, most: int) -> Iterator[int]:
    """The numbers of the hidden rows or columns. One element can stand for several of them."""
    tag = f"{_TABLE}table-{kind}"
    grouped = set(table.iterfind(f".//{tag}-group//{tag}"))
    first = 1
    for element in table.iter(tag):
        count = int(element.get(f"{_TABLE}number-{kind}s-repeated", 1))
        if element.get(f"{_TABLE}visibility") == "collapse" and element not in grouped:
            yield from range(first, min(first + count, most + 1))
        first += count
