"""Markdown, rendered and split for each platform."""

from kt_adapters.messages import Chunk, Pings


def plain_text(markdown: str, limit: int, pings: Pings) -> list[Chunk]:
    size = limit // 2
    pieces = [markdown[at : at + size] for at in range(0, len(markdown), size)]
    return [Chunk(piece, piece) for piece in pieces if piece.strip()]


spans = discord_markdown = slack_markdown = html = plain_text
