"""What differs between the one gateway of a data folder and a node among several."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from kt_engine.runtime.runner import Runner, Work
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from kt_gateway.core.leases import Leases, SoleLeases
from kt_gateway.core.services import Services


class Node:
    """The only gateway of a data folder, which holds every lease. `ClusterNode` overrides this."""

    runner: Callable[[Work], Runner] | None = None
    """What makes the runner of turns, or None to use the engine's own."""

    def __init__(self, store: Store) -> None:
        self.leases: Leases = SoleLeases(store)
        self._database = store.database

    @property
    def trouble(self) -> str | None:
        """Why nothing can be accepted, or answered, just now."""
        trouble = self._database.trouble if isinstance(self._database, Sqlite) else None
        return trouble.cause if trouble else None

    @asynccontextmanager
    async def joined(self, services: Services, *, serves: bool) -> AsyncIterator[None]:
        """Stay in touch with any other nodes for the length of the block."""
        self._services = services
        yield

    def takes_requests(self, app: web.Application) -> None:
        pass

    def listens_at(self, url: str) -> None:
        pass

    async def recover(self) -> None:
        """Called when another process may have stored work."""
        await self._services.engine.recover()
