"""Small helpers that several platforms share. None of them imports an SDK."""

import asyncio
import logging
import re
from collections.abc import AsyncIterator, Awaitable, Hashable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import TypeVar

from aiohttp import ClientConnectorError, ClientHttpProxyError, ConnectionTimeoutError

from kt_adapters.errors import Refused

log = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

NEVER_CONNECTED = (ClientConnectorError, ClientHttpProxyError, ConnectionTimeoutError)
"""After one of these errors, it is certain that the request did not go out."""

# The end of what may stand before the name of someone who is being spoken to.
_BEFORE_A_CALL = re.compile(
    r"(?:\A|[\n,.!?…。，、！？]|\b(?:hi|hey|hello|yo|thanks|thank you|morning))[\s*_~]*\Z",
    re.IGNORECASE,
)


class BoundedDict(dict[K, V]):
    """A dict that forgets its oldest entry when it is full."""

    def __init__(self, size: int) -> None:
        self._size = size

    def __setitem__(self, key: K, value: V) -> None:
        self.pop(key, None)
        super().__setitem__(key, value)
        if len(self) > self._size:
            del self[next(iter(self))]


def backoff(failures: int, first: float, longest: float, *, factor: float = 2) -> float:
    """The pause is `first` after no earlier failures, and grows by `factor` with each."""
    return min(first * factor ** min(failures, 32), longest)


def printable(name: str, stand_in: str = " ") -> str:
    """Replaces each character that could break a header or disguise the name."""
    return "".join(char if char.isprintable() else stand_in for char in name)


def calls_on(before: str, after: str) -> bool:
    """Whether a message speaks to the first person it mentions, given the text on either side.

    "@Ana lunch?" and "Good point, @Ana" do. "Assign it to @Ana" does not, and nor does a name
    alone, which may be the answer to a question.
    """
    return bool((before + after).strip(" .") and _BEFORE_A_CALL.search(before[-80:]))


async def unless_refused(read: Awaitable[V]) -> V | None:
    try:
        return await read
    except Refused:
        return None


@contextmanager
def skipping_failed_room_event() -> Iterator[None]:
    """Log an error and go on. Raising it would hold up the messages, which matter more."""
    try:
        yield
    except Exception as error:
        log.warning("Skipped a room event: %r", error)


@asynccontextmanager
async def task_group() -> AsyncIterator[asyncio.TaskGroup]:
    """A `TaskGroup` that raises its first error unwrapped, as the gateway expects of `listen`."""
    try:
        async with asyncio.TaskGroup() as tasks:
            yield tasks
    except ExceptionGroup as group:
        first = group.exceptions[0]
        raise first from first.__cause__
