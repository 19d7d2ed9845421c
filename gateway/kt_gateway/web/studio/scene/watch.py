"""Follows the engine's signals, for one open page.

A signal only changes its turn's entry, so nothing is queued for a slow page, however many come
between two looks.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import Relayed, TurnEvent, TurnFinished, TurnStarted
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Signal
from kt_engine.store.store import Store
from kt_gateway.web.studio.scene.activity import Activity, Progress, State

_WithinATurn = TurnEvent | TextChunk | Restart
_LINGER_SECONDS = {State.SPEAKING: 4, State.AWAKE: 8, State.FAILED: 15}


@dataclass(slots=True)
class CreatureActivity:
    """Of one creature."""

    turns: list[Activity] = field(default_factory=list)
    moments: list[Activity] = field(default_factory=list)
    """What was over in an instant, and is held long enough to be seen."""


class Watch:
    def __init__(self, store: Store, host: str) -> None:
        self._clock = store.clock
        self._store = store
        self._host = host
        self._creatures: dict[SessionId, str] = {}
        self._turns: dict[SessionId, Progress] = {}
        self._early: list[Signal] | None = []  # heard while the store is first being read
        self._new_moments: dict[tuple[SessionId, State], Activity] = {}
        self._moments: dict[tuple[str, State], tuple[Activity, float]] = {}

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
                self._new_moments[session, state] = Activity(state)
            case Relayed() if event.to:
                self._new_moments[session, State.SPEAKING] = Activity(State.SPEAKING, event.to)
            case _ if isinstance(event, _WithinATurn):
                self._turns.setdefault(session, Progress()).apply(event)

    async def catch_up(self) -> None:
        """With the turns that began earlier. It does no harm to hear again what was read."""
        for session, event in await self._store.log.open_turns(self._host):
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
        """By the creature's name, as its sessions have it."""
        turns = {session: progress.activity for session, progress in self._turns.items()}
        moments, self._new_moments = self._new_moments, {}
        creatures = await self._creatures_of({*turns, *(session for session, _ in moments)})
        now, doings = self._clock.now(), defaultdict[str, CreatureActivity](CreatureActivity)
        for (session, state), activity in moments.items():
            if creature := creatures.get(session):
                self._moments.pop((creature, State.FAILED), None)  # it has got over that
                self._moments[creature, state] = activity, now + _LINGER_SECONDS[state]
        self._moments = {key: held for key, held in self._moments.items() if held[1] > now}
        for session in turns.keys() & creatures.keys():
            doings[creatures[session]].turns.append(turns[session])
        for (creature, _), (activity, _) in self._moments.items():
            doings[creature].moments.append(activity)
        return doings

    async def _creatures_of(self, sessions: set[SessionId]) -> dict[SessionId, str]:
        """Without the sessions that have been deleted."""
        found = {id: name for id, name in self._creatures.items() if id in sessions}
        unknown = list(sessions - found.keys())
        for start in range(0, len(unknown), 500):
            some = await self._store.sessions.get_many(unknown[start : start + 500])
            found |= {session.id: session.creature for session in some}
        self._creatures = found
        return found
