"""Finds the turn to take back, for a caller who names it by its place in the history."""

from collections.abc import Iterable

from kt_engine.errors import ConflictError, NotFoundError
from kt_engine.models.messages import ModelMessage
from kt_engine.session.events import Entry, Forked, MessageHeard
from kt_engine.session.history import History, in_effect
from kt_engine.session.inputs import Message
from kt_engine.session.parties import SessionId
from kt_engine.session.turn import Turn
from kt_engine.store.store import Store


async def turn_to_take_back(store: Store, session: SessionId, index: int | None) -> Turn:
    """The one that this message opened, or else the last."""
    queued = any(isinstance(p.input, Message) for p in await store.inbox.pending(session))
    history, turns = _read(await store.log.read(session))
    if queued or history.turn:
        raise ConflictError("a turn is running or queued. Wait for it, or `interrupt` it first")
    if not turns:
        raise NotFoundError("there is no turn to take back")
    if index is None:
        index = max(turns)
    if not (turn := turns.get(index if index >= 0 else index + len(history.messages))):
        raise NotFoundError(f"message {index} opens no turn. These do: {sorted(turns)}")
    return turn


def _read(entries: Iterable[Entry]) -> tuple[History, dict[int, Turn]]:
    """The history, and its turns by the place of their first message."""
    history = History()
    # Messages are told apart by identity, since a summary of older ones moves them.
    openers: dict[int, tuple[ModelMessage, Turn]] = {}
    for entry in in_effect(entries):
        history.apply(entry.position, entry.event)
        match entry.event:
            case Forked():
                openers.clear()  # those are its parent's
            case MessageHeard(message=heard) if heard.text or heard.images:
                if history.turn and len(history.turn.heard) == 1:
                    openers[id(history.messages[-1])] = history.messages[-1], history.turn
    places = enumerate(map(id, history.messages))
    return history, {place: openers[key][1] for place, key in places if key in openers}
