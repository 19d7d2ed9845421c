"""Replaying an answer in the order it was written, for APIs that mix reasoning into it.

A layout is a list of slots, kept in `Reasoning.data`. `{"reasoning": item}` holds a provider's
item whole. `{"text": offset}` and `{"call": index}` only point into the message, so that its
text and calls are stored once. A slot may carry more keys for its API.
"""

from kt_engine.models.exchange import Json
from kt_engine.models.messages import AssistantMessage, ToolCall

Piece = tuple[Json, str | ToolCall | None]
"""A slot and what it points to: text, a call, or None for reasoning."""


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
