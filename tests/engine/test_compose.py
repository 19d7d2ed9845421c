import asyncio
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from pydantic import BaseModel

import kt_engine as kt
from kt_engine.compose import agent, factory, pure
from kt_engine.testing import ScriptedModel
from tests.emulators.models import ChatApi, calls, dead, fails, says
from tests.engine.harness import settings_of
from tests.waiting import SkippingClock, until

ASSISTANT = "@builtin/assistant"
SLEEP = "sleep 100 & echo $! > pid.part; mv pid.part pid; wait"


def broken(value):
    raise OSError(f"broke on {value}")


async def double(number):
    return 2 * number


async def test_functions_of_both_kinds_chain_on_either_side():
    pipeline = int >> pure(double) >> (lambda n: n + 1) >> double
    assert await pipeline("3") == await pipeline.run("3") == 14
    assert await pure(double).contramap(len).map(str)("abc") == "6"


async def test_a_router_takes_a_key_with_a_payload_or_a_value_that_is_both():
    router = pure(lambda value: value) >> {"twice": double, "_default": repr}
    assert await router(("twice", 4)) == 8
    assert await router("twice") == "twicetwice"
    assert await router(("other", 4)) == "4"
    assert await router(["twice", 4]) == "['twice', 4]"
    with pytest.raises(KeyError, match=r"no route for 'b' among \['a'\]"):
        await (pure(str) >> {"a": double})("b")


async def test_branches_run_at_once_and_answer_in_order_in_one_flat_tuple():
    last_ran = asyncio.Event()

    async def first(value):
        await last_ran.wait()
        return "first"

    async def last(value):
        last_ran.set()
        return "last"

    pair = pure(first) & (lambda value: (value, value))
    assert await (pair & last)(1) == ("first", (1, 1), "last")
    assert await pair(1) == ("first", (1, 1))


async def test_a_fallback_gets_the_first_input_and_a_second_failure_names_the_first():
    assert await (pure(double) >> broken | str)(4) == "4"
    with pytest.raises(ValueError, match="invalid literal") as raised:
        await (pure(broken) | int)("x")
    assert str(raised.value.__cause__) == "broke on x"


async def test_a_product_is_attempts_in_all_and_no_repetition():
    seen = []
    counted = pure(lambda value: seen.append(value) or len(seen))
    assert await (counted.fails_when(lambda n: n < 2) * 5)("a") == 2
    with pytest.raises(ValueError, match="refused 5"):
        await (3 * counted.fails_when(bool))("b")
    assert seen == ["a", "a", "b", "b", "b"]


async def test_pauses_double_up_to_their_limit():
    pauses = []

    class Noting(SkippingClock):
        async def sleep(self, seconds):
            pauses.append(seconds)

    with pytest.raises(OSError, match="broke"):
        await pure(broken).retry(5, backoff=2, max_backoff=10, clock=Noting())(0)
    assert pauses == [2, 4, 8, 10]


async def test_a_cancelled_pipeline_neither_retries_nor_falls_back():
    tried = []

    async def stuck(value):
        tried.append(value)
        await asyncio.Event().wait()

    task = asyncio.create_task((((pure(stuck) & stuck) * 3) | tried.append)("x"))
    await until(lambda: len(tried) == 2)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert tried == ["x", "x"]


async def test_iterating_feeds_outputs_back_unless_told_otherwise_once():
    seen, rounds = [], pure(double).iterate(1)
    async for number in rounds:
        seen.append(number)
        if number == 4:
            rounds.feed(100)
        if number > 200:
            break
    assert seen == [2, 4, 200, 400]


def test_a_slip_is_named_when_the_pipeline_is_put_together():
    with pytest.raises(TypeError, match="not 'shout'"):
        pure(str) >> "shout"
    with pytest.raises(ValueError, match="not 0"):
        pure(str) * 0
    with pytest.raises(kt.errors.ConfigNotFoundError, match="Did you mean `assistant`"):
        factory("@builtin/asistant")
    forgotten = agent(ASSISTANT)
    with pytest.raises(TypeError, match="awaited first"):
        pure(str) >> forgotten
    forgotten.close()


async def test_an_agent_remembers_and_a_factory_does_not():
    with ScriptedModel(" a\n", "b", "c", "d") as script:
        async with await agent(ASSISTANT, llm=script) as step:
            assert [await step(1), await step(2)] == ["a", "b"]
        assert not step.agent.is_running
        assert await (factory(ASSISTANT, llm=script) >> factory(ASSISTANT, llm=script))(3) == "d"
    heard = [[message.text for message in request.messages] for request in script.requests]
    assert heard == [["1"], ["1", " a\n", "2"], ["3"], ["c"]]


async def test_an_interrupted_turn_raises_and_passes_on_no_empty_text():
    script = ScriptedModel(kt.testing.hangs())
    async with await agent(ASSISTANT, llm=script) as step:
        task = asyncio.create_task(step("go"))
        await until(lambda: script.requests)
    with pytest.raises(kt.errors.TurnError, match="interrupted"):
        await task


async def test_a_providers_500_raises_and_so_falls_back(model):
    model.respond = lambda request: fails(500, "Out of order")
    first = factory(ASSISTANT, models=settings_of(model))
    with pytest.raises(kt.errors.TurnError, match="Out of order"):
        await first("hello")
    async with ChatApi() as spare:
        spare.script(says("From the spare."))
        pipeline = first | factory(ASSISTANT, models=settings_of(spare))
        assert await pipeline("hello") == "From the spare."
    assert spare.requests[0].messages == [("user", "hello")]


async def sleeper(folder):
    await until((folder / "pid").exists)
    return psutil.Process(int((folder / "pid").read_text()))


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_a_failing_branch_hangs_up_on_one_model_and_kills_anothers_process(model, tmp_path):
    async with ChatApi() as silent, ChatApi() as failing:
        model.script(calls("bash", command=SLEEP))
        silent.script(dead())
        failing.script(fails(400, "Bad thing"))
        processes = []

        async def once_both_are_busy(value):
            processes.append(await sleeper(tmp_path))
            await until(lambda: silent.requests)
            return value

        async with await agent("@builtin/coder", models=settings_of(model), pwd=tmp_path) as coder:
            late = once_both_are_busy >> factory(ASSISTANT, models=settings_of(failing))
            with pytest.raises(kt.errors.TurnError, match="Bad thing"):
                await (coder & factory(ASSISTANT, models=settings_of(silent)) & late)("go")
            await until(lambda: silent.hangups and is_gone(processes[0]))
            assert len(model.requests) == 1
            assert await coder("again") == "ok"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["itself", "by a sub-agent", "in the background"])
@pytest.mark.sqlite
async def test_a_run_that_times_out_leaves_no_process_behind(way, model, tmp_path):
    (tmp_path / "config.yaml").write_text("tools: [bash]\nsubagents: [worker]")
    shell = calls("bash", command=SLEEP)
    scripts = {
        "itself": [shell],
        "by a sub-agent": [calls("worker", task="sleep"), shell],
        "in the background": [calls("bash", command=SLEEP, background=True), dead()],
    }
    async with await kt.Agent.build(tmp_path, models=settings_of(model), pwd=tmp_path) as coder:
        await coder.run("warm up")
        model.script(*scripts[way])
        run = asyncio.create_task(coder.run("go", timeout=2))
        process = await sleeper(tmp_path)
        with pytest.raises(kt.errors.TurnTimeoutError):
            await run
        assert not psutil.Process().children()
        await until(lambda: is_gone(process))


async def test_a_branch_cancelled_at_any_point_of_starting_leaves_nothing_running():
    before = asyncio.all_tasks()
    for ticks in (0, *(2**n for n in range(10))):

        async def fail_soon(value, ticks=ticks):
            for _ in range(ticks):
                await asyncio.sleep(0)
            raise OSError

        with pytest.raises(OSError):
            await (factory(ASSISTANT, llm=ScriptedModel(kt.testing.hangs())) & fail_soon)("go")
    await until(lambda: asyncio.all_tasks() == before)


class Size(BaseModel):
    width: int


async def test_a_pipeline_is_a_tool_with_a_checked_input(model):
    wide = pure(lambda size: Size(width=2 * size.width)).fails_when(lambda size: size.width > 9)
    model.script(*(calls("widen", input={"width": width}) for width in (2, "x", 5)))
    tools = [wide.as_tool("widen", "Doubles a width.", input_type=Size)]
    async with await kt.Agent.build(ASSISTANT, models=settings_of(model), tools=tools) as caller:
        good, invalid, failed = (await caller.run("go")).tool_calls
    assert (good.output, invalid.outcome, failed.outcome) == ('{"width":4}', "invalid", "error")


async def test_a_creatures_own_file_can_bring_a_pipeline_of_creatures(model, tmp_path):
    (tmp_path / "config.yaml").write_text("tools: [{name: relay, module: tools.py}]")
    (tmp_path / "tools.py").write_text(
        "from kt_engine.compose import factory\n"
        "echo = factory('@builtin/assistant', llm='echo')\n"
        "relay = (echo >> str.upper >> echo).as_tool('relay', 'Passes a text on.')\n"
    )
    model.script(calls("relay", input="hi"))
    async with await kt.Agent.build(tmp_path, models=settings_of(model)) as caller:
        [use] = (await caller.run("go")).tool_calls
    assert use.output == "You said: YOU SAID: HI"


@pytest.mark.slow
def test_mypy_follows_the_types_and_refuses_steps_that_do_not_fit():
    if not importlib.util.find_spec("mypy"):
        assert not os.environ.get("CI"), "mypy is not installed"
        pytest.skip("mypy is not installed")
    root = Path(__file__).parents[2]
    sample = Path(__file__).with_name("typed_sample.py")
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(sample)]
    command += ["--cache-dir", str(root / ".mypy_cache" / "sample")]
    said = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout
    refused = {int(line.split(":")[1]) for line in said.splitlines() if ": error:" in line}
    lines = enumerate(sample.read_text().splitlines(), 1)
    assert refused == {number for number, line in lines if line.endswith("# refused")}, said
