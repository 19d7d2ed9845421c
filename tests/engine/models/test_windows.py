"""A local server is asked for its context window."""

import asyncio

import pytest

from kt_engine.models.facts import facts_of
from kt_engine.models.model import Fault, ModelError, ModelRequest
from kt_engine.models.settings import ModelSettings
from tests.emulators.models import fails
from tests.emulators.models.local_servers import LlamaCpp, OldOllama, Ollama, Vllm
from tests.engine.models.asking import CONTEXT, HI, NO_RETRIES
from tests.engine.small_model import WINDOW, size, talk


async def call(model, estimate):
    return [delta async for delta in model.stream(ModelRequest(CONTEXT, [HI], estimate=estimate))]


@pytest.mark.parametrize("kind", [Ollama, OldOllama, LlamaCpp, Vllm])
async def test_the_window_is_known_before_the_first_request(kind, serve, connect, models):
    server = await serve(kind())
    with pytest.raises(ModelError) as raised:
        await call(connect(server), server.window + 1)
    assert (raised.value.fault, server.requests) == (Fault.OVERFLOW, [])
    assert models.facts("default").window == server.window


@pytest.mark.slow
async def test_a_long_session_is_fitted_to_the_window_from_its_first_call(bench, serve):
    await bench.start()
    await talk(bench, 0, 60)
    assert size(bench.api.requests[-1]) > WINDOW
    bench.api = ollama = await serve(Ollama())
    ollama.window = WINDOW
    await bench.start()
    await talk(bench, 60, 62)
    assert max(map(size, ollama.requests)) <= WINDOW


async def test_a_fallback_is_not_sent_what_it_would_drop(chat, serve, connect):
    ollama = await serve(Ollama())
    connect(ollama, "spare")
    chat.script(fails(503))
    with pytest.raises(ModelError) as raised:
        await call(connect(chat, fallback="spare", retry_policy=NO_RETRIES), 50_000)
    assert (raised.value.fault, ollama.requests) == (Fault.OVERFLOW, [])


async def test_a_server_that_was_down_is_asked_again_and_then_no_more(serve, connect, models):
    ollama = await serve(Ollama())
    model = connect(ollama, retry_policy=NO_RETRIES)
    await ollama.go_down()
    with pytest.raises(ModelError, match="connection failed"):
        await call(model, 10)
    await ollama.come_back()
    await asyncio.gather(*(call(model, 10) for _ in range(5)))
    ollama.window = 1
    await call(model, 10)
    assert (models.facts("default").window, ollama.loads) == (32_768, 1)


async def test_a_configured_window_stands_and_a_hosted_service_is_not_asked(serve, connect):
    ollama = await serve(Ollama())
    await call(connect(ollama, context_window=64_000), 50_000)
    assert ollama.loads == 0
    assert not facts_of(ModelSettings(model="m", base_url="https://example.org/v1")).asks_server
