"""The messages that a model is shown, how compaction stands, and where they can be cut."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import assert_never

from kt_engine.models.messages import AssistantMessage, ModelMessage, ToolMessage, UserMessage
from kt_engine.models.tokens import clipped, history_tokens, message_tokens, tokens_in
from kt_engine.session import events

_SUMMARY = "[Background, not a request: a summary of the earlier part of this conversation.]"
_LONGEST_RESULT = 1000  # tokens of a tool's output that a summariser is shown
_SHORTEST_RESULT = 60


@dataclass(frozen=True, slots=True)
class TranscriptLine:
    message: ModelMessage
    position: int
    """A call and its results have the same, so no cut can part them."""
    floor: int
    """Where its turn began, or its own position if it is in none."""
    is_request: bool = False
    tokens: int = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "tokens", message_tokens(self.message))


@dataclass(slots=True)
class ModelTranscript:
    summary: UserMessage | None = None
    lines: list[TranscriptLine] = field(default_factory=list)
    upto: int = 0
    floor: int = 0
    """The log need not be read before this position."""
    pending: events.CompactionBegan | None = None
    failures: int = 0
    """How many compactions in a row have failed."""
    retry_at: float = 0.0
    trimmed: bool = False
    ceilings: dict[str, int] = field(default_factory=dict)
    """By model, the smallest request that it has refused."""
    surplus: int = 0
    """By how many tokens the provider's last count was above our estimate."""

    @property
    def messages(self) -> list[ModelMessage]:
        return self.shown(self.lines)

    @property
    def tokens(self) -> int:
        return history_tokens(self.shown([])) + sum([line.tokens for line in self.lines])

    @property
    def lasting(self) -> list[TranscriptLine]:
        """The lines that no summary is about to replace. A trimmed request may lack any."""
        upto = self.pending.upto if self.pending else 0
        return [] if self.trimmed else [line for line in self.lines if line.position >= upto]

    def shown(self, lines: list[TranscriptLine]) -> list[ModelMessage]:
        return [*filter(None, [self.summary]), *[line.message for line in lines]]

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


@dataclass(frozen=True, slots=True)
class Cut:
    index: int
    """The index of the first line after the cut."""
    upto: int
    floor: int
    kept: int
    """How many tokens it leaves."""

    @property
    def is_between_turns(self) -> bool:
        return self.upto == self.floor


def cuts_in(transcript: ModelTranscript) -> list[Cut]:
    """Each leaves out something, and none parts a call from its results."""
    lines, cuts = transcript.lines, []
    whole = left = sum(line.tokens for line in lines)
    requests = 0  # of the turn so far, which a cut within it keeps
    for index, line in enumerate(lines):
        if index and line.floor != lines[index - 1].floor:
            requests = 0
        if index and line.position != lines[index - 1].position and left + requests < whole:
            cuts.append(Cut(index, line.position, line.floor, left + requests))
        left -= line.tokens
        requests += line.tokens if line.is_request else 0
    return cuts


def best_cut(cuts: Sequence[Cut], tokens: float, turns: int) -> Cut:
    """The first to leave at most so much, between turns if it can be. Failing that, the last."""
    between = [cut for cut in cuts if cut.is_between_turns][-max(turns, 1) :]
    later = [cut for cut in cuts if not between or cut.index > between[-1].index]
    return next((cut for cut in (*between, *later) if cut.kept <= tokens), cuts[-1])


def material(transcript: ModelTranscript, cuts: Sequence[Cut], tokens: int) -> tuple[str, Cut]:
    """The text to summarise, up to the last of the cuts that so many tokens will reach."""
    earlier = clipped(transcript.summary.text, tokens // 2) if transcript.summary else ""
    left = room = tokens - tokens_in(earlier)
    parts: list[str] = []
    reached = cuts[0]
    for cut in cuts:
        more = [_told(line.message) for line in transcript.lines[len(parts) : cut.index]]
        if (left := left - sum(tokens_in(part) + 2 for part in more)) < 0 and parts:
            break
        parts, reached = parts + more, cut
    lead = f"The summary so far:\n{earlier}\n\nThe conversation since:\n" if earlier else ""
    return lead + clipped("\n\n".join(parts), room), reached


def squeezed(messages: list[ModelMessage], tokens: int) -> list[ModelMessage]:
    """With the longest tool results and records clipped, as far as it takes or as they go."""
    if history_tokens(messages) > tokens:
        messages = [_with_short_calls(message, tokens // 4) for message in messages]
    results = sorted(tokens_in(text) for text in map(_looked_up, messages) if text)
    left = tokens - (history_tokens(messages) - sum(results))
    while results and results[0] * len(results) <= left:
        left -= results.pop(0)
    if not results:
        return messages
    each = max(left // len(results), _SHORTEST_RESULT)
    return [_with_short_lookup(message, each) for message in messages]


def _looked_up(message: ModelMessage) -> str:
    if isinstance(message, AssistantMessage):
        return ""
    return message.text if isinstance(message, ToolMessage) else message.records


def _with_short_lookup(message: ModelMessage, tokens: int) -> ModelMessage:
    if isinstance(message, ToolMessage):
        return replace(message, text=clipped(message.text, tokens))
    if isinstance(message, UserMessage):
        return replace(message, records=clipped(message.records, tokens))
    return message


def _with_short_calls(message: ModelMessage, tokens: int) -> ModelMessage:
    if not isinstance(message, AssistantMessage) or message_tokens(message) <= tokens:
        return message
    each = max(tokens // max(len(message.calls), 1), _SHORTEST_RESULT)
    calls = list(message.calls)
    for index, call in enumerate(calls):
        if tokens_in(call.arguments) > each:
            abridged = {"abridged": clipped(call.arguments, each)}
            calls[index] = replace(call, arguments=json.dumps(abridged, ensure_ascii=False))
    return replace(message, calls=tuple(calls))


def _told(message: ModelMessage) -> str:
    match message:
        case UserMessage():
            return f"User: {message.full_text}" + (" (with an image)" if message.images else "")
        case AssistantMessage():
            calls = (f"(calls {c.name} {clipped(c.arguments, 200)})" for c in message.calls)
            return " ".join(filter(None, ["Assistant:", message.text, *calls]))
        case ToolMessage():
            return f"Tool result: {clipped(message.text, _LONGEST_RESULT)}"
        case _:
            assert_never(message)
