"""`notebook_read` and `notebook_edit`, for Jupyter's format 4."""

import re
import secrets
from collections.abc import Iterator
from typing import Any, Literal

from kt_engine.tools.files import json_files
from kt_engine.tools.files.factory import file_tool, scope_of
from kt_engine.tools.files.lines import page, split_lines
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ArgumentError, ToolContext, ToolError

_LONGEST_OUTPUT = 2000
_FIRST_WITH_IDS = 5  # the minor version of the format

_Cell = dict[str, Any]


@file_tool(read_only=True, repeatable=True)
def notebook_read(
    setup: ToolSetup,
    context: ToolContext,
    path: str,
    offset: int = 1,
    limit: int | None = None,
    column: int = 1,
) -> str:
    """Read a Jupyter notebook's cells and their outputs.

    Cells count from 0. Long outputs are cut, and those that are not text are only named.
    `offset`, `limit` and `column` page through the listing, as in `read`.
    """
    cells = _cells(json_files.load(scope_of(setup, context), path))
    try:
        return page(_listing(cells), offset, limit, column)
    except (TypeError, AttributeError):
        raise ToolError("The notebook has a damaged cell. Use json_read to see it.") from None


@file_tool()
def notebook_edit(
    setup: ToolSetup,
    context: ToolContext,
    path: str,
    cell: int,
    source: str | None = None,
    action: Literal["replace", "insert", "delete"] = "replace",
    cell_type: Literal["code", "markdown", "raw"] | None = None,
) -> str:
    """Replace, insert or delete a cell of a Jupyter notebook. Cells count from 0.

    An inserted cell gets the number `cell`, and is code unless `cell_type` says otherwise. A
    replaced cell loses its outputs. Nothing is run.
    """
    if source is None and action != "delete":
        raise ArgumentError(f"`source` is needed to {action} a cell")

    def change(notebook: Any) -> Any:
        cells = _cells(notebook)
        if not 0 <= cell < len(cells) + (action == "insert"):
            raise ToolError(f"There is no cell {cell}. The notebook has {len(cells)}, from 0.")
        if action == "delete":
            del cells[cell]
            return notebook
        if action == "insert":
            has_ids = notebook.get("nbformat_minor", 0) >= _FIRST_WITH_IDS
            cells.insert(cell, {"id": secrets.token_hex(4)} if has_ids else {})
        cells[cell] = _filled(cells[cell], source or "", cell_type)
        return notebook

    json_files.update(scope_of(setup, context), path, change)
    return f"Edited {path}."


def _cells(notebook: Any) -> list[_Cell]:
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
        raise ToolError("The file is not a Jupyter notebook of format 4.")
    return cells


def _filled(old: _Cell, source: str, kind: str | None) -> _Cell:
    """With just the keys that the format allows for its kind, in the order that Jupyter saves."""
    kind = kind or old.get("cell_type", "code")
    cell = {"metadata": {}, **old, "cell_type": kind, "source": split_lines(source)}
    code_only: _Cell = {"execution_count": None, "outputs": []}
    unfit = {"attachments"} if kind == "code" else set(code_only)
    return {key: value for key, value in sorted((cell | code_only).items()) if key not in unfit}


def _listing(cells: list[_Cell]) -> Iterator[str]:
    for number, cell in enumerate(cells):
        yield f"--- cell {number} ({cell.get('cell_type')}) ---\n"
        yield from _lines("".join(cell.get("source", "")))
        for output in cell.get("outputs", ()):
            text = _output_text(output)
            yield "--- output ---\n"
            yield from _lines(text[:_LONGEST_OUTPUT] + " [cut]" * (len(text) > _LONGEST_OUTPUT))


def _lines(text: str) -> list[str]:
    return split_lines(text.removesuffix("\n") + "\n")


def _output_text(output: dict[str, Any]) -> str:
    data = output.get("data", {})
    if output.get("output_type") == "error":
        parts = [f"{output.get('ename')}: {output.get('evalue')}", *output.get("traceback", ())]
    else:
        parts = [f"[{kind}]" for kind in data if kind != "text/plain"]
        parts.append("".join(output.get("text") or data.get("text/plain", "")))
    return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(filter(None, parts)))  # terminal colours
