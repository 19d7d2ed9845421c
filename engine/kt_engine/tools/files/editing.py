"""`write`, `edit` and `multi_edit`."""

from bisect import bisect_left
from io import BytesIO
from itertools import accumulate

from pydantic import BaseModel, ConfigDict

from kt_engine.tools.files.diffs import apply_diff
from kt_engine.tools.files.encoding import as_text, line_end
from kt_engine.tools.files.factory import file_tool, scope_of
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

    It is written in UTF-8, exactly as given. Missing folders are made.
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
