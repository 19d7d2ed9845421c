"""Gives each address that has work a lane, for as long as it has."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field

from kt_adapters import AdapterError, ChatId, Incoming, Place, Reactions
from kt_engine.errors import StoreError
from kt_engine.session.parties import Address
from kt_engine.store.journal import Posted, Signal
from kt_engine.store.store import Store
from kt_gateway.core.account import Account
from kt_gateway.core.delivery.callbacks import CallbackLane
from kt_gateway.core.delivery.failures import give_up
from kt_gateway.core.delivery.outlet import DeliveryRules, Outlet
from kt_gateway.core.delivery.pacer import Pacer
from kt_gateway.core.delivery.worker import Lane
from kt_gateway.core.leases import Hold
from kt_gateway.db.addresses import CALLBACKS, target_of
from kt_gateway.db.hosts import is_gateways

_LAST_REPLIES_SECONDS = 1.5


@dataclass(slots=True)
class _Carrier:
    """The lanes of one outlet for which this process delivers."""

    new_lane: Callable[[Address], Lane | CallbackLane]
    outlet: Outlet | None = None
    lanes: dict[Address, Lane | CallbackLane] = field(default_factory=dict)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def lane(self, address: Address) -> Lane | CallbackLane:
        if address not in self.lanes:
            self.lanes[address] = self.new_lane(address)
            self.keep(self._run(address))
        return self.lanes[address]

    def keep(self, work: Coroutine[None, None, None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)

    async def drain(self) -> None:
        for lane in self.lanes.values():
            lane.close()
        try:
            if self.tasks:
                await asyncio.wait(self.tasks, timeout=_LAST_REPLIES_SECONDS)
        finally:
            for task in self.tasks:
                task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    async def _run(self, address: Address) -> None:
        try:
            await self.lanes[address].run()
        finally:
            del self.lanes[address]


class Dispatcher:
    def __init__(self, store: Store, rules: DeliveryRules) -> None:
        self.rules = rules
        self.tell_others: Callable[[Address], None] = lambda address: None
        """Of mail that is another node's to deliver."""
        self._store = store
        self._carriers: dict[str, _Carrier] = {}

    def delivering(self, account: Account, hold: Hold) -> AbstractAsyncContextManager[None]:
        pacer = Pacer(account.adapter.limits, self._store.clock, enabled=account.policy.pacing)
        outlet = Outlet(account, pacer, hold, lambda: self.rules)
        carrier = _Carrier(lambda address: Lane(outlet, address, self.check_mail), outlet)
        return self._carrying(account.name, carrier)

    async def call_back(self, hold: Hold) -> None:
        """Deliver to URLs, until cancelled."""
        carrier = _Carrier(lambda to: CallbackLane(hold, lambda: self.rules, to, self.check_mail))
        async with self._carrying(CALLBACKS, carrier):
            await asyncio.Event().wait()

    def follow(self, signal: Signal) -> None:
        """The engine's subscriber."""
        event, address = signal.event, signal.turn.address
        if isinstance(event, Posted) and not event.replaces_preview:
            self.check_own_mail(event.address)
        elif address and not signal.turn.handoff and address.outlet in self._carriers:
            lane = self._carriers[address.outlet].lane(address)
            assert isinstance(lane, Lane)
            lane.follow(signal)

    def check_mail(self, address: Address) -> None:
        if not self.check_own_mail(address):
            self.tell_others(address)

    def check_own_mail(self, address: Address) -> bool:
        if carrier := self._carriers.get(address.outlet):
            carrier.lane(address).check_mail()
        return carrier is not None

    async def recover(self) -> None:
        """Take up all that is pending. Safe to repeat."""
        for address in filter(is_gateways, await self._store.outbox.addresses()):
            if carrier := self._carriers.get(address.outlet):
                carrier.lane(address).remind()
            elif address.outlet not in (*self.rules.accounts, CALLBACKS):
                reason = f"the config has no platform `{address.outlet}`"
                await self._fail(address, reason, self.rules.config_lag)

    def link_is_up(self, account: Account) -> None:
        for lane in carrier.lanes.values() if (carrier := self._carriers.get(account.name)) else ():
            lane.check_mail()

    async def end_deliveries(self, account: str, chat: ChatId, reason: str) -> None:
        for address in await self._store.outbox.addresses():
            target = target_of(address)
            if address.outlet == account and isinstance(target, Place) and target.chat == chat:
                await self._fail(address, reason)

    def acknowledge(self, account: str, message: Incoming) -> None:
        """Show that a message has been stored, where its answer will be a while."""
        if not (carrier := self._carriers.get(account)) or not (outlet := carrier.outlet):
            return

        async def react(adapter: Reactions) -> None:
            with suppress(AdapterError):
                await adapter.react(message.place, message.id, "👀")

        spare = not outlet.pacer.held_for(message.place)
        if isinstance(outlet.account.adapter, Reactions) and message.visible and spare:
            carrier.keep(react(outlet.account.adapter))

    @asynccontextmanager
    async def _carrying(self, outlet: str, carrier: _Carrier) -> AsyncIterator[None]:
        self._carriers[outlet] = carrier
        try:
            with suppress(StoreError):  # it is tried again when the store is back
                await self.recover()
            yield
        finally:
            del self._carriers[outlet]
            await carrier.drain()

    async def _fail(self, address: Address, reason: str, min_age: float = 0) -> None:
        for row in await self._store.outbox.pending(address):
            if not min_age or row.queued_at + min_age < self._store.clock.now():
                await give_up(self._store, row, "failed", reason, self.check_mail)
