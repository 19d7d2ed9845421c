"""`kt-gateway mcp`. A gateway that serves the data folder runs the turns, or else this does."""

import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace

from mcp.server.stdio import stdio_server

from kt_engine.background import in_background
from kt_engine.creature.lineage import Lineage
from kt_engine.creature.locate import locate
from kt_engine.errors import KTError
from kt_engine.models.catalog import Models
from kt_engine.session.inputs import Stop
from kt_engine.store.database import GuardError
from kt_engine.store.store import Store
from kt_gateway.api.questions import Question, order_for
from kt_gateway.config.load import Config
from kt_gateway.creatures import load_creatures
from kt_gateway.data_folder import DataFolder
from kt_gateway.http.caller import OPERATOR
from kt_gateway.mcp_server.over_http import OwnDesk
from kt_gateway.mcp_server.tools import Desk, build_server
from kt_gateway.runs.accept import accept
from kt_gateway.runs.pools import CALLERS, pool_limit
from kt_gateway.runs.runs import Runs
from kt_gateway.services import Later
from kt_gateway.tables.ledger import Ledger, Run
from kt_gateway.wiring import join

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_RESTART_SECONDS = 30
_WINDING_UP_SECONDS = 1


async def serve(config: Config) -> None:
    protocol = sys.stdout
    with redirect_stdout(sys.stderr):  # creatures' own code may print
        descriptions = {name: _description(config, name) for name in config.creatures}
        async with DataFolder(config.data_dir).store() as store, AsyncExitStack() as stack:
            server = build_server(
                descriptions, await stack.enter_async_context(_desk(config, store))
            )
            with redirect_stdout(protocol):
                incoming, outgoing = await stack.enter_async_context(stdio_server())
            await server.run(incoming, outgoing, server.create_initialization_options())


def _description(config: Config, name: str) -> str:
    lineage = Lineage.load(locate(config.creatures[name], config.folder), os.environ)
    return lineage.value("description") or ""


@asynccontextmanager
async def _desk(config: Config, store: Store) -> AsyncIterator[Desk]:
    folder = DataFolder(config.data_dir)
    if server := folder.server():
        log.info("The gateway (%s) runs the turns", server)
        yield _GatewaysDesk(config, store)
        return
    log.info("No gateway is serving %s, so turns run here, with no one to approve", folder.path)

    def limit(pool: str) -> int:
        """Schedules and webhooks wait for a gateway. So does all else, once there is one."""
        return pool_limit(config.settings, pool) if pool == CALLERS and not folder.server() else 0

    models, later = Models(config.models, store.clock), Later()
    services = join(config, store, load_creatures(config, models, later), models, {})
    runs = Runs(services.engine, services.dispatcher, limit, config.settings.timezone)
    later.services = replace(services, runs=runs)
    with services.engine.subscribed(runs.follow):
        async with services.engine.running(_WINDING_UP_SECONDS), in_background(runs.starter.run()):
            yield OwnDesk(later.services, OPERATOR)


@dataclass(frozen=True, slots=True)
class _GatewaysDesk:
    """It writes to the database, which the gateway watches. So it needs no port and no token."""

    config: Config
    store: Store

    async def ask(self, question: Question) -> str:
        self._require_gateway()
        order = order_for(OPERATOR, question)
        receipt = await accept(self.store, order, zone=self.config.settings.timezone)
        assert receipt.run, "only a repeat may have none"
        return receipt.run

    async def result(self, run: str) -> Run | None:
        clock = self.store.clock
        seen_at = clock.now()
        while (found := await Ledger(self.store).get(run)) and not found.is_over:
            if DataFolder(self.config.data_dir).server():
                seen_at = clock.now()
            elif clock.now() - seen_at > _RESTART_SECONDS:
                self._require_gateway()
            await clock.sleep(_POLL_SECONDS)
        return found

    async def stop(self, run: str) -> None:
        store, ledger = self.store, Ledger(self.store)
        await store.database.commit(ledger.withdraw(run))
        if (found := await ledger.get(run)) and found.session:
            stop = store.inbox.put(found.session, Stop(found.source, notice=""))
            with suppress(GuardError):  # it is over
                await store.database.commit(ledger.call_off(run), stop)

    def _require_gateway(self) -> None:
        if not DataFolder(self.config.data_dir).server():
            raise KTError(
                f"the gateway that served {self.config.data_dir} has stopped. Start it with"
                " `kt-gateway serve`, or restart this MCP server to run turns without it"
            )
