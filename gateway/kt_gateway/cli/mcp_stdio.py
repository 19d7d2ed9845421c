"""`kt-gateway mcp`. A gateway that serves the data folder runs the turns, or else this does."""

import logging
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout
from dataclasses import replace

from mcp.server.stdio import stdio_server

from kt_engine.errors import KTError
from kt_engine.models.catalog import Models
from kt_engine.session.parties import SessionId
from kt_engine.util.background import in_background
from kt_gateway.app.creatures import load_creatures
from kt_gateway.app.wiring import build_services
from kt_gateway.config.load import Config
from kt_gateway.core.runs.pools import CALLERS, pool_limit
from kt_gateway.core.runs.runs import Runs
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.runs import Run
from kt_gateway.db.storage import open_store, server_of
from kt_gateway.web.api.questions import Question
from kt_gateway.web.mcp.run_client import RunClient
from kt_gateway.web.mcp.tools import build_server
from kt_gateway.web.server.caller import OPERATOR

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.2
_RESTART_SECONDS = 30
_WINDING_UP_SECONDS = 1


async def serve(config: Config) -> None:
    protocol = sys.stdout
    with redirect_stdout(sys.stderr):  # creatures' own code may print
        async with AsyncExitStack() as stack:
            server = build_server(await stack.enter_async_context(_client(config)))
            with redirect_stdout(protocol):
                incoming, outgoing = await stack.enter_async_context(stdio_server())
            await server.run(incoming, outgoing, server.create_initialization_options())


@asynccontextmanager
async def _client(config: Config) -> AsyncIterator[RunClient]:
    folder = DataFolder(config.data_dir)

    def limit(pool: str) -> int:
        """Only callers' runs start here, and only while no gateway is serving."""
        return pool_limit(config.settings, pool) if pool == CALLERS and not folder.server() else 0

    async with open_store(config) as store:
        models = Models(config.models, store.clock)
        joined = build_services(config, store, load_creatures(config, models), models, accounts={})
        engine = joined.engine
        runs = Runs(joined.store, limit, config.settings.timezone)
        services = replace(joined, runs=runs)
        if (server := await server_of(config, store)) or config.settings.cluster:
            log.info("The gateway (%s) runs the turns", server or "a cluster")
            engine.runner = _RemoteRunner()
            yield _RemoteRunClient(services, OPERATOR)
            return
        log.info("No gateway is serving %s, so turns run here, with no one to approve", folder.path)
        with engine.subscribed(runs.follow):
            async with engine.running(_WINDING_UP_SECONDS), in_background(runs.starter.run()):
                yield RunClient(services, OPERATOR)


class _RemoteRunner:
    """A runner that leaves it all to the gateway, which watches the database."""

    def start(self) -> None:
        pass

    def wake(self, session: SessionId, at: float | None = None) -> None:
        pass

    async def drain(self, seconds: float) -> None:
        pass


class _RemoteRunClient(RunClient):
    """Leaves runs to a gateway in another process, and fails if that one has stopped."""

    async def ask(self, question: Question) -> str:
        if not await self._is_served():
            raise self._gone()
        return await super().ask(question)

    async def result(self, id: str) -> Run | None:
        runs, clock = self.services.runs, self.services.store.clock
        seen_at = clock.now()
        while (run := await runs.result(id, _POLL_SECONDS)) and not run.is_over:
            if await self._is_served():
                seen_at = clock.now()
            elif clock.now() - seen_at > _RESTART_SECONDS:
                raise self._gone()
        return run

    async def _is_served(self) -> bool:
        return bool(await server_of(self.services.config, self.services.store))

    def _gone(self) -> KTError:
        return KTError(
            f"the gateway that served {self.services.config.data_dir} has stopped. Start it with"
            " `kt-gateway serve`, or restart this MCP server to run turns without it"
        )
