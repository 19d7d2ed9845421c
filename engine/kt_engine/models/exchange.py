"""One request and its streamed answer. Each API is a subclass, and knows no SDK.

For APIs that mix reasoning into an answer, a layout records the order in which it was written.
It is a list of slots, kept in `Reasoning.data`. `{"reasoning": item}` holds a provider's
item whole. `{"text": offset}` and `{"call": index}` only point into the message, so that its
text and calls are stored once. A slot may carry more keys for its API.
"""

import json
import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass
from io import StringIO
from typing import Any, ClassVar
from urllib.parse import urlsplit

from kt_engine.models.endings import Ending, ending_of
from kt_engine.models.faults import presentable
from kt_engine.models.history import Pictures
from kt_engine.models.messages import AssistantMessage, CallId, Reasoning, ToolCall, Usage
from kt_engine.models.model import (
    Completion,
    Delta,
    Fault,
    ModelError,
    ModelRequest,
    TextChunk,
    Thinking,
)
from kt_engine.models.settings import ModelSettings
from kt_engine.models.tags import TagFilter
from kt_engine.util.text import well_formed

Json = dict[str, Any]

_HIGHEST_FIGURE = 10**9
_FAILURES = {
    Ending.REFUSED: (Fault.REJECTED, "the provider refused to answer"),
    Ending.INTERRUPTED: (Fault.UNAVAILABLE, "the answer broke off"),
    Ending.UNUSABLE: (Fault.BAD_ANSWER, "the answer was not finished"),
}
Piece = tuple[Json, str | ToolCall | None]
"""A slot and what it points to: text, a call, or None for reasoning."""


@dataclass(slots=True)
class DraftCall:
    id: str
    name: str
    arguments: str = ""


class Exchange(ABC):
    """Writes one request in an API's form, and builds the answer from the streamed events."""

    path: ClassVar[str]
    binds_reasoning = False

    def __init__(self, settings: ModelSettings, pictures: Pictures) -> None:
        self.settings = settings
        self.pictures = pictures
        host = urlsplit(settings.base_url or "").hostname or ""
        self.origin = f"{settings.model}@{host}{self.path}"
        self.text = StringIO()
        self.calls: list[DraftCall] = []
        self.usage = Usage()
        self._ending = Ending.INTERRUPTED  # The SDKs take any clean close for success.
        self._reason = "no finish reason"
        self._tags = TagFilter(settings.reasoning_tags)
        self._half_pair = ""

    @abstractmethod
    def body(self, request: ModelRequest) -> Json:
        """The request in the API's form. A key whose value is None is not sent."""

    @abstractmethod
    def read(self, event: Json) -> Delta | None:
        """Take in one event. None for one that does not show that the model is writing."""

    @abstractmethod
    def reasoning(self) -> Json | None:
        """What the API will want back with this answer."""

    def own_reasoning(self, message: AssistantMessage) -> Json:
        """What `reasoning` gave for an earlier answer, if it was this model's."""
        kept = message.reasoning
        if kept and kept.origin == self.origin and isinstance(kept.data, dict):
            return kept.data
        return {}

    def write(self, text: str) -> Delta:
        """Add to the answer's text, and return as much of it as may be shown yet."""
        text, self._half_pair = self._half_pair + text, ""
        if "\ud800" <= text[-1:] <= "\udbff":
            text, self._half_pair = text[:-1], text[-1]
        shown = self._tags.feed(well_formed(text))
        self.text.write(shown)
        return TextChunk(shown) if shown else Thinking(len(text))

    def end(self, reason: str) -> None:
        """Record the provider's reason for ending the answer."""
        self._ending, self._reason = ending_of(reason), reason

    def finish(self) -> list[Delta]:
        """The last deltas, once the stream has ended."""
        if self._ending in _FAILURES:
            fault, what = _FAILURES[self._ending]
            raise ModelError(fault, presentable(f"{what} ({self._reason})"))
        truncated = self._ending is Ending.TRUNCATED
        rest = self._tags.feed(well_formed(self._half_pair)) + self._tags.flush(truncated=truncated)
        self.text.write(rest)
        calls, reasoning = self._finished_calls(), self._kept_reasoning()
        message = AssistantMessage(self.text.getvalue(), calls, reasoning)
        completion = Completion(message, self.settings.model, _credible(self.usage), truncated)
        return [TextChunk(rest), completion] if rest else [completion]

    def _finished_calls(self) -> tuple[ToolCall, ...]:
        calls: dict[str, ToolCall] = {}
        for draft in self.calls:
            id_ = draft.id
            if not id_ or id_ in calls or not id_.isprintable():
                id_ = secrets.token_hex(5)[:9]
            # No text means no arguments, unless the limit came before they could be written.
            bare = not draft.arguments.strip() and self._ending is Ending.COMPLETE
            calls[id_] = ToolCall(CallId(id_), draft.name, "{}" if bare else draft.arguments)
        return tuple(calls.values())

    def _kept_reasoning(self) -> Reasoning | None:
        data = self.reasoning() if self.text.tell() or self.calls else None
        if not data:
            return None
        storable = json.loads(well_formed(json.dumps(data, ensure_ascii=False)))
        return Reasoning(self.origin, storable, self.binds_reasoning)


def _credible(usage: Usage) -> Usage:
    """Drops usage with an absurd figure, which would spoil every sum. It is then estimated."""
    counts = (usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens)
    figures = (*counts, usage.cache_write_tokens, usage.usd)
    return usage if all(0 <= figure <= _HIGHEST_FIGURE for figure in figures) else Usage()


def laid_out(message: AssistantMessage, layout: list[Json]) -> list[Piece]:
    """All of the message, whatever the layout leaves out. With none: its text, then its calls."""
    if not any("text" in slot for slot in layout):
        first_call = next((i for i, slot in enumerate(layout) if "call" in slot), len(layout))
        layout = [*layout[:first_call], {"text": 0}, *layout[first_call:]]
    placed = sum("call" in slot for slot in layout)
    layout = [*layout, *({"call": index} for index in range(placed, len(message.calls)))]
    starts = [slot["text"] for slot in layout if "text" in slot]
    ends = iter([*starts[1:], None])

    pieces: list[Piece] = []
    for slot in layout:
        if "reasoning" in slot:
            pieces.append((slot, None))
        elif "text" in slot:
            text = message.text[slot["text"] : next(ends)]
            if text.strip():
                pieces.append((slot, text))
        elif slot["call"] < len(message.calls):
            pieces.append((slot, message.calls[slot["call"]]))
    while pieces and pieces[-1][1] is None:  # no API takes reasoning that led to nothing
        pieces.pop()
    return pieces
