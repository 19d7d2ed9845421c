"""The messages that a model is shown, and how compaction stands."""

from dataclasses import dataclass, field, replace
from typing import assert_never

from kt_engine.models.messages import AssistantMessage, ModelMessage, UserMessage
from kt_engine.session import events

_SUMMARY = "[Background, not a request: a summary of the earlier part of this conversation.]"


@dataclass(frozen=True, slots=True)
class TranscriptLine:
    message: ModelMessage
    position: int
    """A call and its results have the same, so no cut can part them."""
    floor: int
    """Where its turn began, or its own position if it is in none."""
    is_request: bool = False


@dataclass(slots=True)
class ModelTranscript:
    summary: UserMessage | None = None
    lines: list[TranscriptLine] = field(default_factory=list)
    upto: int = 0
    floor: int = 0
    """The log need not be read before this position."""
    pending: events.CompactionBegan | None = None
    failures: int = 0
    """Of compaction, in a row."""
    retry_at: float = 0.0
    trimmed: bool = False
    ceilings: dict[str, int] = field(default_factory=dict)
    """By model, the smallest request that it has refused."""
    surplus: int = 0
    """By how many tokens the provider's last count was above our estimate."""

    @property
    def messages(self) -> list[ModelMessage]:
        return self.shown(self.lines)

    def shown(self, lines: list[TranscriptLine]) -> list[ModelMessage]:
        return [*filter(None, [self.summary]), *(line.message for line in lines)]

    def after(self, upto: int, floor: int) -> list[TranscriptLine]:
        """What a cut leaves. The turn that it falls in keeps its request, word for word."""
        return [
            line
            for line in self.lines
            if line.position >= upto or (line.is_request and line.floor == floor)
        ]

    def unbind(self) -> None:
        for index, line in enumerate(self.lines):
            if (message := unbound(line.message)) is not line.message:
                self.lines[index] = replace(line, message=message)

    def apply(self, event: events.CompactionEvent) -> None:
        match event:
            case events.CompactionBegan():
                self.pending = event
            case events.Compacted():
                self.summary = UserMessage(event.summary, heading=_SUMMARY)
                self.lines = self.after(event.upto, event.floor)
                self.upto, self.floor, self.ceilings = event.upto, event.floor, {**event.ceilings}
                self.pending, self.trimmed = None, False
                self.failures = self.surplus = 0
                self.unbind()
            case events.CompactionFailed():
                self.pending, self.retry_at = None, event.retry_at or self.retry_at
                self.failures += event.retry_at is not None
            case events.Overflowed():
                self.ceilings[event.model] = event.tokens
            case events.Trimmed():
                self.trimmed = True
            case _:
                assert_never(event)


def unbound(message: ModelMessage) -> ModelMessage:
    """Reasoning that is bound to an old prefix would have the whole request refused."""
    if isinstance(message, AssistantMessage) and message.reasoning and message.reasoning.bound:
        return replace(message, reasoning=None)
    return message
