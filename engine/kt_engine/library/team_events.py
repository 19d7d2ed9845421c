"""What happens in a `Terrarium`, for those who subscribe."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from kt_engine.teams.topology import Topology


class EventKind(StrEnum):
    CHANNEL_MESSAGE = "channel_message"
    CREATURE_OUTPUT = "creature_output"
    TEAM_ANSWERED = "team_answered"
    TURN_STARTED = "turn_started"
    TURN_FINISHED = "turn_finished"
    TOPOLOGY_CHANGED = "topology_changed"
    CREATURE_ADDED = "creature_added"
    CREATURE_REMOVED = "creature_removed"
    CREATURE_STARTED = "creature_started"
    CREATURE_STOPPED = "creature_stopped"
    OUTPUT_WIRE_ADDED = "output_wire_added"
    OUTPUT_WIRE_REMOVED = "output_wire_removed"


@dataclass(frozen=True, slots=True)
class EngineEvent:
    kind: EventKind
    graph_id: str
    ts: float
    creature_id: str = ""
    channel: str = ""
    payload: str = ""
    """A message's text, a wire's target, or how a turn ended."""


@dataclass(frozen=True, slots=True)
class EventFilter:
    """Each that is given must match."""

    kinds: Collection[EventKind] | None = None
    creature_ids: Collection[str] | None = None
    graph_ids: Collection[str] | None = None
    channels: Collection[str] | None = None

    def matches(self, event: EngineEvent) -> bool:
        pairs = (
            (self.kinds, event.kind),
            (self.creature_ids, event.creature_id),
            (self.graph_ids, event.graph_id),
            (self.channels, event.channel),
        )
        return all(wanted is None or value in wanted for wanted, value in pairs)


class Subscription:
    """It collects from the moment that it is made, until it is dropped or the terrarium ends."""

    def __init__(self, wanted: EventFilter) -> None:
        self._wanted = wanted
        self._queue: asyncio.Queue[EngineEvent | None] = asyncio.Queue()

    def offer(self, event: EngineEvent | None) -> None:
        if event is None or self._wanted.matches(event):
            self._queue.put_nowait(event)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> EngineEvent:
        if (event := await self._queue.get()) is None:
            self._queue.put_nowait(None)
            raise StopAsyncIteration
        return event


def changes(old: Topology, new: Topology) -> Iterator[tuple[EventKind, str, str]]:
    """Each with its creature and its payload."""
    for name in old.members | new.members:
        before, after = old.members.get(name), new.members.get(name)
        if not before or not after:
            yield EventKind.CREATURE_ADDED if after else EventKind.CREATURE_REMOVED, name, ""
            continue
        if before.running != after.running:
            kind = EventKind.CREATURE_STARTED if after.running else EventKind.CREATURE_STOPPED
            yield kind, name, ""
        had, has = ({wire.to for wire in member.wires} for member in (before, after))
        yield from ((EventKind.OUTPUT_WIRE_ADDED, name, to) for to in sorted(has - had))
        yield from ((EventKind.OUTPUT_WIRE_REMOVED, name, to) for to in sorted(had - has))
    if old != new:
        yield EventKind.TOPOLOGY_CHANGED, "", ""
