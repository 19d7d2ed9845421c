"""Gives each address that has work a lane, for as long as it has."""

import asyncio
import logging
from collections.abc import Mapping
from contextlib import suppress

from kt_adapters import AdapterError, ChatId, Incoming, Place, Reactions
from kt_engine.session.parties import Address
from kt_engine.store.store import Store
from kt_engine.turn.journal import Posted, Signal
from kt_gateway.accounts.account import Account
from kt_gateway.addresses import CALLBACKS, target_of
from kt_gateway.delivery.callbacks import CallbackLane, Callbacks
from kt_gateway.delivery.failures import give_up
from kt_gateway.delivery.lane import Lane
from kt_gateway.delivery.outlet import Outlet
from kt_gateway.delivery.pacer import Pacer
from kt_gateway.hosts import is_gateways
from kt_gateway.routing import Router
from kt_gateway.tables.parts import Parts
from kt_gateway.tables.room_log import RoomLog

log = logging.getLogger(__name__)


class Dispatcher:
    def __init__(
        self, store: Store, accounts: Mapping[str, Account], router: Router, callbacks: Callbacks
    ) -> None:
        self._store = store
        self._callbacks = callbacks
        self._outlets = {
            name: Outlet(
                account,
                Pacer(account.adapter.limits, store.clock, enabled=account.policy.pacing),
                router,
                store,
                Parts(store.database),
                RoomLog(store),
                callbacks.retry_seconds,
            )
            for name, account in accounts.items()
        }
        self._lanes: dict[Address, Lane | CallbackLane] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def follow(self, signal: Signal) -> None:
        """The engine's subscriber."""
        event, turn = signal.event, signal.turn
        if isinstance(event, Posted) and not event.replaces_preview:
            self.check_mail(event.address)
        elif turn.address and not turn.handoff and turn.address.outlet in self._outlets:
            lane = self._lane(turn.address)
            assert isinstance(lane, Lane)
            lane.follow(signal)

    def check_mail(self, address: Address) -> None:
        if self._serves(address):
            self._lane(address).check_mail()

    async def recover(self) -> None:
        """Take up all that is pending. Safe to repeat."""
        for address in filter(is_gateways, await self._store.outbox.addresses()):
            if self._serves(address):
                self.check_mail(address)
            elif address.outlet == CALLBACKS:
                await self._fail(address, "the config no longer has this URL")
            else:
                await self._fail(address, f"the config has no platform `{address.outlet}`")

    def link_is_up(self, account: Account) -> None:
        for address, lane in self._lanes.items():
            if address.outlet == account.name:
                lane.check_mail()

    async def end_deliveries(self, account: str, chat: ChatId, reason: str) -> None:
        for address in await self._store.outbox.addresses():
            target = target_of(address)
            if address.outlet == account and isinstance(target, Place) and target.chat == chat:
                await self._fail(address, reason)

    def acknowledge(self, account: str, message: Incoming) -> None:
        """Show that a message has been stored, where its answer will be a while."""
        outlet = self._outlets[account]

        async def react(adapter: Reactions) -> None:
            with suppress(AdapterError):
                await adapter.react(message.place, message.id, "👀")

        spare = not outlet.pacer.held_for(message.place)
        if isinstance(outlet.account.adapter, Reactions) and message.visible and spare:
            self._keep(asyncio.create_task(react(outlet.account.adapter)))

    async def drain(self, seconds: float) -> None:
        for lane in self._lanes.values():
            lane.close()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=seconds)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _serves(self, address: Address) -> bool:
        if not is_gateways(address):  # a terminal reads its own mail, in step with its live text
            return False
        return address.outlet in self._outlets or address in self._callbacks.by_address

    def _lane(self, address: Address) -> Lane | CallbackLane:
        if address not in self._lanes:
            self._lanes[address] = (
                CallbackLane(self._callbacks, address, self.check_mail)
                if address.outlet == CALLBACKS
                else Lane(self._outlets[address.outlet], address, self.check_mail)
            )
            self._keep(asyncio.create_task(self._run(address)))
        return self._lanes[address]

    async def _run(self, address: Address) -> None:
        try:
            await self._lanes[address].run()
        finally:
            del self._lanes[address]

    def _keep(self, task: asyncio.Task[None]) -> None:
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)

    async def _fail(self, address: Address, reason: str) -> None:
        for row in await self._store.outbox.pending(address):
            await give_up(self._store, row, "failed", reason, self.check_mail)
