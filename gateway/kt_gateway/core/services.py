"""The running gateway's parts."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from kt_engine.creature.creature import Creature
from kt_engine.models.catalog import Models
from kt_engine.runtime.engine import Engine
from kt_engine.store.store import Store
from kt_gateway.config.load import Config
from kt_gateway.config.schema import Settings
from kt_gateway.core.account import Account
from kt_gateway.core.budgets.budgets import Budgets
from kt_gateway.core.connections.connections import Connections
from kt_gateway.core.delivery.dispatcher import Dispatcher
from kt_gateway.core.outages.delays import Outages
from kt_gateway.core.routing import Router
from kt_gateway.core.runs.runs import Runs
from kt_gateway.core.runs.targets import Targets
from kt_gateway.db.conversations import Conversations
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.people import People
from kt_gateway.db.side_threads import SideThreads


class LoadCreatures(Protocol):
    def __call__(
        self, config: Config, models: Models, *, llm: str | None = None
    ) -> dict[str, Creature]: ...


@dataclass(slots=True)
class Services:
    """For entry points: the inbound handler, commands, HTTP handlers and background tasks.

    They pass on only the parts that a function uses. A reload changes its fields, so read them
    when they are needed.
    """

    config: Config
    model_names: tuple[str, ...]
    """The models that a chat may choose from."""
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
    outages: Outages
    connections: Connections
    load_creatures: LoadCreatures
    """Loads a config's creatures anew, for a trial. They can reach no chat."""
    node_trouble: Callable[[], str | None]
    """Why this process can accept or answer nothing just now, if that is so."""
    reloaded: asyncio.Event = field(default_factory=asyncio.Event)
    """Set by the next reload, which puts a new one here."""

    @property
    def settings(self) -> Settings:
        return self.config.settings

    @property
    def router(self) -> Router:
        return self.dispatcher.rules.router

    @property
    def folder(self) -> DataFolder:
        return DataFolder(self.config.data_dir)
