"""Reads an HTTP body that could be of any size."""

from collections.abc import AsyncIterable
from io import BytesIO


async def read_bounded(pieces: AsyncIterable[bytes], limit: int) -> bytes:
    """Stops one byte past `limit`, so a result longer than that means that there was more."""
    body = BytesIO()  # It hands over its content with no copy, which would hold up every chat.
    async for piece in pieces:
        body.write(piece[: limit + 1 - body.tell()])
        if body.tell() > limit:
            break
    return body.getvalue()
