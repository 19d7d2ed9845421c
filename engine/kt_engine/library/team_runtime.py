"""What a `Terrarium` runs on: a store, an engine, and the teams in them."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self
from weakref import WeakSet

from kt_engine.config.document import Document
from kt_engine.creature.creature import Creature
from kt_engine.errors import ConflictError
from kt_engine.library.approver import Approve
from kt_engine.library.building import report_skipped
from kt_engine.library.host import LIBRARY, approving, library_host, own_store
from kt_engine.library.live_team import LiveTeam
from kt_engine.library.team_events import EngineEvent, Subscription
from kt_engine.loader.load import Loader
from kt_engine.models.model import Model
from kt_engine.runtime.engine import Engine
from kt_engine.runtime.io_modules import run_io_modules
from kt_engine.session.events import TurnFinished
from kt_engine.session.parties import Audience, SessionId
from kt_engine.store.journal import Signal
from kt_engine.teams.graph import TOPOLOGY, Graph, Team
from kt_engine.teams.load import Tools, enlisted, load_team
from kt_engine.teams.topology import Topology


@dataclass(slots=True)
class TeamRuntime:
    engine: Engine
    loader: Loader
    stack: AsyncExitStack
    """Closes the rest. What is entered later, such as a member's servers, stays under it."""
    equipment: AsyncExitStack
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
            equipment = await stack.enter_async_context(AsyncExitStack())
            await stack.enter_async_context(engine.running(drain_seconds=0))
            await stack.enter_async_context(approving(engine, approve))
            return cls(engine, loader, stack.pop_all(), equipment)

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
        await store.database.commit(*(graph.seat(m, topology) for m in topology.members.values()))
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
        await self.equipment.enter_async_context(self.engine.equipping(creatures))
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
