"""Unified diffs, as models write them: the content is right, and the numbers may not be."""

import re
from dataclasses import dataclass, field

from kt_engine.tools.files.encoding import line_end
from kt_engine.tools.files.lines import split_lines, without_end
from kt_engine.tools.tool import ToolError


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
    for number, hunk in enumerate(_parse(diff), 1):
        position = _find(hunk, lines, done, number)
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


def _parse(diff: str) -> list[_Hunk]:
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


def _find(hunk: _Hunk, lines: list[str], first: int, number: int) -> int:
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
