"""Checks each model in use: whether it answers and calls tools, and what its server says of it."""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial

from kt_adapters import Finding
from kt_engine.config.hints import nearest
from kt_engine.creature.creature import Creature
from kt_engine.models.catalog import Models
from kt_engine.models.facts import ASSUMED_WINDOW, facts_of
from kt_engine.models.messages import AssistantMessage, Context, ToolSchema, UserMessage
from kt_engine.models.model import Completion, Fault, ModelError, ModelRequest
from kt_engine.models.servers import listed_models, served_window
from kt_engine.models.settings import ModelSettings, Retries
from kt_gateway.cli.doctor.checks import Check, Installation

_TOOL = ToolSchema(
    "get_weather",
    "Get the current weather in a city.",
    {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
)
_PLAIN = ModelRequest(Context("Be brief."), [UserMessage("Say OK.")])
_WITH_A_TOOL = ModelRequest(
    Context("Use your tools to answer.", (_TOOL,)), [UserMessage("What is the weather in Oslo?")]
)
_ONE_MORE_TRY = Retries(max_retries=1, base_delay=0.2, max_delay=2)

_FOR_TOOLS = (
    "Choose a model that can call tools. llama.cpp needs --jinja, and vLLM needs"
    " --enable-auto-tool-choice and a --tool-call-parser"
)
_FOR_MORE_ROOM = (
    "Give the server more: OLLAMA_CONTEXT_LENGTH for Ollama, -c for llama.cpp, --max-model-len for"
    " vLLM. Then set `context_window` to match"
)
_CAUSED_BY_TOOLS = (Fault.REJECTED, Fault.UNAVAILABLE, Fault.BAD_ANSWER)
_FIXES = {
    Fault.AUTH: ("Check `api_key`, and that the key may use this model", "api_key"),
    Fault.QUOTA: ("Add credit to the provider's account, or raise its spending limit", None),
    Fault.RATE_LIMIT: ("Try again in a minute. If it lasts, check the account's limits", None),
    Fault.UNAVAILABLE: ("Check that its server runs, and `base_url` if it is set", "base_url"),
    Fault.TIMEOUT: ("Check the server's load, or raise the model's `timeouts`", None),
    Fault.OVERFLOW: ("Lower the model's `max_tokens`", None),
    Fault.REJECTED: ("Check `model`, and that any `base_url` is whole: most end in /v1", "model"),
    Fault.BAD_ANSWER: ("Check that `base_url` is that of the API: most end in /v1", "base_url"),
}


def model_checks(installation: Installation) -> Iterator[Check]:
    models, users = installation.models, defaultdict(list)
    for kin in installation.family():
        # The model that compacts is offered no tools, and is the summariser's own.
        steps = (name for step, name in kin.steps.given.items() if step != "compact")
        for name in (kin.model, *steps):
            for member in models.chain(name) if isinstance(name, str) else ():
                users[member].append(kin.current())
    for name, creatures in users.items():
        settings = models.settings.get(name) or ModelSettings(provider="echo")
        yield Check(f"model {name}", partial(_model, name, settings, creatures))


async def try_model(name: str, settings: ModelSettings, *, with_tools: bool) -> Finding:
    """Make one small call, and a second if the first fails in a way that its tool could explain."""
    if settings.provider == "echo":
        fix = "For a real one, set KT_MODEL and its provider's key in .env, or add `models:`"
        return Finding("warning", "this is the offline `echo` model, which only repeats", fix)
    try:
        answer = await _call(name, settings, _WITH_A_TOOL if with_tools else _PLAIN)
    except ModelError as error:
        if not (with_tools and error.fault in _CAUSED_BY_TOOLS):
            return await _failure(settings, error)
        plain = await try_model(name, settings, with_tools=False)
        cause = f"it answers, but not when it is offered tools ({error})"
        return Finding("fault", cause, _FOR_TOOLS, "model") if plain.level == "ok" else plain
    if not with_tools:
        return Finding("ok", f"{settings.model} answers")
    if any(call.name == _TOOL.name for call in answer.calls):
        return Finding("ok", f"{settings.model} answers, and calls tools")
    return Finding(
        "warning",
        f"{settings.model} answers, but did not call the tool that the question needed",
        f"{_FOR_TOOLS}. If it writes its calls as text, set `text_tool_calls: true`",
    )


def judge_window(
    settings: ModelSettings, served: int | None, users: Sequence[Creature]
) -> Iterator[Finding]:
    facts = facts_of(settings)
    window = served if served and facts.asks_server else facts.window
    if served is None:
        is_listed = facts_of(settings.model_copy(update={"price": None})).cost is not None
        if settings.context_window or is_listed or window != ASSUMED_WINDOW:
            source = "configured" if settings.context_window else "listed for this model"
            yield Finding("ok", f"its context is taken to be {window:,} tokens, as {source}")
        else:
            cause = f"its server does not tell its context size, so {window:,} tokens is assumed"
            yield Finding("warning", cause, "Set the real figure as the model's `context_window`")
    elif served < window:
        yield Finding(
            "fault",
            f"its server takes {served:,} tokens, but the gateway would send up to {window:,}",
            f"Set `context_window: {served}`, so that long chats are compacted in time",
        )
    else:
        used = f", of which the gateway uses {window:,}" if window < served else ""
        yield Finding("ok", f"its server takes {served:,} tokens{used}")
    room, largest = min(window, served or window), max(users, key=lambda kin: kin.context_tokens)
    if 2 * largest.context_tokens > room:
        cause = (
            f"the prompt and tools of {largest.name} take about {largest.context_tokens:,} of"
            f" its {room:,} tokens"
        )
        yield Finding("warning", cause, _FOR_MORE_ROOM)


async def _model(
    name: str, settings: ModelSettings, users: Sequence[Creature]
) -> AsyncIterator[Finding]:
    yield (tried := await try_model(name, settings, with_tools=any(kin.tools for kin in users)))
    if tried.level != "fault" and settings.provider != "echo":
        for finding in judge_window(settings, await served_window(settings), users):
            yield finding


async def _call(name: str, settings: ModelSettings, request: ModelRequest) -> AssistantMessage:
    alone = settings.model_copy(update={"fallback": (), "retry_policy": _ONE_MORE_TRY})
    models = Models({name: alone})
    try:
        deltas = [delta async for delta in models.get(name).stream(request)]
    finally:
        await models.close()
    return next(delta.message for delta in deltas if isinstance(delta, Completion))


async def _failure(settings: ModelSettings, error: ModelError) -> Finding:
    fix, key = _FIXES[error.fault]
    listed = await listed_models(settings) if key == "model" else []
    if listed and settings.model not in listed:
        fix = f"Its server lists no `{settings.model}`. {nearest(settings.model, listed)[:400]}"
    return Finding("fault", str(error), fix, key)
