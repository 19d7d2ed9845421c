"""What differs between the one gateway of a data folder and a node among several."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol

from aiohttp import web

from kt_engine.errors import ConfigError
from kt_engine.runtime.runner import Runner, Work
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from kt_gateway.config.load import Config
from kt_gateway.core.leases import Leases, SoleLeases
from kt_gateway.core.services import Services


class Node(Protocol):
    @property
    def leases(self) -> Leases: ...

    @property
    def runner(self) -> Callable[[Work], Runner] | None:
        """None for the engine's own."""

    @property
    def trouble(self) -> str | None:
        """Why nothing can be accepted, or answered, just now."""

    def joined(self, services: Services, *, serves: bool) -> AbstractAsyncContextManager[None]:
        """It is in touch with any others for the length of the block."""

    def takes_requests(self, app: web.Application) -> None: ...

    def listens_at(self, url: str) -> None: ...

    async def recover(self) -> None:
        """Another process may have written something."""


class SoleNode:
    runner = None

    def __init__(self, store: Store) -> None:
        self.leases = SoleLeases(store)
        self._database = store.database

    @property
    def trouble(self) -> str | None:
        trouble = self._database.trouble if isinstance(self._database, Sqlite) else None
        return trouble.cause if trouble else None

    @asynccontextmanager
    async def joined(self, services: Services, *, serves: bool) -> AsyncIterator[None]:
        self._engine = services.engine
        yield

    def takes_requests(self, app: web.Application) -> None:
        pass

    def listens_at(self, url: str) -> None:
        pass

    async def recover(self) -> None:
        await self._engine.recover()


def node_for(config: Config, store: Store) -> Node:
    if not (cluster := config.settings.cluster):
        return SoleNode(store)
    try:
        from kt_gateway.app.cluster.node import ClusterNode
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"`cluster:` needs {error.name}. Install kt-gateway with its `cluster` extra"
        ) from None
    return ClusterNode(cluster, config.settings, store)
