"""The creatures. A member is shown what the API would tell them, and nothing of their making."""

import asyncio
from dataclasses import dataclass
from fnmatch import fnmatchcase

from kt_engine.creature.creature import Creature
from kt_engine.packages import Package, list_packages
from kt_engine.tools.tool import Tool
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.creatures import get_creature
from kt_gateway.web.api.questions import creatures_of
from kt_gateway.web.studio.page import PageContent
from kt_gateway.web.studio.team_graph import draw, topology_of


@dataclass(frozen=True, slots=True)
class CreatureModules:
    """A creature's modules. It may be a team's member."""

    creature: Creature
    tools: list[tuple[Tool, bool]]
    """Each with whether it needs approval."""
    triggers: list[tuple[str, str]]
    """Each by name, with when it fires."""
    output: str
    plugins: list[str]


async def show_all(call: ApiCall) -> PageContent:
    creatures, names = call.services.engine.creatures, creatures_of(call.services, call.caller)
    packages: list[Package] = []
    if call.caller.is_operator:
        packages = await asyncio.to_thread(list_packages)
    current = [creatures[name].current() for name in sorted(names)]
    return PageContent("creatures.html", creatures=current, packages=packages)


async def show(call: ApiCall, creature: str) -> PageContent:
    services = call.services
    found = services.engine.creatures[(await get_creature(call, creature)).name]
    topology = topology_of(found) if call.caller.is_operator else None
    return PageContent(
        "creature.html",
        creature=found,
        reference=services.config.creatures.get(creature, ""),
        routes=[route for route in services.router.routes if creature in route.creature],
        makeups=[_makeup(call, each) for each in (found.team if topology else [found])],
        models=services.engine.models.settings,
        topology=topology,
        drawing=topology and draw(topology),
    )


def _makeup(call: ApiCall, creature: Creature) -> CreatureModules:
    now, zone = call.services.store.clock.now(), call.services.settings.timezone
    rules = creature.require_approval
    return CreatureModules(
        creature,
        tools=[
            (tool, tool.always_asks or any(fnmatchcase(name, rule) for rule in rules))
            for name, tool in creature.current().tools.items()
            if not tool.delegates
        ],
        triggers=[
            *((timer.name, str(timer.timing(now, zone))) for timer in creature.timers),
            *((source.name, "its own code") for source in creature.sources),
        ],
        output=type(creature.output).__name__ if creature.output else "",
        plugins=[type(plugin).__name__ for plugin in creature.plugins.members],
    )
