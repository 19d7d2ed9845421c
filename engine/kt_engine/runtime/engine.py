"""The engine: any number of sessions of some creatures, on one store."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

from kt_engine.creature.creature import Creature
from kt_engine.creature.plugins import Plugins
from kt_engine.models.catalog import Models
from kt_engine.models.metering import metered_by
from kt_engine.runtime.runner import LocalRunner, Runner, Work
from kt_engine.session.inputs import Input, Stop
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Signal
from kt_engine.store.store import Store
from kt_engine.tools.mcp.credentials import Credentials
from kt_engine.turn.host import Host
from kt_engine.turn.worker import Worker

log = logging.getLogger(__name__)

Subscriber = Callable[[Signal], None]


class Engine:
    """Runs the turns of any number of sessions, and tells subscribers what happens in them."""

    def __init__(
        self,
        store: Store,
        creatures: Mapping[str, Creature],
        models: Models,
        host: Host,
        runner: Callable[[Work], Runner] | None = None,
    ) -> None:
        self.store = store
        self._subscribers: tuple[Subscriber, ...] = ()
        self._take_on(creatures, models, host)
        self._resources: dict[Models, AsyncExitStack] = {}
        """What was started with each set of models. A renewal's predecessor stays while in use."""
        self._turns: Counter[Models] = Counter()
        self.runner = (
            runner(self._work) if runner else LocalRunner(self._work, store.clock, host.max_turns)
        )
        store.wakeups.session = lambda session: self.runner.wake(session)

    @asynccontextmanager
    async def running(self, drain_seconds: float) -> AsyncIterator[None]:
        """Start what the creatures need. At the end, turns get this long before that is stopped."""
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._release, everything=True)
            await self._equip(self.creatures, self.models)
            stack.push_async_callback(self.runner.drain, drain_seconds)
            self.runner.start()
            yield

    def host_creature(self, creature: Creature) -> None:
        """Add a creature, or replace the one of its name. Turns under way end as they began."""
        self.creatures[creature.name] = creature
        self._family |= {kin.name: kin for kin in creature.family()}

    @asynccontextmanager
    async def renewing(
        self, creatures: Mapping[str, Creature], models: Models
    ) -> AsyncIterator[Callable[[Host], None]]:
        """Start what new creatures need, and yield the function that puts them in the old ones'
        place. Turns under way end as they began, and only then is what they use stopped."""
        self._turns[models] += 1
        try:
            await self._equip(creatures, models)
            yield lambda host: self._take_on(creatures, models, host)
        finally:
            self._turns[models] -= 1
            await self._release()

    async def send(self, session: SessionId, item: Input) -> None:
        """Store an input and see to it. For one that may arrive twice, see `Inbox.accept`."""
        await self.store.database.commit(self.store.inbox.put(session, item))

    async def stop(self, session: SessionId, stop: Stop) -> None:
        """End its turn, and those of all that work for it."""
        await self.store.database.commit(self.store.inbox.stop_family(session, stop))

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

    def publish(self, signal: Signal) -> None:
        for subscriber in self._subscribers:
            try:
                subscriber(signal)
            except Exception:
                log.exception("A subscriber failed")

    def _take_on(self, creatures: Mapping[str, Creature], models: Models, host: Host) -> None:
        self.creatures, self.models, self.host = dict(creatures), models, host
        self._family = {kin.name: kin for own in creatures.values() for kin in own.family()}
        self._worker = Worker(self.store, self._family, models, host, self.publish)

    async def _work(self, session: SessionId, wakeup: asyncio.Event) -> float | None:
        self._turns[(worker := self._worker).models] += 1
        try:
            return await worker(session, wakeup)
        finally:
            self._turns[worker.models] -= 1
            if worker is not self._worker:
                await self._release()

    async def _equip(self, creatures: Mapping[str, Creature], models: Models) -> None:
        stack = self._resources[models] = AsyncExitStack()
        stack.push_async_callback(models.close)
        with metered_by(self.host.meter(None)):
            await stack.enter_async_context(
                equipped(creatures.values(), models, self.store, credentials=self.host.credentials)
            )

    async def _release(self, everything: bool = False) -> None:
        for models in list(self._resources):
            unused = models is not self.models and not self._turns[models]
            if (everything or unused) and (stack := self._resources.pop(models, None)):
                del self._turns[models]
                await stack.aclose()


@asynccontextmanager
async def equipped(
    creatures: Iterable[Creature],
    models: Models,
    store: Store,
    loaded: Iterable[object] = (),
    credentials: Credentials | None = None,
) -> AsyncIterator[None]:
    """Plugins among `loaded` are left to whoever loaded them."""
    family = [kin for creature in creatures for kin in creature.family()]
    toolsets = {id(group): group for creature in family for group in creature.toolsets}
    members, theirs = {id(p): p for c in family for p in c.plugins.members}, set(map(id, loaded))
    plugins = Plugins([plugin for key, plugin in members.items() if key not in theirs])
    async with AsyncExitStack() as stack:
        for name in {name for creature in family for name in creature.model_names}:
            models.get(name)  # so that no first message waits for an SDK to load
        for group in toolsets.values():
            stack.push_async_callback(group.stop)
        await asyncio.gather(*(group.start(credentials) for group in toolsets.values()))
        for knowledge in filter(None, {creature.knowledge for creature in family}):
            await stack.enter_async_context(knowledge.kept_current(store))
        await plugins.notify("on_load")
        stack.push_async_callback(plugins.notify, "on_unload")
        yield
