"""A `Signal` as it crosses to another node. Its turn has all but its steps and messages."""

from typing import Literal

from pydantic.dataclasses import dataclass

from kt_engine.models.model import Restart, TextChunk
from kt_engine.session.events import TurnStarted
from kt_engine.session.parties import Address, SessionId
from kt_engine.session.turn import Turn
from kt_engine.store.codec import EVENTS
from kt_engine.store.journal import Posted, Signal
from kt_engine.util.text import Text


@dataclass(frozen=True, slots=True)
class RemoteSignal:
    session: SessionId
    position: int
    start: TurnStarted
    head: int
    step: int
    event: tuple[str, int, str] | None = None
    posted: tuple[Address, bool] | None = None
    text: Text | None = None
    kind: Literal["signal"] = "signal"

    @classmethod
    def of(cls, signal: Signal) -> "RemoteSignal":
        turn = signal.turn
        start = TurnStarted(turn.principal, turn.address, turn.ref, turn.handoff, turn.muted)
        where = (signal.session, turn.position, start, signal.head, signal.step)
        match event := signal.event:
            case TextChunk():
                return cls(*where, text=event.text)
            case Restart():
                return cls(*where)
            case Posted():
                return cls(*where, posted=(event.address, event.replaces_preview))
        return cls(*where, event=EVENTS.encode(event))

    def arrived(self) -> Signal:
        turn = Turn.of(self.position, self.start)
        where = (self.session, turn, self.head)
        if self.event:
            return Signal(*where, EVENTS.decode(*self.event), self.step)
        if self.posted:
            return Signal(*where, Posted(*self.posted))
        return Signal(*where, Restart() if self.text is None else TextChunk(self.text))
