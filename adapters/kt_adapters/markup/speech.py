"""A reply as it is read aloud: with no markup, no blocks of code and no addresses."""

import re
from collections.abc import Sequence

from kt_adapters.markup.blocks import URL, Block, text_of
from kt_adapters.markup.render import render
from kt_adapters.messages import Chunk

_ANY_TARGET = re.compile(r".*")


def spoken(markdown: str, limit: int) -> str:
    """Of a longer reply, it gives as much of the start as fits the limit."""
    chunks = render(markdown, limit, _write, links=_ANY_TARGET)
    return next((chunk.text for chunk in chunks if any(map(str.isalnum, chunk.text))), "")


def _write(blocks: Sequence[Block]) -> Chunk:
    lines = (text_of(block.runs) for block in blocks if block.kind not in ("code", "rule"))
    text = URL.sub("", "\n".join(lines)).replace(" │ ", ", ").strip()
    return Chunk(text, text)
