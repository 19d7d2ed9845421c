"""A tool call that has been understood, on its way through the gates."""

from dataclasses import dataclass

from pydantic import JsonValue

from kt_engine.creature.creature import Creature
from kt_engine.models.messages import ToolCall
from kt_engine.session.events import Outcome, ToolFinished
from kt_engine.store.journal import Journal
from kt_engine.tools.tool import Action, Tool, ToolContext
from kt_engine.turn.host import Host
from kt_engine.util.text import redact


@dataclass(frozen=True, slots=True)
class Call:
    journal: Journal
    creature: Creature
    host: Host
    request: ToolCall
    """As the model made it. Plugins may since have changed the tool and the arguments."""
    tool: Tool
    arguments: dict[str, JsonValue]
    background: bool
    action: Action
    context: ToolContext

    def deadline(self, seconds: float) -> float:
        return self.journal.store.clock.now() + seconds


def finished(call: ToolCall, outcome: Outcome, text: str, steps: int = 0) -> ToolFinished:
    return ToolFinished(call.id, call.name, outcome, redact(text), steps=steps)
