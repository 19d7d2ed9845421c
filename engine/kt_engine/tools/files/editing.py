"""`write`, `edit` and `multi_edit`. A model's diff is applied by content, not by line numbers."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from io import BytesIO
from itertools import accumulate

from pydantic import BaseModel, ConfigDict

from kt_engine.tools.files.factory import file_tool, scope_of
from kt_engine.tools.files.lines import as_text, line_end, split_lines, without_end
from kt_engine.tools.files.scope import LARGEST_WHOLE
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.tool import ArgumentError, ToolContext, ToolError


class Edit(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)

    old: str
    new: str
    replace_all: bool = False


@file_tool(repeatable=True)
def write(setup: ToolSetup, context: ToolContext, path: str, content: str) -> str:
    """Create or overwrite a text file.

    It is written in UTF-8, exactly as given. Missing folders are made. If someone else has changed
    the file since you read it, you have to read it again first.
    """
    data = content.encode()
    scope_of(setup, context).write(path, BytesIO(data))
    return f"Wrote {len(data)} bytes to {path}."


@file_tool()
def edit(
    setup: ToolSetup,
    context: ToolContext,
    path: str,
    old: str | None = None,
    new: str | None = None,
    replace_all: bool = False,
    diff: str | None = None,
) -> str:
    """Replace the exact text old with new in a file, or apply a unified diff.

    `old` must occur once, unless `replace_all` is set. A `diff` covers this one file, and its
    hunks are found by their content, so their line numbers may be off. Write plain line feeds:
    the file keeps its own line ends and encoding.
    """
    if diff and not old and not new:
        change = as_text(lambda text: apply_diff(text, diff))
    elif not diff and old is not None and new is not None:
        change = as_text(lambda text: _replace(text, old, new, replace_all))
    else:
        raise ArgumentError("give either `old` and `new`, or `diff`")
    scope_of(setup, context).update(path, change)
    return f"Edited {path}."


@file_tool()
def multi_edit(setup: ToolSetup, context: ToolContext, path: str, edits: list[Edit]) -> str:
    """Make several replacements in one file, all or none.

    Each works as in `edit`, on the text that those before it left.
    """
    if not edits:
        raise ArgumentError("`edits` is empty")

    def change(text: str) -> str:
        for number, one in enumerate(edits, 1):
            try:
                text = _replace(text, one.old, one.new, one.replace_all)
            except ToolError as error:
                raise ToolError(f"Edit {number} failed, so none was made. {error}") from None
        return text

    scope_of(setup, context).update(path, as_text(change))
    return f"Edited {path}."


def _replace(text: str, old: str, new: str, replace_all: bool) -> str:
    """Either kind of line end matches the other, and those outside a match stay as they are."""
    if not old:
        raise ToolError("`old` is empty. Quote the text to replace, or use write.")
    runs = text.split("\r\n")
    plain, old = "\n".join(runs), old.replace("\r\n", "\n")
    new = new.replace("\r\n", "\n").replace("\n", line_end(text))
    count = plain.count(old)
    if not count:
        raise ToolError("`old` is not in the file. Read it, and copy the text with its spacing.")
    if not replace_all and plain.find(old, plain.find(old) + 1) >= 0:
        raise ToolError(
            f"`old` occurs {max(count, 2)} times. Quote more around it, or set `replace_all`."
        )
    if len(text) + count * (len(new) - len(old)) > LARGEST_WHOLE:
        raise ToolError(f"That would make the file larger than {LARGEST_WHOLE >> 20} MB.")
    returns = [end - 1 for end in accumulate(len(run) + 1 for run in runs[:-1])]

    def in_text(position: int) -> int:
        return position + bisect_left(returns, position)

    kept, start = [], 0
    for part in plain.split(old):
        kept.append(text[in_text(start) : in_text(start + len(part))])
        start += len(part) + len(old)
    return new.join(kept)


@dataclass(slots=True)
class _Hunk:
    start: int | None
    """The line number in its header."""
    lines: list[tuple[str, str]] = field(default_factory=list)
    """Each with its sign: space, `-` or `+`."""
    final_newline: bool | None = None
    """Whether the file is to end in one, if the hunk says."""


def apply_diff(text: str, diff: str) -> str:
    end = line_end(text)
    final_newline = not text or text.endswith("\n")
    lines = split_lines(text if final_newline else text + end)
    result: list[str] = []
    done = 0
    for number, hunk in enumerate(_parse_diff(diff), 1):
        position = _find_hunk(hunk, lines, done, number)
        result += lines[done:position]
        for sign, line in hunk.lines:
            if sign != "-":
                result.append(line + end if sign == "+" else lines[position])
            position += sign != "+"
        done = position
        if hunk.final_newline is not None:
            final_newline = hunk.final_newline
    patched = "".join(result + lines[done:])
    return patched if final_newline else without_end(patched)


def _parse_diff(diff: str) -> list[_Hunk]:
    if len(re.findall(r"(?m)^--- .*\n\+\+\+ .*\n@@", diff)) > 1:
        raise ToolError("The diff covers several files. Make one call for each.")
    hunks: list[_Hunk] = []
    for line in map(without_end, split_lines(diff.rstrip("\r\n"))):
        if line.startswith("@@"):
            numbers = re.match(r"@@ -(\d{1,12})", line)
            hunks.append(_Hunk(int(numbers[1]) if numbers else None))
        elif not hunks:
            continue  # the file's header
        elif line.startswith("\\") and hunks[-1].lines:  # "No newline at end of file"
            hunks[-1].final_newline = hunks[-1].lines[-1][0] == "-"
        elif line[:1] in " -+":
            hunks[-1].lines.append((line[:1] or " ", line[1:]))
        else:
            raise ToolError(f"A line of a hunk must start with a space, - or +: {line[:80]!r}")
    if not any(sign != " " for hunk in hunks for sign, _ in hunk.lines):
        raise ToolError("The diff changes nothing. It needs an @@ line, then lines with - or +.")
    return hunks


def _find_hunk(hunk: _Hunk, lines: list[str], first: int, number: int) -> int:
    """The index at which a hunk fits, from `first` on. Its header chooses among several."""
    old = [line for sign, line in hunk.lines if sign != "+"]
    if not old:
        position = (hunk.start or 0) if lines else 0
        if first <= position <= len(lines) and (hunk.start is not None or not lines):
            return position
        raise ToolError(f"Hunk {number} needs a line of context, to say where it goes.")
    wanted = "\n".join(["", *old, ""])
    rest = "\n".join(["", *map(without_end, lines[first:]), ""])
    stated = max((hunk.start or 0) - 1, first)
    split = sum(len(without_end(line)) + 1 for line in lines[first:stated])
    after = rest.find(wanted, split)
    other = rest.rfind(wanted, 0, split + len(wanted) - 1) if hunk.start else rest.rfind(wanted)
    places = {first + rest.count("\n", 0, found) for found in (after, other) if found >= 0}
    if not places:
        raise ToolError(
            f"Hunk {number} does not fit, so nothing was changed. Read the file, copy its lines"
            " exactly, and keep the hunks in its order."
        )
    if len(places) > 1 and not hunk.start:
        raise ToolError(f"Hunk {number} fits in several places. Give it more context.")
    return min(places, key=lambda place: (abs(place - stated), place))
