import asyncio
import subprocess
import sys
from contextlib import aclosing
from functools import partial
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

import kt_engine as kt
from tests.emulators.models import calls, dead, fails, says
from tests.engine.harness import settings_of
from tests.engine.models.asking import Lockstep
from tests.waiting import until


@kt.tool
def weather(city: str) -> str:
    """Today's weather."""
    return f"Rain in {city}"


def build(model, **options):
    return kt.Agent.build("@builtin/assistant", models=settings_of(model), **options)


async def test_the_echo_model_needs_no_set_up():
    async with await kt.Agent.build("@builtin/assistant", llm="echo") as agent:
        result = await agent.run("Hello", timeout=30)
    assert (result.ok, result.status, result.text) == (True, "ok", "You said: Hello")


async def test_a_stream_tells_of_text_and_tools_and_ends_with_the_result(model):
    answer = Lockstep("Let me ", "see.")
    model.script(answer.step + calls("weather", city="Oslo"), says("Wet."))
    async with await build(model, tools=[weather]) as agent:
        *events, end = await answer.read(agent.run_stream("Weather?"))
    assert events == [
        kt.TextChunk("Let me "),
        kt.TextChunk("see."),
        kt.Activity("tool_start", "weather"),
        kt.Activity("tool_done", "weather"),
        kt.TextChunk("Wet."),
    ]
    assert end.result.text == "Let me see.\n\nWet."
    assert [(use.name, use.output) for use in end.result.tool_calls] == [
        ("weather", "Rain in Oslo")
    ]
    assert end.result.usage.completion_tokens == 5 and end.result.usage.cached_tokens > 0


async def test_overlapping_runs_each_get_their_own_answer():
    async with await kt.Agent.build("@builtin/assistant", llm="echo") as agent:
        results = await asyncio.gather(*(agent.run(str(n)) for n in range(5)))
    assert [result.text for result in results] == [f"You said: {n}" for n in range(5)]


@pytest.mark.slow
async def test_a_timeout_cancels_the_model_call_and_the_next_run_works(model):
    async with await build(model) as agent:
        await agent.run("warm up")
        model.script(dead())
        with pytest.raises(kt.errors.TurnTimeoutError):
            await agent.run("slow", timeout=1)
        await until(lambda: model.hangups)
        assert (await agent.run("next")).text == "ok"


async def test_a_run_that_times_out_in_the_queue_never_runs_and_spares_the_others(model):
    model.script(says(hold := asyncio.Event(), "first"))
    async with await build(model) as agent:
        first = asyncio.create_task(agent.run("one"))
        await until(lambda: model.requests)
        third = asyncio.create_task(agent.run("three"))
        assert (await agent.run("two", timeout=0, raise_on_error=False)).status == "timeout"
        hold.set()
        assert [(await first).text, (await third).text] == ["first", "ok"]
    assert len(model.requests) == 2


async def test_leaving_a_stream_early_stops_its_turn(model):
    model.script(says("Once") + dead())
    async with await build(model) as agent:
        async with aclosing(agent.run_stream("a story")) as events:
            assert await anext(events) == kt.TextChunk("Once")
        await until(lambda: model.hangups)


async def test_stopping_the_agent_interrupts_its_runs(model):
    model.script(dead())
    async with await build(model) as agent:
        runs = [asyncio.create_task(agent.run(text)) for text in ("running", "queued")]
        await until(lambda: model.requests)
    assert [(await run).status for run in runs] == ["interrupted", "interrupted"]
    with pytest.raises(kt.errors.AgentNotRunningError):
        await agent.run("late")


async def test_a_failure_raises_unless_asked_not_to(model):
    model.respond = lambda request: fails(400, "Bad thing")
    async with await build(model) as agent:
        with pytest.raises(kt.errors.TurnError, match="Bad thing"):
            await agent.run("one")
        result = await agent.run("two", raise_on_error=False)
    assert (result.ok, result.status) == (False, "error")


async def test_a_session_file_carries_the_conversation_on(model, tmp_path):
    for text in ("one", "two"):
        async with await build(model, session=tmp_path / "chat.db") as agent:
            await agent.run(text)
    assert [text for _, text in model.requests[1].messages] == ["one", "ok", "two"]


async def test_a_model_object_that_breaks_fails_only_its_turn():
    class Broken:
        async def stream(self, request):
            yield kt.TextChunk("hm")
            raise KeyError("oops")

        async def close(self):
            pass

    async with await kt.Agent.build("@builtin/assistant", llm=Broken()) as agent:
        assert "oops" in (await agent.run("go", raise_on_error=False)).error


async def test_a_missing_model_is_named_at_building():
    with pytest.raises(kt.errors.LLMNotConfiguredError, match="KT_MODEL"):
        await kt.Agent.build("@builtin/assistant")
    with pytest.raises(kt.errors.LLMNotConfiguredError, match="Did you mean `echo`"):
        await kt.Agent.build("@builtin/assistant", llm="ecko")


def modules_after(code):
    code = f"import sys; {code}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_importing_the_engine_or_its_errors_loads_nothing_else():
    loaded = modules_after("import kt_engine.errors")
    ours = {name for name in loaded if name.startswith(("kt_", "pydantic"))}
    assert ours == {"kt_engine", "kt_engine.errors"}


@pytest.mark.slow
def test_every_public_name_can_be_imported_and_none_loads_an_sdk():
    assert not {"openai", "anthropic", "aiohttp"} & modules_after("from kt_engine import *")
    assert not hasattr(kt, "Agnet")


class Point(BaseModel):
    x: int


def plot(
    json: Annotated[str, "A title"],
    points: list[Point],
    context: kt.ToolContext,
    kind: Literal["bar", "line"] = "bar",
    size: int = Field(3, ge=1),
):
    """Draws a plot."""
    return {"title": json, "x": points[0].x, "kind": kind, "size": size, "for": context.agent_name}


async def test_a_tools_schema_and_arguments_come_from_its_signature(model):
    schema = kt.tool(plot).schema
    assert (schema.name, schema.description) == ("plot", "Draws a plot.")
    assert schema.parameters["required"] == ["json", "points"]
    assert schema.parameters["properties"] == {
        "json": {"type": "string", "description": "A title"},
        "points": {"type": "array", "items": {"$ref": "#/$defs/Point"}},
        "kind": {"type": "string", "enum": ["bar", "line"], "default": "bar"},
        "size": {"type": "integer", "minimum": 1, "default": 3},
    }
    model.script(calls("plot", json="T", points=[{"x": "7"}]))
    async with await build(model, tools=[plot]) as agent:
        [use] = (await agent.run("draw")).tool_calls
    assert use.output == '{"title":"T","x":7,"kind":"bar","size":3,"for":"assistant"}'


def test_a_tool_can_still_be_called_as_a_function():
    assert weather("Bern") == "Rain in Bern"


def variadic(*words: str): ...
def opaque(lock: asyncio.Lock): ...


@pytest.mark.parametrize("function", [variadic, opaque, lambda: None])
def test_a_function_that_cannot_be_a_tool_is_refused(function):
    with pytest.raises(kt.errors.ConfigError, match=function.__name__):
        kt.tool(function)


async def test_an_interrupt_ends_queued_runs_too(model):
    model.script(dead())
    async with await build(model) as agent:
        runs = [asyncio.create_task(agent.run(text)) for text in ("running", "queued")]
        await until(lambda: model.requests)
        await agent.interrupt()
        assert [(await run).status for run in runs] == ["interrupted", "interrupted"]


async def test_a_session_file_has_one_agent_at_a_time(model, tmp_path):
    first, second = [await build(model, session=tmp_path / "new/chat.db") for _ in range(2)]
    async with first:
        with pytest.raises(kt.errors.SessionLockedError):
            await second.start()


def test_what_a_partial_settles_is_not_offered_to_the_model():
    def send(text: str, key: str): ...

    assert list(kt.tool(partial(send, key="k")).schema.parameters["properties"]) == ["text"]
