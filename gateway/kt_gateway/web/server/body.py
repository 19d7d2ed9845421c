"""Reads a request's body and parses its JSON, within limits.

JSON has limits of its own, since many small values cost far more than their bytes suggest.
"""

import json

from aiohttp import web
from pydantic_core import from_json

from kt_gateway.core.request_body import receive
from kt_gateway.web.server.errors import ApiError

_DEEPEST = 64
_MOST_VALUES = 50_000
_MOST_MARKS = 250_000
_PIECE = 2**20  # even in a thread, counting holds up every chat until it returns


async def read_body(request: web.Request, limit: int) -> bytes:
    if (body := await receive(request, limit)) is None:
        text = "the body is cut short, or not as its Content-Encoding says. Send it again"
        raise ApiError(400, "invalid_request", text)
    if len(body) > limit:
        text = f"the body is over the limit of {limit / 2**20:.2g} MB. Send less at a time"
        raise ApiError(413, "too_large", text)
    return body


def check_marks(raw: bytes) -> None:
    """Refuses JSON with too many values before it is parsed, since parsing cannot be interrupted.

    Commas and brackets within strings count too.
    """
    starts = range(0, len(raw), _PIECE)
    if sum(raw.count(mark, at, at + _PIECE) for at in starts for mark in b",[{") > _MOST_MARKS:
        raise _too_large(f"{_MOST_MARKS:,} commas and opening brackets")


def decoded(raw: bytes) -> object:
    check_marks(raw)
    try:
        body = from_json(raw, cache_strings=False)  # several times as quick, with a picture in it
    except ValueError:
        body = _leniently(raw)
    _check_shape(body)
    return body


def _leniently(raw: bytes) -> object:
    """This takes an empty body too, a byte order mark, UTF-16, and half of a surrogate pair."""
    try:
        return json.loads(raw.strip() or b"{}")
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        text = f"the body is not JSON ({error}). Send a JSON object, in UTF-8"
        raise ApiError(400, "invalid_request", text) from None


def _check_shape(body: object) -> None:
    level, count = [body], 0
    for _ in range(_DEEPEST + 1):
        holders = [value for value in level if isinstance(value, dict | list)]
        if not holders:
            return
        if (count := count + sum(map(len, holders))) > _MOST_VALUES:
            raise _too_large(f"{_MOST_VALUES:,} values")
        level = [v for each in holders for v in (each.values() if isinstance(each, dict) else each)]
    raise _too_deep()


def _too_large(limit: str) -> ApiError:
    return ApiError(413, "too_large", f"the body has over {limit}. Send less at a time")


def _too_deep() -> ApiError:
    text = f"the body is not JSON that is at most {_DEEPEST} deep. Nest it less"
    return ApiError(400, "invalid_request", text)
