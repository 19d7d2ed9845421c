"""Follows the engine's signals, for one open page.

A signal only overwrites its session's latest news. So however many come between two looks,
they cost one entry for each session, and nothing is queued for a slow page.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import Relayed, TurnEvent, TurnFinished, TurnStarted
from kt_engine.session.parties import SessionId
from kt_engine.store.store import Store
from kt_engine.turn.journal import Signal
from kt_gateway.studio.scene.activity import Activity, State, activity_of
from kt_gateway.studio.scene.open_turns import OpenTurns

_WRITING = Activity(State.WRITING)
_LINGER_SECONDS = {State.SPEAKING: 4, State.AWAKE: 8, State.FAILED: 15}


@dataclass(slots=True)
class Doings:
    """Of one creature."""

    turns: list[Activity] = field(default_factory=list)
    moments: list[Activity] = field(default_factory=list)
    """What was over in an instant, and is held long enough to be seen."""


class Watch:
    def __init__(self, store: Store, host: str) -> None:
        self._clock = store.clock
        self._stored = OpenTurns(store.database, host)
        self._news: dict[SessionId, Activity | None] = {}  # None: its turn has ended
        self._new_moments: dict[tuple[SessionId, State], Activity] = {}
        self._turns: dict[SessionId, tuple[str, Activity]] = {}
        self._moments: dict[tuple[str, State], tuple[Activity, float]] = {}

    def hear(self, signal: Signal) -> None:
        """The engine's subscriber."""
        session = signal.session
        match event := signal.event:
            case TextChunk():
                self._news[session] = _WRITING
            case TurnFinished():
                self._news[session] = None
                state = State.FAILED if event.status == "failed" else State.AWAKE
                self._new_moments[session, state] = Activity(state)
            case Relayed() if event.to:
                self._new_moments[session, State.SPEAKING] = Activity(State.SPEAKING, event.to)
            case _ if isinstance(event, TurnStarted | TurnEvent | Restart):
                self._news[session] = activity_of(signal.turn)

    async def catch_up(self) -> None:
        """With the turns that began earlier. What has been heard meanwhile is newer."""
        stored = await self._stored.activities()
        self._news = {**stored, **self._news}

    async def drop_vanished(self) -> None:
        """A turn whose session is deleted ends with no signal."""
        if self._turns:
            still_open = await self._stored.sessions()
            self._turns = {s: turn for s, turn in self._turns.items() if s in still_open}

    async def look(self) -> dict[str, Doings]:
        """By the creature's name, as its sessions have it."""
        await self._take_news()
        now, doings = self._clock.now(), defaultdict[str, Doings](Doings)
        self._moments = {key: held for key, held in self._moments.items() if held[1] > now}
        for creature, activity in self._turns.values():
            doings[creature].turns.append(activity)
        for (creature, _), (activity, _) in self._moments.items():
            doings[creature].moments.append(activity)
        return doings

    async def _take_news(self) -> None:
        news, self._news = self._news, {}
        moments, self._new_moments = self._new_moments, {}
        creatures = await self._stored.creatures({*news, *(session for session, _ in moments)})
        for session, activity in news.items():
            if activity and session in creatures:
                self._turns[session] = creatures[session], activity
            else:
                self._turns.pop(session, None)
        for (session, state), activity in moments.items():
            if creature := creatures.get(session):
                self._moments.pop((creature, State.FAILED), None)  # it has got over that
                until = self._clock.now() + _LINGER_SECONDS[state]
                self._moments[creature, state] = activity, until
