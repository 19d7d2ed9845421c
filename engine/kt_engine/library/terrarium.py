"""Teams of creatures, for use from Python."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypedDict, Unpack
from weakref import WeakSet

from kt_engine.config.document import Document
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.errors import (
    AgentNotRunningError,
    ConflictError,
    InvalidRequestError,
    NotFoundError,
    SessionNotResumableError,
    TurnTimeoutError,
)
from kt_engine.library.building import catalog_of, containment_of, report_skipped
from kt_engine.library.host import LIBRARY, Approve, approving, library_host, own_store
from kt_engine.library.live_team import (
    EngineEvent,
    EventFilter,
    LiveChannel,
    LiveTeam,
    Status,
    Subscription,
    Teammate,
)
from kt_engine.library.results import TurnResult
from kt_engine.loader.config_chain import ConfigChain
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.models.model import Model
from kt_engine.models.settings import ModelSettings
from kt_engine.runtime.engine import Engine, equipped
from kt_engine.runtime.io_modules import run_io_modules
from kt_engine.session.events import TurnFinished
from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.journal import Signal
from kt_engine.teams.graph import TOPOLOGY, Graph, Team
from kt_engine.teams.load import Tools, enlisted, load_team
from kt_engine.teams.topology import Channel, Member, Topology, Wire
from kt_engine.tools.function import Function
from kt_engine.tools.setup import SandboxMode
from kt_engine.tools.tool import Tool
from kt_engine.tools.web.settings import SearchSettings

_FILE = "terrarium.db"
_FIRST_TEAM = "terrarium"

Who = Teammate | str
"""A creature, its name, or `team/name`."""


@dataclass(slots=True)
class TeamRuntime:
    engine: Engine
    loader: Loader
    stack: AsyncExitStack
    """Closes the rest. What is entered later, such as a member's servers, stays under it."""
    resources: AsyncExitStack
    teams: dict[str, LiveTeam] = field(default_factory=dict)
    subscriptions: WeakSet[Subscription] = field(default_factory=WeakSet)
    triggers: dict[SessionId, asyncio.Task[None]] = field(default_factory=dict)

    @classmethod
    async def open(
        cls, loader: Loader, pwd: Path, file: Path | None, approve: Approve | None
    ) -> Self:
        async with AsyncExitStack() as stack:
            store = await stack.enter_async_context(own_store(file))
            engine = Engine(store, {}, loader.models, library_host(pwd, approve))
            resources = await stack.enter_async_context(AsyncExitStack())
            await stack.enter_async_context(engine.running(drain_seconds=0))
            await stack.enter_async_context(approving(engine, approve))
            return cls(engine, loader, stack.pop_all(), resources)

    async def close(self) -> None:
        for team in self.teams.values():
            team.leave()
        for task in self.triggers.values():
            task.cancel()
        await asyncio.gather(*self.triggers.values(), return_exceptions=True)
        await self.stack.aclose()
        self._tell(None)

    async def stored(self) -> dict[str, Topology]:
        rows = await self.engine.store.teams.of_host(LIBRARY)
        return {name: TOPOLOGY.validate_json(topology) for name, topology in rows}

    async def settle(
        self, name: str | None, recipe: Path | None, llm: str | Model | None, tools: Tools
    ) -> LiveTeam:
        """A team from a recipe or from nothing. If it is in the store, it goes on as it was."""
        team, creatures = Team(name or "", Topology()), dict[str, Creature]()
        if recipe:
            document = Document.load(recipe, self.loader.env)
            team, creatures = load_team(self.loader, document, name, llm=llm, tools=tools)
        if team.name in self.teams:
            raise ConflictError(f"there is a team named `{team.name}` already")
        store = self.engine.store
        home = await store.sessions.sole(team.name, LIBRARY, Audience("service", team.name))
        graph = Graph.around(await store.sessions.get(home), team, store)
        topology = await graph.topology()
        kinds = {creature.name: creature for creature in creatures.values()}
        for member in topology.members.values():
            if member.source and member.creature not in kinds:
                given = tools.get(member.name, ())
                own = self.loader.load(Path(member.source), member.creature, llm=llm, tools=given)
                kinds[member.creature] = enlisted(own, team, member.privileged)
        await self.equip(kinds.values())
        await store.database.commit(
            *(graph.create_session(m, topology) for m in topology.members.values())
        )
        await graph.change(lambda same: same)  # which stores it, for `resume` to find
        live = self.teams[team.name] = LiveTeam(self.engine, graph, topology, self._tell)
        self.stack.enter_context(self.engine.subscribed(live.follow))
        team.watchers.append(lambda old, new: self._tend_triggers(graph, old, new))
        self._tend_triggers(graph, replace(topology, members={}), topology)
        for child in await store.sessions.unsettled(home):
            self.engine.runner.wake(child.id)
        return live

    async def equip(self, creatures: Iterable[Creature]) -> None:
        creatures = list(creatures)
        self.loader.models.check()
        for creature in creatures:
            report_skipped(creature)
        needs = equipped(creatures, self.engine.models, self.engine.store)
        await self.resources.enter_async_context(needs)
        for creature in creatures:
            self.engine.host_creature(creature)

    async def until_idle(self) -> None:
        ended = asyncio.Event()

        def notice(signal: Signal) -> None:
            if isinstance(signal.event, TurnFinished):
                ended.set()

        with self.engine.subscribed(notice):
            while await self.engine.store.sessions.unfinished(LIBRARY):
                await self.engine.store.clock.wait(ended, 0.2)
                ended.clear()
        await self.engine.store.database.commit()  # The last turn's signals come before this ends.

    def _tend_triggers(self, graph: Graph, old: Topology, new: Topology) -> None:
        """A member's own triggers and input go for as long as it does."""
        creatures: Mapping[str, Creature] = self.engine.creatures
        for name in old.members | new.members:
            member, session = new.members.get(name), graph.session_of(name, new)
            if not (member and member.running and member.creature in creatures):
                if task := self.triggers.pop(session, None):
                    task.cancel()
            elif session not in self.triggers:
                work = run_io_modules(self.engine, creatures[member.creature], session)
                self.triggers[session] = asyncio.create_task(work)

    def _tell(self, event: EngineEvent | None) -> None:
        for subscription in self.subscriptions:
            subscription.offer(event)


class _Options(TypedDict, total=False):
    pwd: str | Path | None
    llm: str | Model | None
    models: Mapping[str, ModelSettings] | None
    tools: Tools | None
    approve: Approve | None
    sandbox: SandboxMode
    web_search: SearchSettings | Mapping[str, object] | None


class Terrarium:
    """Runs teams of creatures, and lets a Python caller talk to them and change them."""

    def __init__(
        self, *, session_dir: str | Path | None = None, **options: Unpack[_Options]
    ) -> None:
        """With `session_dir`, all is kept there. `tools` go by their creature's name."""
        if unknown := options.keys() - _Options.__annotations__.keys():
            raise TypeError(f"Terrarium takes no argument {min(unknown)!r}")
        if not isinstance(options.get("tools") or {}, Mapping):
            raise InvalidRequestError('give `tools` by creature: tools={"writer": [lookup]}')
        self._options = options
        self._file = Path(session_dir) / _FILE if session_dir else None
        self._runtime: TeamRuntime | None = None
        self._adding_a_team = asyncio.Lock()

    @classmethod
    async def from_recipe(
        cls,
        recipe: str | Path,
        *,
        session_dir: str | Path | None = None,
        **options: Unpack[_Options],
    ) -> Self:
        async with cls(session_dir=session_dir, **options)._starting() as terrarium:
            await terrarium.apply_recipe(recipe)
            for name in options.get("tools") or ():
                terrarium.get_creature(name)
        return terrarium

    @classmethod
    async def with_creature(
        cls,
        config: str | Path,
        *,
        session_dir: str | Path | None = None,
        **options: Unpack[_Options],
    ) -> tuple[Self, Teammate]:
        async with cls(session_dir=session_dir, **options)._starting() as terrarium:
            return terrarium, await terrarium.add_creature(config)

    @classmethod
    async def resume(cls, store: str | Path, **options: Unpack[_Options]) -> Self:
        """Go on with all that is in a `session_dir`, and finish what was under way."""
        folder = Path(store).parent if Path(store).name == _FILE else Path(store)
        if not (folder / _FILE).is_file():
            raise SessionNotResumableError(f"{folder} is not the `session_dir` of a terrarium")
        async with cls(session_dir=folder, **options)._starting() as terrarium:
            for name, stored in (await terrarium._running().stored()).items():
                await terrarium._settle(name, Path(stored.recipe) if stored.recipe else None)
        return terrarium

    async def __aenter__(self) -> Self:
        if not self._runtime:
            options, pwd = self._options, Path(self._options.get("pwd") or ".").resolve()
            containment = containment_of(options.get("sandbox", "off"), options.get("web_search"))
            loader = Loader(catalog_of(options.get("models")), containment, pwd=pwd)
            self._runtime = await TeamRuntime.open(loader, pwd, self._file, options.get("approve"))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.shutdown()

    async def shutdown(self) -> None:
        """Work that is under way is cut off, and is there for `resume`."""
        if runtime := self._runtime:
            self._runtime = None
            await runtime.close()

    async def run(
        self, content: str, *, graph: str = "", timeout: float | None = None
    ) -> TurnResult:
        """Ask a team, and wait for all the turns that come of it."""
        return await self._team(graph).run(content, timeout)

    async def wait_idle(self, timeout: float | None = None) -> None:
        try:
            await asyncio.wait_for(self._running().until_idle(), timeout)
        except TimeoutError:
            raise TurnTimeoutError(f"they were still at work after {timeout} s") from None

    def subscribe(self, filter: EventFilter | None = None) -> Subscription:
        self._running().subscriptions.add(subscription := Subscription(filter or EventFilter()))
        return subscription

    async def apply_recipe(self, recipe: str | Path, *, graph: str | None = None) -> str:
        """Returns the new team's name."""
        async with self._adding_a_team:
            return (await self._settle(graph, locate(recipe, Path.cwd()))).graph.team.name

    def list_graphs(self) -> list[str]:
        return list(self._running().teams)

    def get_graph(self, graph: str = "") -> Topology:
        return self._team(graph).topology

    def list_creatures(self) -> list[Teammate]:
        teams = self._running().teams.values()
        return [team.teammate(name) for team in teams for name in team.topology.members]

    async def status(self, graph: str = "") -> dict[str, Status]:
        """Returns the status of each member of a team, by name."""
        team = self._team(graph)
        return {name: await team.teammate(name).status() for name in team.topology.members}

    def get_creature(self, who: Who) -> Teammate:
        name = who if isinstance(who, str) else f"{who.graph_id}/{who.name}"
        everyone = self.list_creatures()
        found = [c for c in everyone if name in (c.name, f"{c.graph_id}/{c.name}")]
        if not found:
            hint = nearest(name, [creature.name for creature in everyone])
            raise NotFoundError(f"there is no creature `{name}`. {hint}")
        if found[1:]:
            example = f"{found[0].graph_id}/{name}"
            raise ConflictError(f"several teams have a `{name}`: write `{example}`")
        return found[0]

    async def add_creature(
        self,
        config: str | Path,
        *,
        graph: str = "",
        name: str | None = None,
        llm: str | Model | None = None,
        tools: Iterable[Tool | Function] = (),
        plugins: Sequence[object] = (),
        start: bool = True,
        is_privileged: bool = False,
    ) -> Teammate:
        runtime, file = self._running(), locate(config, Path.cwd())
        async with self._adding_a_team:
            graph = graph or next(iter(runtime.teams), _FIRST_TEAM)
            team = runtime.teams.get(graph) or await self._settle(graph, None)
        name = name or ConfigChain.load(file, runtime.loader.env).own.spec.name or file.parent.name
        member = Member(
            name, f"{graph}/{name}", privileged=is_privileged, running=start, source=str(file)
        )
        if name in team.topology.members and team.topology.members[name].source != str(file):
            raise ConflictError(f"the team has another `{name}` already. Give this one a `name`")
        team.topology.with_member(member)  # so that nothing is started for one that is refused
        llm = llm or self._options.get("llm")
        own = runtime.loader.load(file, member.creature, llm=llm, tools=tools, plugins=plugins)
        await runtime.equip([enlisted(own, team.graph.team, is_privileged)])
        await team.graph.change(lambda topology: topology.with_member(member))
        return team.teammate(name)

    async def remove_creature(self, who: Who) -> None:
        team, (name,) = self._together(who)
        await team.graph.change(lambda topology: topology.without_member(name))

    async def start(self, who: Who) -> None:
        team, (name,) = self._together(who)
        await team.graph.change(lambda topology: topology.with_running(name, True))

    async def stop(self, who: Who) -> None:
        """It finishes its turn, and its messages then wait until it is started."""
        team, (name,) = self._together(who)
        await team.graph.change(lambda topology: topology.with_running(name, False))

    async def add_channel(self, graph: str, name: str, description: str = "") -> LiveChannel:
        await self._team(graph).graph.change(lambda t: t.with_channel(name, Channel(description)))
        return self.channel(graph, name)

    async def remove_channel(self, graph: str, name: str) -> None:
        await self._team(graph).graph.change(lambda topology: topology.without_channel(name))

    def channel(self, graph: str, name: str) -> LiveChannel:
        (team := self._team(graph)).topology.require_channel(name)
        return LiveChannel(team, name)

    async def connect(self, sender: Who, receiver: Who, *, channel: str) -> None:
        """The channel is made if need be."""
        team, (source, target) = self._together(sender, receiver)

        def edit(topology: Topology) -> Topology:
            if channel not in topology.all_channels:
                topology = topology.with_channel(channel, Channel())
            return topology.with_sender(source, channel).with_listener(target, channel)

        await team.graph.change(edit)

    async def disconnect(self, sender: Who, receiver: Who, *, channel: str) -> None:
        team, (source, target) = self._together(sender, receiver)
        await team.graph.change(
            lambda t: t.with_sender(source, channel, False).with_listener(target, channel, False)
        )

    async def wire_output(
        self, source: Who, target: Who, *, with_content: bool = True, prompt: str = ""
    ) -> None:
        team, (name, to) = self._together(source, target)
        await team.graph.change(lambda t: t.with_wire(name, Wire(to, with_content, prompt)))

    async def unwire_output(self, source: Who, target: Who) -> None:
        team, (name, to) = self._together(source, target)
        await team.graph.change(lambda topology: topology.without_wire(name, to))

    @asynccontextmanager
    async def _starting(self) -> AsyncIterator[Self]:
        try:
            yield await self.__aenter__()
        except BaseException:
            await self.shutdown()
            raise

    async def _settle(self, name: str | None, recipe: Path | None) -> LiveTeam:
        llm, tools = self._options.get("llm"), self._options.get("tools") or {}
        return await self._running().settle(name, recipe, llm, tools)

    def _running(self) -> TeamRuntime:
        if self._runtime is None:
            raise AgentNotRunningError("start the terrarium first: `async with terrarium:` does so")
        return self._runtime

    def _team(self, graph: str) -> LiveTeam:
        teams = self._running().teams
        if (name := graph or next(iter(teams), "")) not in teams:
            raise NotFoundError(f"there is no team `{name}`. {nearest(name, teams)}")
        return teams[name]

    def _together(self, *who: Who) -> tuple[LiveTeam, list[str]]:
        creatures = [self.get_creature(each) for each in who]
        if len({creature.graph_id for creature in creatures}) > 1:
            raise InvalidRequestError("they are in different teams, which cannot be joined")
        return self._team(creatures[0].graph_id), [creature.name for creature in creatures]
