"""One account at work: it listens and delivers for as long as it is this process's to."""

import asyncio
import logging
from contextlib import suppress
from functools import partial

from kt_engine.errors import StoreError
from kt_engine.util.background import in_background
from kt_gateway.app.accounts.supervisor import Supervisor
from kt_gateway.app.background_tasks import report_trouble
from kt_gateway.chat.inbound.handler import InboundHandler
from kt_gateway.core.account import Account
from kt_gateway.core.leases import Lease, Leases
from kt_gateway.core.services import Services
from kt_gateway.db.moves import Moves

log = logging.getLogger(__name__)


class AccountConnection:
    def __init__(self, account: Account, services: Services, leases: Leases) -> None:
        self._account = account
        self._services = services
        self._deafen = asyncio.Event()
        self._listening = asyncio.Lock()
        account.health.state = "connecting"
        self._task = asyncio.create_task(leases.whenever_held(account.name, self._serve))

    async def stop_listening(self) -> None:
        """Replies are still delivered."""
        self._deafen.set()
        async with self._listening:
            pass

    async def close(self) -> None:
        await self.stop_listening()
        self._task.cancel()
        await asyncio.wait([self._task])
        try:
            await self._account.adapter.close()
        except Exception:  # the other accounts must still be seen to
            log.exception("%s's adapter broke as it closed", self._account.name)

    async def _serve(self, lease: Lease) -> None:
        account, dispatcher = self._account, self._services.dispatcher
        with suppress(StoreError):  # its last holder may have learnt of some
            account.moves = await Moves.load(self._services.store.database, account.name)
        async with dispatcher.delivering(account, lease):
            async with self._listening:
                if not self._deafen.is_set():
                    await self._listen(lease)
            await asyncio.Event().wait()

    async def _listen(self, lease: Lease) -> None:
        account, services = self._account, self._services
        report = partial(report_trouble, services)
        supervisor = Supervisor(account, lease.store, report, services.dispatcher.link_is_up)
        reception = InboundHandler(account, services, supervisor.alive)
        try:
            async with in_background(supervisor.run(reception)):
                await self._deafen.wait()
        finally:
            await reception.drain()


class AccountConnections:
    """One for each of the services' accounts."""

    def __init__(self, services: Services, leases: Leases) -> None:
        self._services = services
        self._leases = leases
        self._connections = {
            name: AccountConnection(own, services, leases)
            for name, own in services.accounts.items()
        }

    async def stop_listening(self) -> None:
        await asyncio.gather(
            *(connection.stop_listening() for connection in self._connections.values())
        )

    async def close(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._connections.values()))

    async def replace(self, name: str, account: Account | None) -> None:
        if connection := self._connections.get(name):
            await connection.close()
            del self._connections[name]
        if account:
            self._connections[name] = AccountConnection(account, self._services, self._leases)
