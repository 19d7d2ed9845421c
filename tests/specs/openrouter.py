"""OpenRouter's Chat Completions API."""

from dataclasses import replace

from tests.specs.openapi import STREAM, OpenApi
from tests.specs.service import Service


def check(spec, exchanges):
    return OpenApi(spec, "/v1").check(map(_with_wrapped_events, exchanges))


def _with_wrapped_events(exchange):
    """The spec describes a whole event, with the chunk under `data`."""
    if exchange.answer_type != STREAM:
        return exchange
    chunks = (text for text in exchange.events() if text != "[DONE]")
    return replace(exchange, answer="".join(f'data: {{"data": {text}}}\n\n' for text in chunks))


SERVICE = Service(
    file="openrouter.yaml",
    published="https://openrouter.ai/openapi.yaml",
    check=check,
    suites=("tests/engine/models/test_openrouter.py",),
    selects=lambda exchange: "OpenRouterApi" in exchange.emulators,
)
