"""One creature with one session, for use from Python."""

import asyncio
import copy
import dataclasses
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Self

from kt_engine.creature.creature import Creature
from kt_engine.creature.plugins import Plugins
from kt_engine.creature.termination import ends_the_session
from kt_engine.errors import AgentNotRunningError, ConfigError, InvalidRequestError
from kt_engine.library import building
from kt_engine.library.host import LIBRARY, Approve, approving, library_host, own_store
from kt_engine.library.session_client import SessionClient
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.loader.tools import as_tool
from kt_engine.models.messages import ModelMessage
from kt_engine.models.model import Model
from kt_engine.models.settings import ModelSettings
from kt_engine.runtime.engine import Engine, equipped
from kt_engine.runtime.io_modules import IoModules
from kt_engine.session.events import Event, LogEntry
from kt_engine.session.history import History
from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.journal import Signal
from kt_engine.store.sessions import new_session_id
from kt_engine.tools.context import Location
from kt_engine.tools.function import Function
from kt_engine.tools.setup import SandboxMode
from kt_engine.tools.tool import Tool
from kt_engine.tools.web.settings import SearchSettings

_AUDIENCE = Audience("service", LIBRARY)


class LogCopy:
    """Mirrors a session's log in memory, so that it can be read after the store has closed."""

    def __init__(self) -> None:
        self._entries: list[LogEntry] = []

    def messages(self) -> list[ModelMessage]:
        return History(self._entries).messages

    @asynccontextmanager
    async def following(self, engine: Engine, session: SessionId) -> AsyncIterator[None]:
        """Enter it while the session is at rest."""

        def notice(signal: Signal) -> None:
            if signal.session == session and isinstance(signal.event, Event):
                self._entries.append(LogEntry(signal.head, engine.store.clock.now(), signal.event))

        self._entries = await engine.store.log.read(session)
        with engine.subscribed(notice):
            yield


class Agent(SessionClient):
    """Runs one creature in one session, on an engine and a store of its own."""

    def __init__(
        self,
        creature: Creature,
        loader: Loader,
        pwd: Path,
        file: Path | None,
        approve: Approve | None,
    ) -> None:
        """Use `build`."""
        super().__init__(None, SessionId(""))
        self.creature = creature
        self._loader = loader
        self._file = file
        self._approve = approve
        self.location = Location()
        """What tools and hooks are told of the chat. `testing.in_chat` sets it."""
        self._host = dataclasses.replace(library_host(pwd, approve), locate=lambda _: self.location)
        self._stack = AsyncExitStack()
        self._log = LogCopy()
        self._stopped = asyncio.Event()
        self._io_modules: IoModules | None = None
        self._is_fork = False
        self._forks: list[Agent] = []

    @classmethod
    async def build(
        cls,
        config: str | Path,
        *,
        llm: str | Model | None = None,
        models: Mapping[str, ModelSettings] | None = None,
        tools: Iterable[Tool | Function] = (),
        plugins: Sequence[object] = (),
        subagents: Sequence[building.Subagent] = (),
        input_module: object | None = None,
        output_module: object | None = None,
        approve: Approve | None = None,
        sandbox: SandboxMode = "off",
        web_search: SearchSettings | Mapping[str, object] | None = None,
        io: building.Io = "config",
        pwd: str | Path | None = None,
        session: str | Path | None = None,
        strict: bool = False,
    ) -> Self:
        """Load a creature from a folder, a file or `@package/path`.

        `llm` is a model, or a name from `models`, which by default come from the environment.
        With `session`, the conversation is kept in that file, and goes on where it left off.
        Without `approve`, whatever needs approval is denied.
        With `strict`, a part of the config that would be skipped is an error.
        """
        catalog, folder = building.catalog_of(models), Path(pwd or ".").resolve()
        loader = Loader(catalog, building.containment_of(sandbox, web_search), pwd=folder)
        creature = loader.load(locate(config, Path.cwd()), llm=llm, tools=tools, plugins=plugins)
        creature = building.with_modules(
            building.with_io(creature, io), input_module, output_module
        )
        for item in [subagents] if isinstance(subagents, str) else subagents:
            child, tool = building.load_subagent(creature, item, loader)
            building.report_skipped(child, strict=strict)
            creature = building.with_subagent(creature, child, tool)
        building.report_skipped(creature, strict=strict)
        catalog.check()
        if isinstance(creature.model, str):
            await asyncio.to_thread(catalog.get, creature.model)  # importing an SDK takes a while
        return cls(creature, loader, folder, Path(session) if session else None, approve)

    @property
    def tools(self) -> list[str]:
        """The names of all that the model is offered, sub-agents included."""
        return list(self.creature.current().tools)

    @property
    def subagents(self) -> list[str]:
        return [child.name.rpartition("/")[2] for child in self.creature.subagents]

    @property
    def triggers(self) -> list[str]:
        return [trigger.name for trigger in building.triggers_of(self.creature)]

    @property
    def conversation_history(self) -> list[ModelMessage]:
        """The messages that the model is shown, without the system prompt. They outlast `stop`."""
        return self._log.messages()

    def add_tool(self, tool: Tool | Function) -> None:
        """Offer a tool from the next turn on. It replaces any of the same name."""
        made = as_tool(tool)
        tools = {**self.creature.tools, made.name: made}
        self._become(dataclasses.replace(self.creature, tools=tools))

    async def add_plugin(self, plugin: object) -> None:
        """Apply a plugin from the next turn on, to sub-agents too."""
        self._become(building.with_plugin(self.creature, plugin))
        for content in self.creature.plugins.prompts([plugin]):
            self.update_system_prompt(content)
        if self._engine:  # otherwise starting sees to both
            self._stack.push_async_callback(Plugins([plugin]).notify, "on_unload")
            await Plugins([plugin]).notify("on_load")

    async def add_subagent(self, subagent: building.Subagent) -> None:
        """Add a sub-agent from the next turn on. Give it as an item of a config's `subagents`."""
        self._require_own()
        child, tool = building.load_subagent(self.creature, subagent, self._loader)
        self._loader.models.check()
        building.report_skipped(child)
        if self._engine:
            loaded = self.creature.plugins.members
            needs = equipped([child], self._loader.models, self._engine.store, loaded)
            await self._stack.enter_async_context(needs)
        self._become(building.with_subagent(self.creature, child, tool))

    def add_trigger(self, trigger: object) -> str:
        """A module with `wait_for_trigger`, or an item of a config's `triggers`. Gives its name."""
        creature, name = building.with_trigger(self.creature, trigger)
        self._become(creature)
        return name

    def remove_trigger(self, name: str) -> None:
        """Remove a trigger. A turn that it has already begun goes on."""
        self._become(building.without_trigger(self.creature, name))

    def update_system_prompt(self, content: str, replace: bool = False) -> None:
        """Add to the prompt, or replace it, from the next turn on."""
        prompt = content if replace else f"{self.creature.system_prompt}\n\n{content}"
        self._become(dataclasses.replace(self.creature, system_prompt=prompt))

    async def start(self) -> None:
        if self._engine:
            return
        if self._is_fork:
            raise AgentNotRunningError("a fork that has stopped cannot start again. Make another")
        async with AsyncExitStack() as stack:
            self._stopped = asyncio.Event()
            stack.callback(self._stopped.set)
            store = await stack.enter_async_context(own_store(self._file))
            name = self.creature.name
            self._session = await store.sessions.sole(name, LIBRARY, _AUDIENCE)
            engine = Engine(store, {name: self.creature}, self._loader.models, self._host)
            await stack.enter_async_context(self._log.following(engine, self._session))
            await stack.enter_async_context(engine.running(drain_seconds=5))
            self._io_modules = IoModules(engine, self._session)
            stack.push_async_callback(self._io_modules.close)
            self._io_modules.follow(self.creature)
            await stack.enter_async_context(approving(engine, self._approve))
            await engine.recover()
            self._engine, self._stack = engine, stack.pop_all()

    async def stop(self) -> None:
        """Stop whatever is running or queued, and release the session and the model."""
        if not self._engine:
            return
        async with self._stack:
            for fork in self._forks:
                self._stack.push_async_callback(fork.stop)
            await self.leave()

    async def run_forever(self) -> None:
        """Serve the creature's own input and triggers, until it is stopped, cancelled or ends."""

        def notice(signal: Signal) -> None:
            if signal.session == self._session and ends_the_session(signal.event):
                self._stopped.set()

        async with self:
            with self._running().subscribed(notice):
                await self._stopped.wait()

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def fork(self) -> "Agent":
        """An agent that goes on from the conversation as it stands, and can only read.

        It is running already, and stops with this one, which learns nothing of it.
        """
        engine = self._running()
        if not self.creature.fork_enabled:
            raise ConfigError(f"{self.creature.name} has `fork_enabled: false`")
        fork = copy.copy(self)
        fork._session, fork._waiters, fork._stack = new_session_id(), set(), AsyncExitStack()
        rows = engine.store.sessions.fork(fork._session, self._session)
        await engine.store.database.commit(*rows)
        fork._log, fork._is_fork, fork._forks = LogCopy(), True, []
        self._forks.append(fork)
        fork._stack.callback(self._forks.remove, fork)
        await fork._stack.enter_async_context(fork._log.following(engine, fork._session))
        return fork

    def _require_own(self) -> None:
        if self._is_fork:
            raise InvalidRequestError("a fork keeps its parent's prompt, tools and plugins")

    def _become(self, creature: Creature) -> None:
        self._require_own()
        self.creature = creature
        if self._engine and self._io_modules:
            self._engine.host_creature(creature)
            self._io_modules.follow(creature)
