"""From settings and the environment to a model."""

import asyncio
import sys
from pathlib import Path

import pytest

from kt_engine.errors import ConfigError, LLMNotConfiguredError
from kt_engine.models.catalog import Models, models_from_environment
from kt_engine.models.messages import AssistantMessage, UserMessage
from kt_engine.models.settings import ModelSettings
from kt_engine.util.text import redact
from tests.emulators.models import AnthropicApi, ChatApi, ResponsesApi
from tests.engine.models.asking import HI, ask, reply, shown, stream

LOCAL = "http://127.0.0.1:1/v1"


async def python(code):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", code, stdout=asyncio.subprocess.PIPE, cwd=Path(__file__).parents[3]
    )
    output, _ = await process.communicate()
    assert process.returncode == 0
    return output.decode().strip()


async def test_echo_always_works(models):
    last = UserMessage("two words", heading="[Ana]")
    *deltas, completion = await stream(models.get("echo"), HI, AssistantMessage("x"), last)
    assert "".join(shown(deltas)) == completion.message.text == "You said: two words"
    assert len(deltas) > 1


def test_an_unknown_name_suggests_the_nearest():
    with pytest.raises(LLMNotConfiguredError, match="Did you mean `default`"):
        Models({"default": ModelSettings(provider="echo")}).get("defualt")


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ({"provider": "antropic"}, "Did you mean `anthropic`"),
        ({"base_url": LOCAL, "fallback": "eco"}, "fallback `eco`. Did you mean `echo`"),
        ({}, "set OPENAI_API_KEY"),
        ({"api_key": " "}, "set OPENAI_API_KEY"),
        ({"provider": "anthropic"}, "set ANTHROPIC_API_KEY"),
        ({"api_key": "sk-abc…"}, "copy it again"),
    ],
)
def test_check_names_the_model_and_the_fix(entry, advice):
    with pytest.raises(ConfigError, match=f"model `main`: .*{advice}"):
        Models({"main": ModelSettings(model="m", **entry)}).check()


async def test_a_model_is_kept_until_it_is_redefined(chat, connect):
    first = connect(chat)
    assert connect(chat) is first
    assert (await ask(connect(chat, model="newer"))).model == "newer"
    assert (await ask(first)).model == "test-model"


@pytest.mark.slow
async def test_an_sdk_is_loaded_by_get_and_neither_earlier_nor_later(api):
    output = await python(f"""
import asyncio, concurrent.futures.thread, sys
import kt_engine
from kt_engine.models.catalog import Models
from kt_engine.models.messages import Context, UserMessage
from kt_engine.models.model import ModelRequest
from kt_engine.models.settings import ModelSettings

def sdks():
    return sorted({{"openai", "anthropic"}} & sys.modules.keys())

async def first_message():
    before = set(sys.modules)
    async for _ in model.stream(ModelRequest(Context(""), [UserMessage("hi")])):
        pass
    print(sorted(set(sys.modules) - before))
    await models.close()

models = Models({{"default": ModelSettings(**{api.config()})}})
models.check()
print(sdks())
model = models.get("default")
print(sdks())
asyncio.run(first_message())
""")
    assert output.splitlines() == ["[]", str([api.config().get("provider", "openai")]), "[]"]


async def test_the_environments_key_never_goes_to_another_server(api, connect, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.setenv(name, "sk-from-the-environment")
    api.key = None
    await ask(connect(api))
    headers = api.requests[0].headers
    assert "Authorization" not in headers
    assert "sk-from" not in str(headers)


@pytest.mark.parametrize(
    ("kind", "provider"), [(ResponsesApi, "openai"), (AnthropicApi, "anthropic")]
)
async def test_the_environments_key_goes_to_its_owner(serve, models, monkeypatch, kind, provider):
    api = await serve(kind())
    api.key = f"sk-of-{provider}-itself"
    monkeypatch.setattr(f"kt_engine.models.{provider}.HOME", f"{api.url}/v1")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", api.key)
    monkeypatch.setenv(f"{provider.upper()}_BASE_URL", f"{api.url}/elsewhere")
    models.add("default", ModelSettings(provider=provider, model="m"))
    assert (await reply(models.get("default"))).text == "ok"
    assert redact(api.key) == "[redacted]"


async def test_settings_reach_the_request(api, connect):
    settings = {"max_tokens": 99, "temperature": 0, "reasoning_effort": "low"}
    extras = {"extra_body": {"tool_choice": "auto", "tools": None}, "headers": {"x-team": "blue"}}
    await ask(connect(api, **settings, **extras))
    expected = {
        ChatApi: settings,
        ResponsesApi: {"max_output_tokens": 99, "temperature": 0, "reasoning": {"effort": "low"}},
        AnthropicApi: {"max_tokens": 99, "output_config": {"effort": "low"}},
    }[type(api)]
    [request] = api.requests
    assert request.body.items() >= {**expected, "tool_choice": "auto"}.items()
    assert (request.tools, request.headers["X-Team"]) == ([], "blue")


OPENAI, ANTHROPIC = {"OPENAI_API_KEY": "o"}, {"ANTHROPIC_API_KEY": "a"}
SERVER = {"OPENAI_BASE_URL": LOCAL}


@pytest.mark.parametrize(
    ("env", "model", "expected"),
    [
        (OPENAI, "m", ("openai", "m", None, "o")),
        (ANTHROPIC, " m\n", ("anthropic", "m", None, "a")),
        (SERVER, "org/m", ("openai", "org/m", LOCAL, None)),
        (SERVER | OPENAI, "anthropic/m", ("openai", "anthropic/m", LOCAL, "o")),
        (SERVER | ANTHROPIC, "anthropic/m", ("anthropic", "m", None, "a")),
        (OPENAI | ANTHROPIC, "openai/org/m", ("openai", "org/m", None, "o")),
        (OPENAI, "echo", ("echo", "", None, None)),
    ],
)
def test_the_environment_gives_a_default_model(env, model, expected):
    found = models_from_environment({**env, "KT_MODEL": model})["default"]
    key = found.api_key and found.api_key.get_secret_value()
    assert (found.provider, found.model, found.base_url, key) == expected


def test_an_empty_environment_gives_no_model():
    assert models_from_environment({"OPENAI_API_KEY": "", "HOME": "/home/ana"}) == {}


@pytest.mark.parametrize(
    ("env", "advice"),
    [
        (ANTHROPIC, "ANTHROPIC_API_KEY is set but KT_MODEL is not"),
        ({"KT_MODEL": "m"}, "OPENAI_API_KEY is not"),
        (OPENAI | {"KT_MODEL": "anthropic/m"}, "ANTHROPIC_API_KEY is not"),
        (OPENAI | ANTHROPIC | {"KT_MODEL": "m"}, "openai/m or anthropic/m"),
        ({"OPENAI_BASE_URL": "localhost:8080", "KT_MODEL": "m"}, "OPENAI_BASE_URL: write a full"),
    ],
)
def test_half_an_environment_names_the_fix(env, advice):
    with pytest.raises(ConfigError, match=advice):
        models_from_environment(env)
