"""A request's body, within a limit."""

from aiohttp import web

from kt_engine.util.streams import read_bounded
from kt_gateway.web.server.errors import ApiError


async def read_body(request: web.Request, limit: int) -> bytes:
    """`request.read()` would unpack and copy a large one in one go, while every chat waited."""
    try:
        body = await read_bounded(request.content.iter_any(), limit)
    except (web.RequestPayloadError, ConnectionError):
        request.content.feed_eof()  # or aiohttp reads on, and logs the same error as a crash
        request.protocol.close()
        text = "the body is cut short, or not as its Content-Encoding says. Send it again"
        raise ApiError(400, "invalid_request", text) from None
    if len(body) > limit:
        text = f"the body is over the limit of {limit / 2**20:.2g} MB. Send less at a time"
        raise ApiError(413, "too_large", text)
    return body
