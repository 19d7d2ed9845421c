"""The creatures. A member is shown what the API would tell them, and nothing of their making."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from aiohttp import web
from pydantic import Field

from kt_engine.creature.creature import Creature
from kt_engine.packages import Package, list_packages
from kt_engine.teams.relay import RelayRule
from kt_engine.teams.topology import Topology
from kt_engine.tools.tool import Tool
from kt_gateway.core.knowledge import KnowledgeAdmin
from kt_gateway.db.versions import VersionTable
from kt_gateway.review.editing.drafts import Drafts
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.questions import creatures_of
from kt_gateway.web.api.runs import get_creature
from kt_gateway.web.studio.page import PageContent, Query

_VERSIONS = 6
_WIDTH, _HEIGHT = 128, 40  # of a node
_COLUMN, _ROW = 152, 88
_MARGIN = 24  # for the links that go round

Flow = Literal["wire", "channel", "root"]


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


class CreatureQuery(Query):
    q: str = Field("", max_length=2000)
    """A question to try on its knowledge."""
    all_versions: bool = False


async def show_all(call: ApiCall) -> PageContent:
    creatures, names = call.services.engine.creatures, creatures_of(call.services, call.caller)
    packages: list[Package] = []
    drafts: list[str] = []
    if call.caller.is_operator:
        packages = await asyncio.to_thread(list_packages)
        drafts = await Drafts(call.services).names()
    current = [creatures[name].current() for name in sorted(names)]
    return PageContent("creatures.html", creatures=current, packages=packages, drafts=drafts)


async def show(call: ApiCall, creature: str, query: CreatureQuery) -> PageContent:
    services = call.services
    found = services.engine.creatures[(await get_creature(call, creature)).name]
    topology = topology_of(found) if call.caller.is_operator else None
    knowledge = KnowledgeAdmin([found] if call.caller.is_operator else [], services.store)
    table = VersionTable(services.store.database)
    versions = await table.latest(creature) if call.caller.is_operator else []
    shown = versions if query.all_versions else versions[:_VERSIONS]
    return PageContent(
        "creature.html",
        creature=found,
        reference=services.config.creatures.get(creature, ""),
        routes=[route for route in services.router.routes if creature in route.creature],
        module_sets=[_modules_of(call, each) for each in (found.team if topology else [found])],
        models=services.engine.models.settings,
        topology=topology,
        drawing=topology and draw(topology),
        sources=await knowledge.status(),
        has_draft=creature in await Drafts(services).names(),
        versions={version: await table.totals(creature, version.id) for version in shown},
        version_count=len(versions),
        question=query.q,
        results=await knowledge.search(query.q) if query.q else [],
    )


async def sync_knowledge(call: ApiCall, creature: str) -> web.Response:
    found = call.services.engine.creatures[(await get_creature(call, creature)).name]
    await KnowledgeAdmin([found], call.services.store).sync()
    return web.Response(status=204)


def _modules_of(call: ApiCall, creature: Creature) -> CreatureModules:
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


@dataclass(frozen=True, slots=True)
class Vertex:
    name: str
    kind: Literal["entry", "member", "channel"]
    x: int
    y: int
    """`x` and `y` give its centre."""
    width: int = _WIDTH
    height: int = _HEIGHT


@dataclass(frozen=True, slots=True)
class Edge:
    source: str
    target: str
    flow: Flow
    path: str


@dataclass(frozen=True, slots=True)
class Drawing:
    width: int
    height: int
    nodes: list[Vertex]
    links: list[Edge]


def topology_of(creature: Creature) -> Topology | None:
    """Returns the topology with which each of a team's conversations begins."""
    rules = (rule for rule in creature.rules if isinstance(rule, RelayRule))
    return next((rule.team.topology for rule in rules), None) if creature.team else None


def draw(topology: Topology) -> Drawing:
    flows = {(source, target): flow for source, target, flow in _flows(topology)}
    if root := topology.root:  # it can reach anyone, which is drawn where nothing else does
        for name in topology.members:
            if not any(name in row for row in _below(root, flows)):
                flows[root, name] = "root"
    rows: list[list[str]] = []
    for name in (topology.entry.name, *topology.members, *topology.channels):
        rows += _below(name, flows, frozenset(placed for row in rows for placed in row))
    width = max(map(len, rows)) * _COLUMN + 2 * _MARGIN
    nodes = {
        name: Vertex(
            name,
            _kind(name, topology),
            x=(width + (2 * place + 1 - len(row)) * _COLUMN) // 2,
            y=depth * _ROW + _HEIGHT,
        )
        for depth, row in enumerate(rows)
        for place, name in enumerate(row)
    }
    links = [
        Edge(a, b, flow, _path(nodes[a], nodes[b], nodes.values()))
        for (a, b), flow in flows.items()
    ]
    return Drawing(width, (len(rows) - 1) * _ROW + 2 * _HEIGHT, list(nodes.values()), links)


def _flows(topology: Topology) -> Iterator[tuple[str, str, Flow]]:
    drawn = {*topology.members, *topology.channels}
    for member in topology.members.values():
        yield from ((member.name, name, "channel") for name in member.can_send if name in drawn)
        heard = (name for name in member.listen if name in drawn and name != member.name)
        yield from ((name, member.name, "channel") for name in heard)
        yield from ((member.name, wire.to, "wire") for wire in member.wires)


def _below(
    top: str, flows: dict[tuple[str, str], Flow], placed: frozenset[str] = frozenset()
) -> list[list[str]]:
    """Lists all that a node leads to, in a row for each step."""
    rows, row = [], [top] if top not in placed else []
    while row:
        rows.append(row)
        placed |= {*row}
        reached = (b for name in row for a, b in flows if a == name and b not in placed)
        row = list(dict.fromkeys(reached))
    return rows


def _kind(name: str, topology: Topology) -> Literal["entry", "member", "channel"]:
    if name in topology.channels:
        return "channel"
    return "entry" if name == topology.entry.name else "member"


def _path(source: Vertex, target: Vertex, nodes: Collection[Vertex]) -> str:
    """Draws a link down to a later row, under its own row, or back up round the side."""
    x, y, to_x, to_y, half = source.x, source.y, target.x, target.y, _HEIGHT // 2
    if to_y > y:
        middle = (y + to_y) // 2
        return f"M{x} {y + half}C{x} {middle} {to_x} {middle} {to_x} {to_y - half}"
    if to_y == y:
        inward, low = 20 if to_x >= x else -20, y + half + 22
        x, to_x = x + inward, to_x - inward
        return f"M{x} {y + half}C{x} {low} {to_x} {low} {to_x} {y + half}"
    return _round_the_side(source, target, nodes)


def _round_the_side(source: Vertex, target: Vertex, nodes: Collection[Vertex]) -> str:
    """Draws a link clear of the rows between, on the side where fewer neighbours are in the way."""
    ends = [(end, node) for end in (source, target) for node in nodes if node.y == end.y]
    side = min((1, -1), key=lambda side: sum(side * (node.x - end.x) > 0 for end, node in ends))
    passed = (side * node.x for node in nodes if target.y <= node.y <= source.y)
    out, turn = side * (max(passed) + _WIDTH // 2 + 28), side * 12
    return (
        f"M{source.x + side * _WIDTH // 2} {source.y}H{out - turn}q{turn} 0 {turn} -12"
        f"V{target.y + 12}q0 -12 {-turn} -12H{target.x + side * _WIDTH // 2}"
    )
