"""A reply as it is read aloud: with no markup, no blocks of code and no addresses."""

import re
from collections.abc import Sequence

from kt_adapters.markup.blocks import Block, text_of
from kt_adapters.markup.render import render
from kt_adapters.messages import Chunk

_ANY_TARGET = re.compile(r".*")
# Chinese and Japanese put no space after an address, though a part of one may be in their script.
_ADDRESS = re.compile(r"https?://((?<=[/=#])(?![!-~])\w+|[^\s<\u2e80-\uffff])+")


def spoken(markdown: str, limit: int) -> str:
    """Of a longer reply, it gives as much of the start as fits the limit."""
    words = ""
    for chunk in render(markdown, limit, _write, links=_ANY_TARGET):
        if len(more := f"{words}\n{chunk.text}".strip()) > limit:
            break
        words = more
    return words if any(map(str.isalnum, words)) else ""


def _write(blocks: Sequence[Block]) -> Chunk:
    lines = (text_of(block.runs) for block in blocks if block.kind not in ("code", "rule"))
    text = _ADDRESS.sub("", "\n".join(lines)).replace(" │ ", ", ").strip()
    return Chunk(text, text)
