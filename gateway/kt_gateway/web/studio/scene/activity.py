"""Follows what each creature is doing, for one open page, without any of what was said.

A signal only updates the entry of its turn, so nothing is queued for a slow page.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from pydantic import BaseModel

from kt_engine.creature.creature import Creature
from kt_engine.models.messages import CallId
from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import (
    Event,
    Proposal,
    Relayed,
    ToolFinished,
    ToolStarted,
    ToolWaiting,
    TurnEvent,
    TurnFinished,
    TurnStarted,
    WaitEnded,
)
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Signal
from kt_engine.store.store import Store


class State(StrEnum):
    """Of several at once, the first here is shown: what needs a person, then what is rarest."""

    APPROVAL = "approval"
    ASKING = "asking"
    SPEAKING = "speaking"
    TOOL = "tool"
    WRITING = "writing"
    THINKING = "thinking"
    FAILED = "failed"
    AWAKE = "awake"
    IDLE = "idle"


_WithinATurn = TurnEvent | TextChunk | Restart
_LINGER_SECONDS = {State.SPEAKING: 4, State.AWAKE: 8, State.FAILED: 15}
_LONGEST_NAME = 80
_RANK = {state: rank for rank, state in enumerate(State)}
_WORDS = {
    State.APPROVAL: "Waiting for approval to use {}",
    State.ASKING: "Waiting for an answer",
    State.SPEAKING: "Speaking to {}",
    State.TOOL: "Using {}",
    State.WRITING: "Writing",
    State.THINKING: "Thinking",
    State.FAILED: "Its turn failed",
    State.AWAKE: "Just finished",
    State.IDLE: "Idle",
}


@dataclass(frozen=True, slots=True)
class SceneActivity:
    state: State
    names: tuple[str, ...] = ()
    """The tool, or those who are spoken to."""
    ticket: str = ""
    """The ticket of the approval that it waits for."""

    def __str__(self) -> str:
        return _WORDS[self.state].format(", ".join(self.names))


def foremost(activities: Iterable[SceneActivity], otherwise: State = State.IDLE) -> SceneActivity:
    """Ties go by name, so that a picture does not flicker between equals."""
    return min(
        activities, key=lambda one: (_RANK[one.state], one.names), default=SceneActivity(otherwise)
    )


@dataclass(slots=True)
class Progress:
    """One turn's progress. It uses events alone, since another node's signals have no steps."""

    calls: dict[CallId, SceneActivity] = field(default_factory=dict)
    writing: bool = False

    @property
    def activity(self) -> SceneActivity:
        return foremost(self.calls.values(), State.WRITING if self.writing else State.THINKING)

    def apply(self, event: Event | TextChunk | Restart) -> None:
        self.writing = isinstance(event, TextChunk)
        match event:
            case ToolStarted():
                self.calls[event.call] = SceneActivity(State.TOOL, (event.name,))
            case ToolWaiting(proposal=Proposal(action=action)):
                self.calls[event.call] = SceneActivity(
                    State.APPROVAL, (action[:_LONGEST_NAME],), event.ticket
                )
            case ToolWaiting() if event.asked_at is not None:
                self.calls[event.call] = SceneActivity(State.ASKING)
            case ToolWaiting() if event.child and event.call in self.calls:
                # A sub-agent's tool has its name.
                self.calls[event.call] = SceneActivity(State.SPEAKING, self.calls[event.call].names)
            case WaitEnded() | ToolFinished():
                self.calls.pop(event.call, None)


@dataclass(slots=True)
class CreatureActivity:
    """What one creature is doing."""

    turns: list[SceneActivity] = field(default_factory=list)
    moments: list[SceneActivity] = field(default_factory=list)
    """Brief activities, which are kept for a few seconds so that they can be seen."""


class ActivityTracker:
    """Tracks each creature's activity from the engine's signals, for one open page."""

    def __init__(self, store: Store, host: str) -> None:
        self._clock = store.clock
        self._store = store
        self._host = host
        self._creatures: dict[SessionId, str] = {}
        self._turns: dict[SessionId, Progress] = {}
        self._early: list[Signal] | None = []  # heard while the store is first being read
        self._new_moments: dict[tuple[SessionId, State], SceneActivity] = {}
        self._moments: dict[tuple[str, State], tuple[SceneActivity, float]] = {}

    def hear(self, signal: Signal) -> None:
        """The engine's subscriber."""
        if self._early is not None:
            self._early.append(signal)
            return
        session = signal.session
        match event := signal.event:
            case TurnStarted():
                self._turns[session] = Progress()
            case TurnFinished():
                self._turns.pop(session, None)
                state = State.FAILED if event.status == "failed" else State.AWAKE
                self._new_moments[session, state] = SceneActivity(state)
            case Relayed() if event.to:
                self._new_moments[session, State.SPEAKING] = SceneActivity(State.SPEAKING, event.to)
            case _ if isinstance(event, _WithinATurn):
                self._turns.setdefault(session, Progress()).apply(event)

    async def catch_up(self, among: Container[SessionId] | None = None) -> None:
        """Reads the turns that began earlier. It does no harm to hear their events again."""
        for session, event in await self._store.log.open_turns(self._host):
            if among is None or session in among:
                self._turns.setdefault(session, Progress()).apply(event)
        early, self._early = self._early or [], None
        for signal in early:
            self.hear(signal)

    async def drop_vanished(self) -> None:
        """A turn whose session is deleted ends with no signal."""
        if before := dict(self._turns):
            for session in before.keys() - await self._store.sessions.mid_turn(self._host):
                if self._turns.get(session) is before[session]:  # and not one begun since
                    del self._turns[session]

    async def look(self) -> dict[str, CreatureActivity]:
        """Returns each creature's activity, under the name that its sessions have."""
        turns = {session: progress.activity for session, progress in self._turns.items()}
        moments, self._new_moments = self._new_moments, {}
        creatures = await self._creatures_of({*turns, *(session for session, _ in moments)})
        now, activities = self._clock.now(), defaultdict[str, CreatureActivity](CreatureActivity)
        for (session, state), activity in moments.items():
            if creature := creatures.get(session):
                self._moments.pop((creature, State.FAILED), None)  # it has got over that
                self._moments[creature, state] = activity, now + _LINGER_SECONDS[state]
        self._moments = {key: held for key, held in self._moments.items() if held[1] > now}
        for session in turns.keys() & creatures.keys():
            activities[creatures[session]].turns.append(turns[session])
        for (creature, _), (activity, _) in self._moments.items():
            activities[creature].moments.append(activity)
        return activities

    async def _creatures_of(self, sessions: set[SessionId]) -> dict[SessionId, str]:
        """Maps sessions to their creatures, and leaves out any that have been deleted."""
        found = {id: name for id, name in self._creatures.items() if id in sessions}
        unknown = list(sessions - found.keys())
        for start in range(0, len(unknown), 500):
            some = await self._store.sessions.get_many(unknown[start : start + 500])
            found |= {session.id: session.creature for session in some}
        self._creatures = found
        return found


class Character(BaseModel):
    id: str
    """As the engine names it: `helper`, `desk/writer`, `helper/explore`."""
    name: str
    creature: str
    """Whom a chat with it reaches: for a team's member, the team."""
    state: State
    words: str
    ticket: str
    """That of the approval which it waits for, or else blank."""
    turns: int
    to: list[str]
    """The ids of those whom it speaks to."""
    subagents: list["Character"]
    """Those at work."""


def characters(
    creatures: Iterable[Creature], activities: Mapping[str, CreatureActivity]
) -> list[Character]:
    found = []
    for creature in creatures:
        # A team's own session is its first member's.
        first, *others = creature.team or [creature]
        found.append(_character(first, activities, also=creature))
        found += [_character(member, activities) for member in others]
    return found


def _character(
    creature: Creature, activities: Mapping[str, CreatureActivity], also: Creature | None = None
) -> Character:
    # A background job is the work of whoever began it. A summariser's is no one's.
    names = {name for own in (creature, also or creature) for name in (own.name, own.job_name)}
    own = [activities[name] for name in sorted(names) if name in activities]
    turns = [activity for some in own for activity in some.turns]
    shown = foremost([*turns, *(activity for some in own for activity in some.moments)])
    spoken_to = shown.names if shown.state is State.SPEAKING else ()
    return Character(
        id=creature.name,
        name=creature.name.rpartition("/")[2],
        creature=creature.family_name,
        state=shown.state,
        words=str(shown),
        ticket=shown.ticket,
        turns=len(turns),
        to=[_id_of(name, creature) for name in spoken_to],
        subagents=list(_at_work(creature, activities)),
    )


def _id_of(name: str, speaker: Creature) -> str:
    child = f"{speaker.name}/{name}"
    is_child = any(subagent.name == child for subagent in speaker.subagents)
    return child if is_child else f"{speaker.family_name}/{name}"


def _at_work(parent: Creature, activities: Mapping[str, CreatureActivity]) -> Iterator[Character]:
    """Lists the sub-agents that are at work, at any depth."""
    for subagent in parent.subagents:
        character = _character(subagent, activities)
        if character.turns:
            yield character.model_copy(update={"subagents": []})
        yield from character.subagents
