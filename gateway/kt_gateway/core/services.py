"""The running gateway's parts, as admission and commands reach them."""

import asyncio
from dataclasses import dataclass, field

from kt_engine.runtime.engine import Engine
from kt_engine.store.store import Store
from kt_gateway.config.load import Config
from kt_gateway.config.schema import Settings
from kt_gateway.core.account import Account
from kt_gateway.core.budgets.budgets import Budgets
from kt_gateway.core.delivery.dispatcher import Dispatcher
from kt_gateway.core.routing import Router
from kt_gateway.core.runs.runs import Runs
from kt_gateway.core.runs.targets import Targets
from kt_gateway.db.conversations import Conversations
from kt_gateway.db.people import People
from kt_gateway.db.side_threads import SideThreads


@dataclass(slots=True)
class Services:
    """A reload changes its fields, so read them when they are needed."""

    config: Config
    model_names: tuple[str, ...]
    """Those that a chat may choose from."""
    store: Store
    engine: Engine
    accounts: dict[str, Account]
    dispatcher: Dispatcher
    conversations: Conversations
    people: People
    side_threads: SideThreads
    runs: Runs
    targets: Targets
    budgets: Budgets
    schedules_changed: asyncio.Event = field(default_factory=asyncio.Event)
    reloaded: asyncio.Event = field(default_factory=asyncio.Event)
    """Set by the next reload, which puts a new one here."""

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def router(self) -> Router:
        return self.dispatcher.rules.router


class Later:
    """The services, for the tools that need them. Creatures are loaded before there are any."""

    services: Services
