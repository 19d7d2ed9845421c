"""The engine: any number of sessions of some creatures, on one store."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from kt_engine.creature.creature import Creature
from kt_engine.creature.plugins import Plugins
from kt_engine.models.catalog import Models
from kt_engine.runner import LocalRunner, Runner
from kt_engine.session.inputs import Input
from kt_engine.session.parties import SessionId
from kt_engine.store.store import Store
from kt_engine.turn.host import Host
from kt_engine.turn.journal import Signal
from kt_engine.turn.worker import Worker

log = logging.getLogger(__name__)

Subscriber = Callable[[Signal], None]


class Engine:
    def __init__(
        self, store: Store, creatures: Mapping[str, Creature], models: Models, host: Host
    ) -> None:
        self.store = store
        self.creatures = dict(creatures)
        self.models = models
        self.host = host
        self._subscribers: tuple[Subscriber, ...] = ()
        self._family = {kin.name: kin for own in creatures.values() for kin in own.family()}
        worker = Worker(store, self._family, models, host, self._publish, self._wake)
        self.runner: Runner = LocalRunner(worker, store.clock, host.max_turns)

    @asynccontextmanager
    async def running(self, drain_seconds: float) -> AsyncIterator[None]:
        """Start what the creatures need. At the end, turns get this long before that is stopped."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.models.close)
            await stack.enter_async_context(self.equipping(self.creatures.values()))
            stack.push_async_callback(self.runner.drain, drain_seconds)
            yield

    @asynccontextmanager
    async def equipping(self, creatures: Iterable[Creature]) -> AsyncIterator[None]:
        """Their models, toolsets and plugins are ready for the length of the block."""
        family = [kin for creature in creatures for kin in creature.family()]
        toolsets = {id(group): group for creature in family for group in creature.toolsets}
        plugins = Plugins(list({id(p): p for c in family for p in c.plugins.members}.values()))
        async with AsyncExitStack() as stack:
            for name in {name for creature in family for name in creature.model_names}:
                self.models.get(name)  # so that no first message waits for an SDK to load
            for group in toolsets.values():
                stack.push_async_callback(group.stop)
            await asyncio.gather(*(group.start() for group in toolsets.values()))
            await plugins.notify("on_load")
            stack.push_async_callback(plugins.notify, "on_unload")
            yield

    def host_creature(self, creature: Creature) -> None:
        """Add a creature, or replace the one of its name. Turns under way end as they began."""
        self.creatures[creature.name] = creature
        self._family |= {kin.name: kin for kin in creature.family()}

    async def send(self, session: SessionId, item: Input) -> None:
        """Store an input and see to it. For one that may arrive twice, see `Inbox.accept`."""
        await self.store.database.commit(self.store.inbox.put(session, item))
        self.runner.wake(session)

    async def recover(self) -> None:
        """Take up whatever this host's sessions have left to do. Safe to repeat."""
        for session, at in await self.store.sessions.unfinished(self.host.name):
            self.runner.wake(session, at)

    @contextmanager
    def subscribed(self, subscriber: Subscriber) -> Iterator[None]:
        """The subscriber is called from within turns, so it must return at once."""
        self._subscribers += (subscriber,)
        try:
            yield
        finally:
            self._subscribers = tuple(s for s in self._subscribers if s is not subscriber)

    def _wake(self, session: SessionId) -> None:
        self.runner.wake(session)

    def _publish(self, signal: Signal) -> None:
        for subscriber in self._subscribers:
            try:
                subscriber(signal)
            except Exception:
                log.exception("A subscriber failed")
