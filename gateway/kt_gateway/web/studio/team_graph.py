"""Lays a team out from the top down: its members, its channels, and what flows between them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from kt_engine.creature.creature import Creature
from kt_engine.teams.relay import RelayRule
from kt_engine.teams.topology import Topology

_WIDTH, _HEIGHT = 128, 40  # of a node
_COLUMN, _ROW = 152, 88
_MARGIN = 24  # for the links that go round

Flow = Literal["wire", "channel", "root"]


@dataclass(frozen=True, slots=True)
class Vertex:
    name: str
    kind: Literal["entry", "member", "channel"]
    x: int
    y: int
    """Of its centre."""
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
    """As each of a team's conversations begins."""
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
    """All that it leads to, in a row for each step."""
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
    """Down from bottom to top, under its own row, or back up round the side."""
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
    """Clear of the rows between, on the side where fewer neighbours are in the way."""
    ends = [(end, node) for end in (source, target) for node in nodes if node.y == end.y]
    side = min((1, -1), key=lambda side: sum(side * (node.x - end.x) > 0 for end, node in ends))
    passed = (side * node.x for node in nodes if target.y <= node.y <= source.y)
    out, turn = side * (max(passed) + _WIDTH // 2 + 28), side * 12
    return (
        f"M{source.x + side * _WIDTH // 2} {source.y}H{out - turn}q{turn} 0 {turn} -12"
        f"V{target.y + 12}q0 -12 {-turn} -12H{target.x + side * _WIDTH // 2}"
    )
