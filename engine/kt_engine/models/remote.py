"""A model behind an HTTP API: what the OpenAI and Anthropic providers have in common."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from dataclasses import replace
from typing import Any

import aiohttp
import httpx2
from yarl import URL

from kt_engine.models.exchange import Exchange, Json
from kt_engine.models.faults import Dropped, disconnected, reported
from kt_engine.models.history import ImageFilter, Pictures, older_half, suspects
from kt_engine.models.images import without_oversized
from kt_engine.models.model import Delta, Fault, ModelError, ModelRequest, TextChunk, length_of
from kt_engine.models.settings import ModelSettings
from kt_engine.util.proxies import proxy_for
from kt_engine.util.threads import MANY_RECORDS, computed
from kt_engine.util.tls import certificates

# To aiohttp, 0 is no limit. The SDKs' own limit would queue calls where nobody can see it.
_LIMITS = httpx2.Limits(max_connections=0, keepalive_expiry=30)
_LONGEST_ANSWER = 2_000_000  # bytes, with reasoning and calls. Some servers set no limit
_FEW_EVENTS = 10  # After more, thousands may be waiting, and other chats must not wait for all.


class _TooLarge(ModelError):
    """The request had too many bytes, whatever its tokens."""


def refusal(body: object, status: int | None, headers: Mapping[str, str]) -> ModelError:
    """The error that an HTTP response stands for."""
    error = reported(body, status, headers)
    is_too_large = status == 413 and error.fault is Fault.REJECTED
    return _TooLarge(error.fault, str(error)) if is_too_large else error


class RemoteModel(ABC):
    """Streams answers from an HTTP API, and retries without the images that it rejects."""

    def __init__(self, settings: ModelSettings, exchange: type[Exchange]) -> None:
        self._settings = settings
        self._exchange = exchange
        self._images = ImageFilter(vision=settings.vision)

    @abstractmethod
    def events(self, path: str, body: Json) -> AsyncGenerator[list[Json], None]:
        """Post through the SDK, raising its errors as `ModelError`, and yield what arrives.

        Events stay plain dicts: building the SDK's types for each would double a call's CPU.
        """

    @abstractmethod
    async def close(self) -> None: ...

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Delta, None]:
        oversized = self._images.oversized(request.messages)
        while True:
            messages = without_oversized(request.messages, oversized, request.context)
            pictures = await self._images.load(messages)
            shorter = replace(request, messages=messages)
            try:
                async with aclosing(self._answer(shorter, pictures)) as deltas:
                    async for delta in deltas:
                        if oversized:  # Only now is it known that they were the cause.
                            self._images.remember_oversized(oversized)
                            oversized = set()
                        yield delta
                return
            except _TooLarge:
                if not pictures:
                    raise
                oversized |= older_half(messages, pictures)

    async def _answer(
        self, request: ModelRequest, pictures: Pictures
    ) -> AsyncGenerator[Delta, None]:
        rejections: list[ModelError] = []
        for left_out in suspects(request.messages, pictures):
            sent = {image: data for image, data in pictures.items() if image not in left_out}
            exchange = self._exchange(self._settings, sent)
            began = False
            try:
                async with aclosing(self._deltas(exchange, request)) as deltas:
                    async for delta in deltas:
                        began = True
                        yield delta
            except ModelError as error:
                if began or error.fault is not Fault.REJECTED or isinstance(error, _TooLarge):
                    raise
                rejections.append(error)
                continue
            self._images.reject(left_out)  # only now is it known that they were the cause
            with _classified():
                last = exchange.finish()
            for delta in last:
                yield delta
            return
        raise rejections[-1]

    async def _deltas(
        self, exchange: Exchange, request: ModelRequest
    ) -> AsyncGenerator[Delta, None]:
        is_large = len(request.messages) > MANY_RECORDS
        written = await computed(lambda: exchange.body(request), is_large=is_large)
        merged = written | self._settings.extra_body
        body = {key: value for key, value in merged.items() if value is not None}
        room = _LONGEST_ANSWER
        with _classified():
            for may_resend in (True, False):
                try:
                    async with aclosing(self.events(exchange.path, body)) as arrivals:
                        async for events in arrivals:
                            may_resend = False
                            for delta in _read_together(exchange, events):
                                yield delta
                                room -= max(length_of(delta), 1)
                            if room <= 0:
                                exchange.end("length")
                                break
                            if len(events) > _FEW_EVENTS:
                                await asyncio.sleep(0)
                    return
                except Dropped:
                    # A kept connection can be closing just as it is reused: llama.cpp closes
                    # each after its stream. That is no outage, so it costs no retry and no wait.
                    if not may_resend:
                        raise


def _read_together(exchange: Exchange, events: list[Json]) -> Iterator[Delta]:
    """Text that arrived together is passed on as one chunk, since each chunk has a cost."""
    deltas = []
    try:
        for event in events:
            if delta := exchange.read(event):
                deltas.append(delta)
    finally:  # What came before an error has been paid for, and is shown.
        text = "".join([delta.text for delta in deltas if isinstance(delta, TextChunk)])
        yield from [delta for delta in deltas if not isinstance(delta, TextChunk)]
        if text:
            yield TextChunk(text)


@contextmanager
def _classified() -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, aiohttp.ClientError) as error:  # those the SDKs let through
        raise disconnected(error) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        detail = f"the answer could not be read ({type(error).__name__})"
        raise ModelError(Fault.BAD_ANSWER, detail) from error


def connection(base_url: str) -> dict[str, Any]:
    """The options of an SDK's HTTP client, which would read the proxy variables in its own way."""
    proxy = proxy_for(URL(base_url))
    via = str(proxy) if proxy else None
    return {"limits": _LIMITS, "verify": certificates(), "proxy": via, "trust_env": False}


def timeout(settings: ModelSettings) -> httpx2.Timeout:
    """Only connecting is timed here. Waiting for the model is timed by deltas, not by bytes."""
    return httpx2.Timeout(None, connect=settings.timeouts.connect)


def headers(settings: ModelSettings, key: str, omit: object) -> dict[str, Any]:
    """With no key, an SDK must be told to `omit` the header, or it finds a key of its own."""
    own = {name.title(): value.get_secret_value() for name, value in settings.headers.items()}
    return own if key else {"Authorization": omit, **own}
