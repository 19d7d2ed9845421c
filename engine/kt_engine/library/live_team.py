"""A team on an engine of the caller's own: its members as objects, and its work as events."""

import asyncio
import secrets
from collections.abc import AsyncGenerator, Callable, Collection, Iterator
from contextlib import aclosing
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import Literal, Self

from kt_engine.errors import InvalidRequestError, TurnError, TurnTimeoutError
from kt_engine.library.results import TurnResult
from kt_engine.library.session_client import CALLER, SessionClient
from kt_engine.models.model import TextChunk
from kt_engine.runtime.engine import Engine
from kt_engine.session.events import ModelAnswered, Relayed, ToolFinished, TurnFinished, TurnStarted
from kt_engine.session.inputs import Message, Stop
from kt_engine.session.parties import SessionId
from kt_engine.session.silence import without_marker
from kt_engine.store.journal import Signal
from kt_engine.store.teams import ChannelMessage
from kt_engine.teams.graph import Graph
from kt_engine.teams.relay import for_member, heading, recipients
from kt_engine.teams.topology import Topology

Status = Literal["idle", "working", "stopped"]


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
    """Queues matching events from its creation until it is dropped or the terrarium ends."""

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
    """Yields the kind, the creature and the payload of each difference between two topologies."""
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


class Teammate(SessionClient):
    """One creature of a `Terrarium`. Its answers also go along its wires."""

    def __init__(self, engine: Engine, session: SessionId, graph_id: str, name: str) -> None:
        super().__init__(engine, session)
        self.graph_id = graph_id
        self.name = name

    async def status(self) -> Status:
        """One that has been stopped is working until its turn ends."""
        store = self._running().store
        session = await store.sessions.get(self._session)
        if session.turn_principal:
            return "working"
        if session.held:
            return "stopped"
        waiting = await store.inbox.pending(self._session)
        return "working" if any(isinstance(p.input, Message) for p in waiting) else "idle"

    async def chat(self, content: str) -> AsyncGenerator[str, None]:
        async with aclosing(self.run_stream(content)) as events:
            async for event in events:
                if isinstance(event, TextChunk):
                    yield event.text


@dataclass(slots=True)
class _Request:
    """What has come so far of one thing that the team was asked."""

    result: TurnResult
    open_turns: int
    over: asyncio.Event

    def count(self, signal: Signal) -> None:
        handoff = signal.turn.handoff
        match event := signal.event:
            case ModelAnswered():
                self.result = replace(self.result, usage=self.result.usage + event.usage)
            case Relayed():
                self.open_turns += event.turns
            case ToolFinished() if event.job:
                self.open_turns += 1
            case TurnFinished() if not handoff:
                self._end(event, max(len(signal.turn.heard), 1))
            case TurnFinished(status="stopped") if handoff and handoff.kind == "job":
                self._end(event, 1)

    def _end(self, end: TurnFinished, messages: int) -> None:
        self.open_turns -= messages
        if end.error:
            self.result = replace(self.result, status="error", error=end.error)
        elif end.status == "done" and end.notice:
            self.result = replace(self.result, text=f"{self.result.text}\n\n{end.notice}".strip())
        elif end.status == "stopped" and self.open_turns <= 0 and not self.result.answer:
            self.result = replace(self.result, status="interrupted")
        if self.open_turns <= 0:
            self.over.set()


class LiveTeam:
    """Passes requests to one running team, and reports its work as events."""

    def __init__(
        self, engine: Engine, graph: Graph, topology: Topology, tell: Callable[[EngineEvent], None]
    ) -> None:
        self.graph = graph
        self.topology = topology
        self._engine = engine
        self._tell = tell
        self._teammates: dict[str, Teammate] = {}
        self._requests: dict[str, _Request] = {}
        graph.team.watchers.append(self._changed)

    def teammate(self, name: str) -> Teammate:
        session = self.graph.session_of(self.topology.member(name).name, self.topology)
        if name not in self._teammates:
            self._teammates[name] = Teammate(self._engine, session, self.graph.team.name, name)
        return self._teammates[name]

    async def send(self, channel: str, message: ChannelMessage) -> None:
        graph, topology, store = self.graph, self.topology, self._engine.store
        topology.require_channel(channel)
        if not message.content.strip():
            raise InvalidRequestError("the message is blank")
        ref = secrets.token_hex(8)
        said = Message(message.content, CALLER, None, ref, heading(channel, message.sender))
        members = await recipients(graph, topology, channel, message.sender)
        inputs = {
            graph.session_of(m.name, topology): for_member(said, m, topology) for m in members
        }
        await store.database.commit(
            store.teams.add_message(graph.home, channel, message, ref, 0),
            *(store.inbox.put(*item) for item in inputs.items()),
        )
        self._announce(EventKind.CHANNEL_MESSAGE, message.sender, message.content, channel)

    async def run(self, content: str, timeout: float | None) -> TurnResult:
        if not content.strip():
            raise InvalidRequestError("there is nothing to answer: give some text")
        ref, now = secrets.token_hex(8), asyncio.get_running_loop().time
        request, began = _Request(TurnResult("ok"), 1, asyncio.Event()), now()
        self._requests[ref] = request
        entry = self.graph.session_of(self.topology.entry.name, self.topology)
        try:
            async with asyncio.timeout(timeout):
                await self._engine.send(entry, Message(content, CALLER, ref=ref, steers=False))
                await request.over.wait()
        except TimeoutError:
            raise TurnTimeoutError(f"the team had not finished in {timeout} s") from None
        finally:
            del self._requests[ref]
            if not request.over.is_set():
                await self._engine.stop(self.graph.home, Stop(ref=ref, notice=""))
        if request.result.error:
            raise TurnError(request.result.error)
        return replace(request.result, duration_s=now() - began)

    def leave(self) -> None:
        """What is under way stays in the store, for `resume`."""
        for teammate in self._teammates.values():
            teammate.detach()
        for request in self._requests.values():
            request.result = replace(request.result, status="interrupted")
            request.over.set()

    def follow(self, signal: Signal) -> None:
        """The engine's subscriber."""
        event, request = signal.event, self._requests.get(signal.turn.ref)
        if request:
            request.count(signal)
        if not isinstance(event, TurnStarted | Relayed | TurnFinished):
            return
        if not (member := self.graph.member_at(signal.session, self.topology)):
            return
        announce = partial(self._announce, creature=member.name)
        if isinstance(event, TurnStarted):
            announce(EventKind.TURN_STARTED)
        elif isinstance(event, Relayed):
            self._relayed(event, request)
        else:
            if member.name == self.topology.root and event.status == "done" and signal.turn.steps:
                self._answered(member.name, signal.turn.steps[-1].text, request)
            announce(EventKind.TURN_FINISHED, payload=event.status)

    def _relayed(self, event: Relayed, request: _Request | None) -> None:
        if event.channel or event.to:
            kind = EventKind.CHANNEL_MESSAGE if event.channel else EventKind.CREATURE_OUTPUT
            self._announce(kind, event.sender, event.text, event.channel)
        if not event.to:
            self._answered(event.sender, event.text, request)

    def _answered(self, name: str, text: str, request: _Request | None) -> None:
        if not (text := without_marker(text, finished=True)):
            return
        self._announce(EventKind.TEAM_ANSWERED, name, text)
        if request:
            whole = f"{request.result.text}\n\n{text}".strip()
            request.result = replace(request.result, text=whole, answer=text)

    def _changed(self, old: Topology, new: Topology) -> None:
        self.topology = new
        for kind, creature, payload in changes(old, new):
            self._announce(kind, creature, payload)

    def _announce(
        self, kind: EventKind, creature: str, payload: str = "", channel: str = ""
    ) -> None:
        now = self._engine.store.clock.now()
        self._tell(EngineEvent(kind, self.graph.team.name, now, creature, channel, payload))


@dataclass(frozen=True, slots=True)
class LiveChannel:
    team: LiveTeam
    name: str

    async def send(self, message: ChannelMessage | str) -> None:
        said = ChannelMessage("user", message) if isinstance(message, str) else message
        await self.team.send(self.name, said)

    async def history(self) -> list[ChannelMessage]:
        return await self.team.graph.store.teams.messages(self.team.graph.home, self.name)
