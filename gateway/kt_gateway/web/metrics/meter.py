"""Counts what this process's turns do. It runs within them, so it only adds to plain numbers."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from kt_engine.models.messages import Usage
from kt_engine.models.model import TextChunk
from kt_engine.session import events
from kt_engine.session.parties import SessionId
from kt_engine.store.journal import Signal
from kt_engine.util.clock import Clock

BOUNDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, float("inf"))


@dataclass(slots=True)
class Durations:
    counts: list[int] = field(default_factory=lambda: [0] * len(BOUNDS))
    total: float = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.total += seconds


class TurnCounters:
    """Counts turns, tokens and tool calls. Its keys come from closed sets, or from the config."""

    def __init__(self, clock: Clock) -> None:
        self.turns: Counter[tuple[str, str]] = Counter()
        """By the kind of principal, and how they ended."""
        self.durations: defaultdict[str, Durations] = defaultdict(Durations)
        """By the kind of principal."""
        self.usage: defaultdict[str, Usage] = defaultdict(Usage)
        """By the model's name in the config."""
        self.tool_calls: Counter[str] = Counter()
        """By outcome. A tool's name is whatever the model wrote."""
        self._now = clock.now
        self._began: dict[SessionId, float] = {}

    def hear(self, signal: Signal) -> None:
        """The engine's subscriber."""
        match event := signal.event:
            case TextChunk():
                pass  # most signals are these
            case events.ModelAnswered():
                self.usage[event.model_name] += event.usage
            case events.ToolFinished():
                self.tool_calls[event.outcome] += 1
            case events.TurnStarted(handoff=None):
                self._began[signal.session] = self._now()
            case events.TurnSuspended(working=False):  # how long a person takes is no latency
                self._began.pop(signal.session, None)
            case events.TurnFinished() if not signal.turn.handoff:
                kind = signal.turn.principal.kind
                self.turns[kind, event.status] += 1
                if (began := self._began.pop(signal.session, None)) is not None:
                    self.durations[kind].add(max(self._now() - began, 0))
