"""The engine: any number of sessions of some creatures, on one store."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from kt_engine.creature.creature import Creature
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
        self.creatures = creatures
        self.models = models
        self.host = host
        self._subscribers: tuple[Subscriber, ...] = ()
        worker = Worker(store, creatures, models, host, self._publish)
        self.runner: Runner = LocalRunner(worker, store.clock, host.max_turns)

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

    def _publish(self, signal: Signal) -> None:
        for subscriber in self._subscribers:
            try:
                subscriber(signal)
            except Exception:
                log.exception("A subscriber failed")
