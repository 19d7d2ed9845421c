"""The ways in which services differ, as one table. No other code tests a model's name or host."""

import re
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import urlsplit

from kt_engine.models.settings import ModelSettings


class Quirk(Enum):
    LOCAL = auto()
    """The server is the operator's own. No price list has it, and it may tell its window."""
    HOSTED_ONLY = auto()
    """Only its maker runs the model, so it has its listed price behind a proxy too."""
    NEWER_FIELDS = auto()
    """It takes `max_completion_tokens` and `prompt_cache_key`, which others ignore or reject."""
    NO_STREAM_OPTIONS = auto()
    """It rejects `stream_options`, and reports usage without being asked."""
    CACHE_MARKS = auto()
    """It caches a prompt only as far as a part that has `cache_control`."""
    BOUND_REASONING = auto()
    """Its signed reasoning is valid only after the very messages that it was made with."""
    REASONING_REQUIRED = auto()
    """Once there are tools, every answer in the history needs `reasoning_content`."""
    SIGNED_CALLS = auto()
    """An answer's first call needs a thought signature, in its `extra_content`."""
    SIGNED_DETAILS = auto()
    """An answer's first call needs a thought signature, in the answer's `reasoning_details`."""
    SHORT_CALL_IDS = auto()
    """A call's id must be nine letters and digits."""
    NO_USER_AFTER_TOOL = auto()
    """An answer must come between a tool's result and a user's message."""


_ANY = ".*"
_GOOGLE = r".*\.googleapis\.com"

# Each row has a pattern for the whole host, one for the whole model id, and what a match brings.
# The host is empty with no `base_url`. Routers, such as OpenRouter, have ids like `maker/model`.
_TABLE: tuple[tuple[str, str, set[Quirk]], ...] = (
    (r"[^.]+|[\d.]+|.*\.(local|localhost|internal|lan)", _ANY, {Quirk.LOCAL}),
    (_ANY, r"(gpt-\d|o\d\b|claude-|gemini-).*", {Quirk.HOSTED_ONLY}),
    (r"|.*\.openai\.com|.*\.openai\.azure\.com", _ANY, {Quirk.NEWER_FIELDS}),
    (_ANY, r"~?anthropic/.*", {Quirk.CACHE_MARKS, Quirk.BOUND_REASONING}),
    (_ANY, r"(?!.*distill).*deepseek.*", {Quirk.REASONING_REQUIRED}),
    (_GOOGLE, r".*gemini.*", {Quirk.SIGNED_CALLS}),
    (_ANY, r"(?!~?google/).*gemini.*", {Quirk.SIGNED_CALLS}),
    (rf"(?!{_GOOGLE}).*", r"~?google/gemini.*", {Quirk.SIGNED_DETAILS}),
    (r".*\.mistral\.ai", _ANY, {Quirk.NO_STREAM_OPTIONS}),
    (_ANY, r".*(mi|magi|mini|dev|code)stral.*", {Quirk.SHORT_CALL_IDS, Quirk.NO_USER_AFTER_TOOL}),
)


def quirks_of(settings: ModelSettings) -> frozenset[Quirk]:
    return _matching(urlsplit(settings.base_url or "").hostname or "", settings.model.lower())


@lru_cache(maxsize=256)
def _matching(host: str, model: str) -> frozenset[Quirk]:
    return frozenset(
        quirk
        for hosts, models, quirks in _TABLE
        if re.fullmatch(hosts, host) and re.fullmatch(models, model)
        for quirk in quirks
    )
