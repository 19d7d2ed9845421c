"""Reads the body of a request, for webhooks, the API and Studio alike."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from kt_engine.util.streams import read_bounded

LARGE_BODY = 2**15
"""To parse more bytes than this outside a thread could hold up every chat."""


async def receive(request: web.Request, limit: int, seconds: float | None = None) -> bytes | None:
    """Reads up to one byte past `limit`. Returns None if the body is cut short, garbled or late.

    `request.read()` would unpack and copy a large one in one go, while every chat waited.
    """
    try:
        async with asyncio.timeout(seconds):
            return await read_bounded(request.content.iter_any(), limit)
    except (web.RequestPayloadError, HttpProcessingError, OSError):
        request.content.feed_eof()  # Otherwise aiohttp reads on, and logs this error as a crash.
        request.protocol.close()
        return None
