"""What there is to find in an event."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from kt_engine.models.messages import ToolCall
from kt_engine.session import events
from kt_engine.util.text import well_formed

Kind = Literal["message", "answer", "call", "result", "note"]

# A search would find earlier searches, and a forgotten note would live on.
_MEMORY_TOOLS = ("search_memory", "remember", "recall", "forget")
_LONGEST = 200_000  # characters. Folding more would hold up every other chat


@dataclass(frozen=True, slots=True)
class Passage:
    kind: Kind
    who: str
    """The sender or the tool. Empty for the creature itself."""
    text: str


def passage_of(event: events.Event) -> Passage | None:
    passage = _whole(event)
    return passage and Passage(passage.kind, passage.who, passage.text[:_LONGEST])


def _whole(event: events.Event) -> Passage | None:
    match event:
        case events.MessageHeard(message=message):
            if message.handoff and message.handoff.kind in ("merge", "summary"):
                return None  # the host's own instruction, or a copy of the conversation
            return Passage("message", message.sender.name or message.sender.kind, message.text)
        case events.ModelAnswered(message=answer, withheld=False):
            calls = [_call(call) for call in answer.calls if call.name not in _MEMORY_TOOLS]
            return Passage("call" if calls else "answer", "", "\n".join([answer.text, *calls]))
        case events.ToolFinished() if event.name not in _MEMORY_TOOLS:
            return Passage("result", event.name, event.text)
        case events.TurnFinished() if event.partial:
            return Passage("answer", "", event.partial)
        case events.Noted(note=note):
            return Passage("note", "note", note.text)
    return None


def _call(call: ToolCall) -> str:
    """Decoded, since an escape would hide its letter, or stick to the next word."""
    try:
        arguments = well_formed(", ".join(_values(json.loads(call.arguments))))
    except (ValueError, RecursionError):
        arguments = call.arguments
    return f"{call.name}({arguments})"


def _values(value: object) -> Iterator[str]:
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _values(inner)
    else:
        yield value if isinstance(value, str) else json.dumps(value)
