"""News between nodes, over LISTEN and NOTIFY.

It only makes things quick. Whatever is lost here is in the store, where each part also looks.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Literal

import asyncpg
from pydantic import Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass

from kt_engine.errors import StoreError
from kt_engine.runtime.cluster.signals import RemoteSignal
from kt_engine.session.parties import Address, SessionId
from kt_engine.store.database import Database, Statement

log = logging.getLogger(__name__)

_CHANNEL = "kt_gateway"
_PIECE = 7800  # a notification holds under 8,000 bytes
_MOST_UNSENT = 20_000
_GATHER_SECONDS = 0.025
_CHECK_SECONDS = 3


@dataclass(frozen=True, slots=True)
class NewInput:
    """The session has new input."""

    session: SessionId
    node: str | None = None
    """The node that is to tell Temporal, unless the session still runs there."""
    kind: Literal["ring"] = "ring"


@dataclass(frozen=True, slots=True)
class NewOutput:
    """The address has something in the outbox."""

    address: Address
    kind: Literal["mail"] = "mail"


@dataclass(frozen=True, slots=True)
class Leaving:
    """The node that says this is about to stop."""

    kind: Literal["leaving"] = "leaving"


News = RemoteSignal | NewInput | NewOutput | Leaving
Listener = Callable[[str, News], None]
"""Gets each piece of news, after the name of the node that told it."""
_BATCH = TypeAdapter(list[Annotated[News, Field(discriminator="kind")]])


class Bus:
    """Sends this node's news to the others in batches, and listens for theirs."""

    def __init__(self, url: str, database: Database, node: str) -> None:
        self._url = url
        self._database = database
        self._node = node
        self._unsent: deque[News] = deque(maxlen=_MOST_UNSENT)
        self._wakeup = asyncio.Event()
        self._pieces: list[str] = []

    def tell(self, news: News) -> None:
        self._unsent.append(news)
        self._wakeup.set()

    async def publish(self) -> None:
        """Send what `tell` has queued, until cancelled."""
        while await self._wakeup.wait():
            await self.flush()
            await asyncio.sleep(_GATHER_SECONDS)

    async def flush(self) -> None:
        """One transaction's notifications arrive together and in order."""
        self._wakeup.clear()
        batch, self._unsent = list(self._unsent), deque(maxlen=_MOST_UNSENT)
        if not batch:
            return
        text = _BATCH.dump_json(batch, ensure_ascii=True).decode()
        starts = range(0, len(text), _PIECE)
        pieces = (
            f"{self._node} {number} {len(starts)} {text[start : start + _PIECE]}"
            for number, start in enumerate(starts, 1)
        )
        with suppress(StoreError):
            await self._database.commit(
                *(Statement("SELECT pg_notify(?, ?)", [_CHANNEL, piece]) for piece in pieces)
            )

    async def listen(self, hear: Listener) -> None:
        """Pass the other nodes' news to `hear`, until cancelled."""
        while True:
            connection = None
            try:
                connection = await asyncpg.connect(self._url, timeout=_CHECK_SECONDS)
                await connection.add_listener(_CHANNEL, lambda *said: self._take(said[-1], hear))
                while await connection.fetchval("SELECT 1", timeout=2 * _CHECK_SECONDS):
                    await asyncio.sleep(_CHECK_SECONDS)
            except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
                log.debug("Not listening to the other nodes: %r", error)
            finally:
                if connection:
                    connection.terminate()
            await asyncio.sleep(1)

    def _take(self, payload: str, hear: Listener) -> None:
        node, number, count, text = payload.split(" ", 3)
        if node == self._node:
            return
        self._pieces = [*(self._pieces if number != "1" else ()), text]
        if number == count:
            try:
                for news in _BATCH.validate_json("".join(self._pieces)):
                    hear(node, news)
            except (ValidationError, StoreError):
                log.warning("Node %s cannot be understood. Is it of a later release?", node)
