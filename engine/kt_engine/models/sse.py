"""Reads a model's server-sent events, as many at a time as have arrived together.

The SDKs hand over one at a time, through several generators, which was most of a long answer's CPU.
"""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import suppress

import httpx2

from kt_engine.models.exchange import Json
from kt_engine.models.faults import parsed, presentable, reported
from kt_engine.models.model import Fault, ModelError

_DRAIN_SECONDS = 0.1


async def events_in(response: httpx2.Response) -> AsyncGenerator[list[Json], None]:
    """Yields no empty list. An error in the stream is raised after the events before it."""
    reads, decoder = response.aiter_bytes(), _Decoder()
    async for received in reads:
        for events in decoder.feed(received):
            yield events
        if decoder.is_done:
            await _drain(reads)
            return
    for events in decoder.feed(b"\n"):  # This completes a last line that ended in a bare CR.
        yield events
    kind = response.headers.get("content-type", "").partition(";")[0]
    if not decoder.has_begun and kind not in ("", "text/event-stream"):
        raise ModelError(Fault.BAD_ANSWER, presentable(f"the answer is {kind}, and not a stream"))


async def _drain(reads: AsyncIterator[bytes]) -> None:
    """The connection can be used again only if its response is read to the end."""
    with suppress(TimeoutError, httpx2.HTTPError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            async for _ in reads:
                await asyncio.sleep(0)


class _Decoder:
    def __init__(self) -> None:
        self.has_begun = self.is_done = False
        self._unfinished = bytearray()
        self._data: list[bytearray] = []
        self._name = bytearray()

    def feed(self, received: bytes) -> Iterator[list[Json]]:
        """Yields one list, if any event is complete."""
        self._unfinished += received
        if b"\n" not in received and b"\r" not in received:
            return
        lines, events = self._unfinished.splitlines(keepends=True), []
        self._unfinished = bytearray() if lines[-1].endswith(b"\n") else lines.pop()
        try:
            for line in lines:
                if line.startswith(b"data:"):
                    self._data.append(line[5:])
                elif line.startswith(b"event:"):
                    self._name = line[6:].strip()
                elif line.isspace() and isinstance(event := self._end_event(), dict):
                    if event.get("error"):
                        raise reported(event["error"])
                    events.append(event)
        finally:
            if events:
                yield events

    def _end_event(self) -> object:
        data, name = b"".join(self._data).decode().strip(), self._name
        self._data, self._name = [], bytearray()
        self.is_done = self.is_done or data.startswith("[DONE]")
        if self.is_done or not data or name == b"ping":
            return None
        if name == b"error":
            raise reported(parsed(data))
        self.has_begun = True
        return json.loads(data)
