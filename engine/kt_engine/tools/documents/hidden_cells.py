"""Finds the rows and columns that the author of an `.xlsx` file has hidden."""

from dataclasses import dataclass, field
from io import BytesIO
from xml.etree.ElementTree import Element, fromstring, iterparse
from zipfile import ZipFile

from kt_engine.tools.documents.archives import linked_parts
from kt_engine.tools.documents.detection import ZIP

_INDEX = "xl/workbook.xml"
_MOST_COLUMNS = 16_384


@dataclass(frozen=True, slots=True)
class HiddenCells:
    """Rows and columns are counted from 1."""

    rows: set[int] = field(default_factory=set)
    columns: set[int] = field(default_factory=set)


def hidden_cells(data: bytes, sheet: str) -> HiddenCells:
    """A filter or a folded group is only a view of the sheet, so it does not count as hiding."""
    hidden, row = HiddenCells(), 0
    if not data.startswith(ZIP) or _INDEX not in (archive := ZipFile(BytesIO(data))).namelist():
        return hidden
    part = _part_of(archive, sheet)
    if b"hidden=" not in (xml := archive.read(part)):
        return hidden
    for _, element in iterparse(BytesIO(xml)):
        if element.tag.endswith("}row"):
            row = int(element.get("r", row + 1))
            if _is_hidden(element):
                hidden.rows.add(row)
            element.clear()
        elif element.tag.endswith("}col") and _is_hidden(element):
            last = min(int(element.attrib["max"]), _MOST_COLUMNS)
            hidden.columns.update(range(int(element.attrib["min"]), last + 1))
    # Excel marks the rows that a filter leaves out in the same way as those hidden by hand.
    tables = [name for name in linked_parts(archive, part).values() if "/tables/" in name]
    if any(b"filterColumn" in each for each in (xml, *map(archive.read, tables))):
        hidden.rows.clear()
    return hidden


def _part_of(archive: ZipFile, sheet: str) -> str:
    entries = fromstring(archive.read(_INDEX)).iterfind("{*}sheets/*")
    entry = next(each for each in entries if each.get("name") == sheet)
    link = next(value for key, value in entry.items() if key.endswith("}id"))
    return linked_parts(archive, _INDEX)[link]


def _is_hidden(element: Element) -> bool:
    return element.get("hidden") in ("1", "true") and element.get("outlineLevel", "0") == "0"
