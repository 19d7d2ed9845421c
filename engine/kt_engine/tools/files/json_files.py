"""The tools for JSON files, and for Jupyter notebooks of format 4, which are JSON too."""

import json
import re
import secrets
from collections.abc import Callable, Iterator
from typing import Any, Literal

from kt_engine.tools.files.factory import file_tool, scope_of
from kt_engine.tools.files.lines import ROOM, as_text, line_end, page, split_lines, text_of
from kt_engine.tools.files.scope import FileScope
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ArgumentError, ToolContext, ToolError
from kt_engine.util.text import well_formed

_Step = str | int
_NEW_FILE = b"{\n  }\n"  # an empty object, which also sets the indent
_STEP = re.compile(r'\.?(?:\[(-?\d{1,12})\]|\["([^"]*)"\]|([^.\[]+))')
_LONGEST_OUTPUT = 2000
_FIRST_WITH_IDS = 5  # the minor version of the format

_Cell = dict[str, Any]


@file_tool(read_only=True, repeatable=True)
def json_read(setup: ToolSetup, context: ToolContext, path: str, query: str = "") -> str:
    """Read a JSON file, or the part at a query such as users[0].name.

    Write a key that has a dot in it as ["a.b"]. A negative index counts from the end.
    """
    value = load(scope_of(setup, context), path)
    for step in _steps(query, value):
        value = _child(value, step)
    text = well_formed(json.dumps(value, ensure_ascii=False))
    if len(text) > ROOM:
        return f"{text[:ROOM]}\n[There is more. Ask for a part with `query`: {_outline(value)}.]"
    return text


@file_tool(repeatable=True)
def json_write(
    setup: ToolSetup, context: ToolContext, path: str, value: Any, query: str = ""
) -> str:
    """Set the value at a query such as users[0].name in a JSON file, or the whole of it.

    A missing file and missing objects on the way are made. The index just past a list's end
    appends. `value` is stored as given, so a string stays a string.
    """
    merges = bool(_steps(query))

    def change(document: Any) -> Any:
        if not (steps := _steps(query, document)):
            return value
        holder = document
        for step in steps[:-1]:
            if isinstance(holder, dict) and isinstance(step, str):
                holder.setdefault(step, {})
            holder = _child(holder, step)
        last = steps[-1]
        if isinstance(holder, list) and last == len(holder):
            holder.append(None)
        elif not (isinstance(holder, dict) and isinstance(last, str)):
            _child(holder, last)
        holder[last] = value
        return document

    update(scope_of(setup, context), path, change, default=_NEW_FILE, merges=merges)
    return f"Set {query or 'the content'} in {path}."


def load(scope: FileScope, path: str) -> Any:
    return _parse(text_of(scope.read(path, shown=True)).text)


def update(
    scope: FileScope,
    path: str,
    change: Callable[[Any], Any],
    *,
    merges: bool,
    default: bytes | None = None,
) -> None:
    """The file keeps its order of keys, its indent and its line ends."""

    def rewrite(text: str) -> str:
        document = change(_parse(text))
        indent = re.search(r"\n([ \t]+)", text)
        try:
            new = json.dumps(
                document,
                indent=indent[1] if indent else None,
                ensure_ascii=text.isascii() and "\\u" in text,
                allow_nan=False,
            )
        except ValueError:
            raise ToolError("JSON has no NaN or Infinity. Use null or a string.") from None
        return (new + ("\n" if text.endswith("\n") else "")).replace("\n", line_end(text))

    scope.update(path, as_text(rewrite), default=default, merges=merges)


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The file is not valid JSON ({error}). Use read to see it.") from None


def _steps(query: str, document: Any = None) -> list[_Step]:
    """A leading `$` is the whole document, as in JSONPath, unless the document has such a key."""
    if not (isinstance(document, dict) and "$" in document):
        query = re.sub(r"^\$(?=[.\[]|$)", "", query)
    query = query.removesuffix(".")
    if _STEP.sub("", query):
        raise ToolError('Write the query like users[0].name, or ["a.b"] for a key with a dot.')
    return [int(index) if index else quoted or key for index, quoted, key in _STEP.findall(query)]


def _child(value: Any, step: _Step) -> Any:
    if isinstance(value, dict) and step in value:
        return value[step]
    if isinstance(value, list) and isinstance(step, int) and -len(value) <= step < len(value):
        return value[step]
    raise ToolError(f"There is no {step!r} in {_outline(value)}.")


def _outline(value: Any) -> str:
    if isinstance(value, dict):
        return f"an object with the keys {list(value)!r:.500}"
    if isinstance(value, list):
        return f"a list of {len(value)}, indexed as [0]"
    return f"the value {json.dumps(value):.80}"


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
    cells = _cells(load(scope_of(setup, context), path))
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

    update(scope_of(setup, context), path, change, merges=False)  # The cells may have moved.
    return f"Edited {path}."


def _cells(notebook: Any) -> list[_Cell]:
    cells = notebook.get("cells") if isinstance(notebook, dict) else None
    if not isinstance(cells, list) or not all(isinstance(cell, dict) for cell in cells):
        raise ToolError("The file is not a Jupyter notebook of format 4.")
    return cells


def _filled(old: _Cell, source: str, kind: str | None) -> _Cell:
    """Builds a cell with just the keys that its kind allows, in the order that Jupyter saves."""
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
            mark = " [cut]" if len(text) > _LONGEST_OUTPUT else ""
            yield from _lines(text[:_LONGEST_OUTPUT] + mark)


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
