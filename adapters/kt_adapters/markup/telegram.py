"""Text with its formatting beside it, as Telegram's entities need."""

from collections.abc import Iterable, Sequence

from kt_adapters.markup.blocks import CODE, Block, TextRun, embolden, peel, text_of, units, without
from kt_adapters.markup.render import PUBLIC_WEB, margins, plain, render
from kt_adapters.messages import Chunk, Pings, Span, Style

_MOST_SPANS = 100
_MOST_BYTES = 32_768
_KEEPS_INDENT = "\u2060\n"  # the server trims a message, and with it the first line of code


def spans(markdown: str, limit: int, pings: Pings) -> list[Chunk]:
    """The visible text, and spans that are valid as Bot API entities."""
    return render(markdown, limit, _write, links=PUBLIC_WEB, accepts=_accepts)


def _accepts(chunk: Chunk) -> bool:
    # `plain` holds all the text and every link's target.
    return len(chunk.spans) <= _MOST_SPANS and len(chunk.plain.encode()) < _MOST_BYTES


class _SpanWriter:
    """Builds a chunk's text, and records the span of each style in it."""

    def __init__(self) -> None:
        self.parts: list[str] = []
        self.spans: list[Span] = []
        self.size = 0

    def add(self, text: str) -> None:
        self.parts.append(text)
        self.size += units(text)

    def mark(self, style: Style, start: int, detail: str = "") -> None:
        self.spans.append(Span(style, start, self.size - start, detail))

    def add_runs(self, runs: Iterable[TextRun], margin: str) -> None:
        for mark, inner in peel(runs):
            start = self.size
            if mark is None or mark.style == "bar":
                self.add(text_of(inner).replace("\n", "\n" + margin))
            else:
                self.add_runs(inner, margin)
                self.mark(mark.style, start, mark.detail if mark.style == "link" else "")

    def add_block(self, block: Block) -> None:
        start = self.size
        if block.kind == "code":
            self.add(text_of(block.runs))
            self.mark("pre", start, block.language)
        else:
            first, rest = margins(block)
            self.add(first)
            runs = embolden(block.runs) if block.kind == "heading" else block.runs
            self.add_runs(map(_code_alone, runs), rest)


def _write(blocks: Sequence[Block]) -> Chunk:
    writer = _SpanWriter()
    guard = _KEEPS_INDENT if blocks[0].runs[0].text[0].isspace() else ""
    writer.add(guard)
    quote_start = 0
    for index, block in enumerate(blocks):
        if index:
            writer.add("\n" if block.tight else "\n\n")
        quote = _outer_quote(blocks, index)
        if quote is not _outer_quote(blocks, index - 1):
            quote_start = writer.size
        writer.add_block(block)
        if quote and quote is not _outer_quote(blocks, index + 1):
            writer.mark("quote", quote_start)
    writer.spans.reverse()  # of two with the same extent, the outer one was made last
    writer.spans.sort(key=lambda span: (span.start, -span.length))
    return Chunk("".join(writer.parts), guard + plain(blocks), tuple(writer.spans))


def _outer_quote(blocks: Sequence[Block], index: int) -> object:
    """The outermost quote around a block. Telegram's quotes cannot nest, so only it is shown."""
    path = blocks[index].path if 0 <= index < len(blocks) else ()
    return next((container for container in path if container.is_quote), None)


def _code_alone(run: TextRun) -> TextRun:
    """Code can share its text with no other style, and a link matters more."""
    if CODE not in run.marks:
        return run
    linked = any(mark.style == "link" for mark in run.marks)
    return without(run, "code") if linked else TextRun(run.text, (CODE,))
