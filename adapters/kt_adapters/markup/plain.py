"""Text with no formatting, which is also every other dialect's fallback."""

from collections.abc import Sequence

from kt_adapters.markup.blocks import Block, with_targets
from kt_adapters.markup.render import render
from kt_adapters.messages import Chunk, Pings


def plain_text(markdown: str, limit: int, pings: Pings) -> list[Chunk]:
    """Bullets, numbers and aligned tables. A link's target follows its label."""
    return render(markdown, limit, _write)


def _write(blocks: Sequence[Block]) -> Chunk:
    text = plain(blocks, quote="> ")
    return Chunk(text, text)


def plain(blocks: Sequence[Block], quote: str = "") -> str:
    parts = []
    for block in blocks:
        first, rest = margins(block)
        text = first + with_targets(block.runs).replace("\n", "\n" + rest)
        if block.quoted:
            text = quote + text.replace("\n", "\n" + quote)
        parts += ["\n" if block.tight else "\n\n", text]
    return "".join(parts[1:])


def margins(block: Block, bullet: str = "•") -> tuple[str, str]:
    """What its lists put before a block's first line, and before the others."""
    if block.kind == "code" or not block.path:  # code is copied, so it gains no indentation
        return "", ""
    indent = "   " * sum(not container.is_quote for container in block.path)
    if not block.opens:
        return indent, indent
    item = block.path[-1]
    return f"{indent[3:]}{bullet if item.number is None else item.marker} ", indent
