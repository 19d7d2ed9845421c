"""Model providers on loopback, for the real SDKs to talk to."""

from tests.emulators.models.anthropic import AnthropicApi
from tests.emulators.models.api import ModelApi, Request
from tests.emulators.models.chat import ChatApi
from tests.emulators.models.responses import ResponsesApi
from tests.emulators.models.steps import (
    Step,
    calls,
    cut,
    dead,
    ends_early,
    fails,
    finishes,
    frames,
    overflows,
    raw_call,
    refuses,
    says,
    thinks,
    truncated,
)

__all__ = [
    "AnthropicApi",
    "ChatApi",
    "ModelApi",
    "Request",
    "ResponsesApi",
    "Step",
    "calls",
    "cut",
    "dead",
    "ends_early",
    "fails",
    "finishes",
    "frames",
    "overflows",
    "raw_call",
    "refuses",
    "says",
    "thinks",
    "truncated",
]
