"""A rich message's blocks, as Markdown. The SDK does not know them, so they are read as JSON."""

from collections.abc import Iterator
from itertools import product

from kt_adapters.content import block_quote, lines, note, table, utc_time
from kt_adapters.telegram.fields import FILE_DETAILS, FILE_TYPES, Json

# Only the styles that change what the words mean are kept.
_STYLES = {
    "strikethrough": "~~{}~~",
    "code": "`{}`",
    "subscript": "_({})",
    "superscript": "^({})",
}
_TARGETS = ("url", "email_address", "phone_number")


def nodes(node: object) -> Iterator[Json]:
    """Every object within a rich message, in reading order."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for each in node:
            yield from nodes(each)


def markdown(blocks: list[Json]) -> str:
    return lines(*map(_captioned, blocks))


def _captioned(block: Json) -> str:
    caption = block.get("caption")
    if isinstance(caption, dict) and "type" not in caption:
        return lines(_block(block), _inline(caption.get("text")), _inline(caption.get("credit")))
    return lines(_block(block), _inline(caption), _inline(block.get("credit")))


def _block(block: Json) -> str:
    match block["type"]:
        case "paragraph" | "footer" | "thinking":
            return _inline(block["text"])
        case "mathematical_expression" | "anchor":
            return _inline(block)
        case "heading":
            return f"{'#' * block['size']} {_inline(block['text'])}"
        case "pre":
            return f"```{block.get('language', '')}\n{_inline(block['text'])}\n```"
        case "divider":
            return "---"
        case "list":
            return lines(*map(_item, block["items"]))
        case "table":
            return table(_grid(block["cells"]))
        case "blockquote":
            return block_quote(markdown(block["blocks"]))
        case "pullquote":
            return block_quote(_inline(block["text"]))
        case "details" | "collage" | "slideshow":
            return lines(_inline(block.get("summary")), markdown(block["blocks"]))
        case kind if kind in FILE_TYPES:
            return note(kind)  # It marks where the attached file stood.
        case kind:
            return note(kind, block, {"type", "caption", *FILE_DETAILS})


def _item(item: Json) -> str:
    box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
    return f"{item['label'] or '-'} {box}" + markdown(item["blocks"]).replace("\n", "\n   ")


def _grid(rows: list[list[Json]]) -> list[list[str]]:
    """A merged cell leaves the other places that it covers empty, so that columns stay aligned."""
    placed: dict[tuple[int, int], str] = {}
    for y, row in enumerate(rows):
        x = 0
        for cell in row:
            while (y, x) in placed:
                x += 1
            down = range(y, min(y + cell.get("rowspan", 1), len(rows)))
            placed |= dict.fromkeys(product(down, range(x, x + cell.get("colspan", 1))), "")
            placed[y, x] = _inline(cell.get("text"))
    width = max((x + 1 for _, x in placed), default=0)
    return [[placed.get((y, x), "") for x in range(width)] for y in range(len(rows))]


def _inline(node: str | list[Json] | Json | None) -> str:
    if isinstance(node, list):
        return "".join(map(_inline, node))
    if not isinstance(node, dict):
        return node or ""
    match node:
        case {"type": "anchor"}:
            return ""
        case {"type": "custom_emoji"}:
            return str(node["alternative_text"])
        case {"type": "mathematical_expression"}:
            return f"${node['expression']}$"
        case {"type": "date_time"}:
            return f"{_inline(node['text'])} ({utc_time(node['unix_time'])})"
        case {"text": inner}:
            text = _STYLES.get(node["type"], "{}").format(_inline(inner))
            hidden = [node[key] for key in _TARGETS if node.get(key, text) != text]
            return text + "".join(f" ({target})" for target in hidden)
    return note(node["type"], node, {"type", *FILE_DETAILS})
