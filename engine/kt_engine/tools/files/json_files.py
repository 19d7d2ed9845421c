"""`json_read` and `json_write`, and JSON files for the tools that build on them."""

import json
import re
from collections.abc import Callable
from typing import Any

from kt_engine.tools.files.encoding import as_text, line_end, text_of
from kt_engine.tools.files.factory import file_tool, scope_of
from kt_engine.tools.files.lines import ROOM
from kt_engine.tools.files.scope import FileScope
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ToolContext, ToolError
from kt_engine.util.text import well_formed

_Step = str | int
_NEW_FILE = b"{\n  }\n"  # an empty object, which also sets the indent
_STEP = re.compile(r'\.?(?:\[(-?\d{1,12})\]|\["([^"]*)"\]|([^.\[]+))')


@file_tool(read_only=True, repeatable=True)
def json_read(setup: ToolSetup, context: ToolContext, path: str, query: str = "") -> str:
    """Read a JSON file, or the part at a query such as users[0].name.

    Write a key that has a dot in it as ["a.b"]. A negative index counts from the end.
    """
    value = load(scope_of(setup, context), path)
    for step in _steps(query):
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
    steps = _steps(query)

    def change(document: Any) -> Any:
        if not steps:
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

    update(scope_of(setup, context), path, change, default=_NEW_FILE)
    return f"Set {query or 'the content'} in {path}."


def load(scope: FileScope, path: str) -> Any:
    return _parse(text_of(scope.read(path)).text)


def update(
    scope: FileScope, path: str, change: Callable[[Any], Any], *, default: bytes | None = None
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

    scope.update(path, as_text(rewrite), default=default)


def _parse(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The file is not valid JSON ({error}). Use read to see it.") from None


def _steps(query: str) -> list[_Step]:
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
