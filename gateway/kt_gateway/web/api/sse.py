"""Answers that are streams of server-sent events."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from aiohttp import web
from pydantic import BaseModel

from kt_engine.errors import KTError
from kt_engine.util.clock import Clock
from kt_gateway.web.server.errors import ApiError

T = TypeVar("T", bound=BaseModel)

_HEARTBEAT_SECONDS = 15
_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"}


@dataclass(frozen=True, slots=True)
class Frame(Generic[T]):
    data: T
    id: int | None = None


@dataclass(frozen=True, slots=True)
class Stream(Generic[T]):
    frames: AsyncGenerator[Frame[T] | None, None]
    """None now and then, while there is nothing to send."""
    headers: Mapping[str, str] = field(default_factory=dict)
    last_word: str | None = None
    """Sent when the frames have ended well."""


async def send(request: web.Request, stream: Stream[T], clock: Clock) -> web.StreamResponse:
    response = web.StreamResponse(headers={**_HEADERS, **stream.headers})
    with suppress(ConnectionError):
        async with aclosing(_encoded(stream, clock)) as pieces:
            async for piece in pieces:  # begun before all else, so that it will be wound up
                if request.transport is None:
                    break
                await response.prepare(request)
                if piece:
                    await response.write(piece.encode())
    return response


async def _encoded(stream: Stream[T], clock: Clock) -> AsyncGenerator[str, None]:
    beat_at = 0.0
    try:
        async with aclosing(stream.frames) as frames:
            async for frame in frames:
                if frame is None and clock.now() < beat_at:
                    yield ""
                    continue
                beat_at = clock.now() + _HEARTBEAT_SECONDS
                yield _event(frame.data.model_dump_json(), frame.id) if frame else ":\n\n"
    except KTError as error:
        yield _event(ApiError.of(error).body.model_dump_json())
    else:
        if stream.last_word:
            yield _event(stream.last_word)


def _event(data: str, id: int | None = None) -> str:
    # JSON leaves these as they are, and some clients end a line at them.
    for separator in "\x85\u2028\u2029":
        data = data.replace(separator, f"\\u{ord(separator):04x}")
    return ("" if id is None else f"id: {id}\n") + f"data: {data}\n\n"
