"""Gives each address that has work a worker, for as long as it has."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass, field

from kt_adapters import AdapterError, ChatId, Incoming, Reactions
from kt_engine.errors import StoreError
from kt_engine.session.parties import Address
from kt_engine.store.journal import Posted, Signal
from kt_engine.store.outbox import OutboxRow
from kt_engine.store.store import Store
from kt_gateway.core.account import Account
from kt_gateway.core.delivery.marks import give_up
from kt_gateway.core.delivery.outlet import DeliveryRules, Outlet, Pacer
from kt_gateway.core.delivery.worker import CallbackWorker, DeliveryWorker
from kt_gateway.core.leases import Lease
from kt_gateway.db.addresses import CALLBACKS, is_in_chat
from kt_gateway.db.hosts import is_gateways
from kt_gateway.db.schedules import ScheduleTable

_LAST_REPLIES_SECONDS = 1.5


@dataclass(slots=True)
class _OutletWorkers:
    """The workers of one outlet for which this process delivers."""

    new_worker: Callable[[Address], DeliveryWorker | CallbackWorker]
    outlet: Outlet | None = None
    workers: dict[Address, DeliveryWorker | CallbackWorker] = field(default_factory=dict)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def worker(self, address: Address) -> DeliveryWorker | CallbackWorker:
        if address not in self.workers:
            self.workers[address] = self.new_worker(address)
            self.keep(self._run(address))
        return self.workers[address]

    def keep(self, work: Coroutine[None, None, None]) -> None:
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self.tasks.discard)

    async def drain(self) -> None:
        for worker in self.workers.values():
            worker.close()
        try:
            if self.tasks:
                await asyncio.wait(self.tasks, timeout=_LAST_REPLIES_SECONDS)
        finally:
            for task in self.tasks:
                task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)

    async def _run(self, address: Address) -> None:
        try:
            await self.workers[address].run()
        finally:
            del self.workers[address]


class Dispatcher:
    """Starts a delivery worker for an address when it has work, and passes signals to it."""

    def __init__(self, store: Store, rules: DeliveryRules) -> None:
        self.rules = rules
        self.tell_others: Callable[[Address], None] = lambda address: None
        """Called when another node holds an address, so that node can deliver to it."""
        self._store = store
        store.wakeups.address = self._wake
        self._outlets: dict[str, _OutletWorkers] = {}

    def delivering(self, account: Account, lease: Lease) -> AbstractAsyncContextManager[None]:
        pacer = Pacer(account.adapter.limits, self._store.clock, enabled=account.policy.pacing)
        outlet = Outlet(account, pacer, lease, lambda: self.rules)
        workers = _OutletWorkers(lambda address: DeliveryWorker(outlet, address), outlet)
        return self._carrying(account.name, workers)

    async def call_back(self, lease: Lease) -> None:
        """Deliver to URLs, until cancelled."""
        workers = _OutletWorkers(lambda to: CallbackWorker(lease, lambda: self.rules, to))
        async with self._carrying(CALLBACKS, workers):
            await asyncio.Event().wait()

    def follow(self, signal: Signal) -> None:
        """The engine's subscriber."""
        event, address = signal.event, signal.turn.address
        if isinstance(event, Posted) and not event.replaces_preview:
            return  # its commit has woken delivery already
        if address and not signal.turn.handoff and address.outlet in self._outlets:
            worker = self._outlets[address.outlet].worker(address)
            assert isinstance(worker, DeliveryWorker)
            worker.follow(signal)

    def _wake(self, address: Address) -> None:
        if not self.wake_local(address):
            self.tell_others(address)

    def wake_local(self, address: Address) -> bool:
        if workers := self._outlets.get(address.outlet):
            workers.worker(address).wake()
        return workers is not None

    async def recover(self) -> None:
        """Take up all that is pending. Safe to repeat."""
        for address in filter(is_gateways, await self._store.outbox.addresses()):
            if workers := self._outlets.get(address.outlet):
                workers.worker(address).remind()
            elif address.outlet not in (*self.rules.accounts, CALLBACKS):
                reason = f"the config has no platform `{address.outlet}`"
                await self._fail(address, reason, self.rules.config_lag)

    def connection_is_up(self, account: Account) -> None:
        if workers := self._outlets.get(account.name):
            for worker in workers.workers.values():
                worker.wake()

    async def end_deliveries(self, account: str, chat: ChatId, reason: str) -> None:
        if pauses := await ScheduleTable(self._store).pause_in_dm(account, chat, reason):
            await self._store.database.commit(*pauses)
        for address in await self._store.outbox.addresses():
            if is_in_chat(address, account, chat):
                await self._fail(address, reason)

    def acknowledge(self, account: str, message: Incoming) -> None:
        """Show that a message has been stored, where its answer will be a while."""
        if not (workers := self._outlets.get(account)) or not (outlet := workers.outlet):
            return

        async def react(adapter: Reactions) -> None:
            with suppress(AdapterError):
                await adapter.react(message.place, message.id, "👀")

        spare = not outlet.pacer.held_for(message.place)
        if isinstance(outlet.account.adapter, Reactions) and message.visible and spare:
            workers.keep(react(outlet.account.adapter))

    @asynccontextmanager
    async def _carrying(self, outlet: str, workers: _OutletWorkers) -> AsyncIterator[None]:
        self._outlets[outlet] = workers
        try:
            with suppress(StoreError):  # it is tried again when the store is back
                await self.recover()
            yield
        finally:
            del self._outlets[outlet]
            await workers.drain()

    async def _fail(self, address: Address, reason: str, min_age: float = 0) -> None:
        messages: dict[int, list[OutboxRow]] = {}
        for row in await self._store.outbox.pending(address):
            messages.setdefault(row.digest or row.id, []).append(row)
        for rows in messages.values():
            if not min_age or rows[-1].queued_at + min_age < self._store.clock.now():
                await give_up(self._store, rows, "failed", reason)
