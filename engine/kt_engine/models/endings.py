"""What the reason that a provider gives for the end of an answer means."""

from enum import Enum, auto


class Ending(Enum):
    COMPLETE = auto()
    TRUNCATED = auto()
    REFUSED = auto()
    INTERRUPTED = auto()
    """The server failed, or had no capacity."""
    UNUSABLE = auto()
    """The model failed, as with a malformed call, or the reason is one that we do not know."""


# Compatible servers pass on their models' own reasons, so one table serves every API.
_REASONS = {
    Ending.COMPLETE: "stop tool_calls function_call end_turn tool_use stop_sequence eos eos_token",
    Ending.TRUNCATED: (
        "length model_length max_tokens max_output_tokens model_context_window_exceeded"
    ),
    Ending.REFUSED: "content_filter refusal safety recitation prohibited_content sensitive",
    Ending.INTERRUPTED: "error insufficient_system_resource network_error abort",
}
_ENDINGS = {reason: ending for ending, reasons in _REASONS.items() for reason in reasons.split()}


def ending_of(reason: str) -> Ending:
    # Gemini adds a detail, as in "content_filter: SAFETY".
    return _ENDINGS.get(reason.partition(":")[0].lower(), Ending.UNUSABLE)
