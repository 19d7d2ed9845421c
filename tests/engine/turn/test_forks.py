import asyncio

import pytest

import kt_engine as kt
from tests.emulators.models import AnthropicApi, ChatApi, ResponsesApi, calls, dead, says, thinks
from tests.engine.harness import settings_of
from tests.engine.sample_tools import Gate, add
from tests.waiting import until
from tests.world import heard, relay, results


@pytest.fixture(params=[ChatApi, ResponsesApi, AnthropicApi])
async def model(request):
    async with request.param() as api:
        yield api
    assert api.violations == []


@pytest.mark.parametrize("moment", ["in a tool", "in its first call", "in a later call", "idle"])
async def test_a_forks_request_begins_with_its_parents_last(bench, model, moment):
    gate, first = Gate(), thinks("Add first.") + calls("add", a=1, b=2)
    script = {
        "in a tool": [first, thinks("Now wait.") + calls("slow")],
        "in its first call": [dead()],
        "in a later call": [first, dead()],
        "idle": [first, thinks("Done.") + says("Three.")],
    }[moment]
    await bench.start(add, gate.tool)
    model.script(thinks("Greet.") + says("Hello."), *script)
    await bench.say("hi")
    await bench.ended()
    await bench.say("go")
    await until(lambda: len(model.requests) == 1 + len(script))
    await {"in a tool": gate.reached, "idle": lambda: bench.ended(2)}.get(moment, bench.ended)()
    head = (await bench.store.sessions.get("s")).head

    await bench.store.database.commit(*bench.store.sessions.fork("f", "s"))
    await bench.say("aside", session="f")
    await until(lambda: len(model.requests) == 2 + len(script))
    parent, fork = (dict(request.body) for request in model.requests[-2:])
    key = "input" if "input" in parent else "messages"
    history = parent.pop(key)
    assert fork.pop(key)[: len(history)] == history
    assert fork == parent  # the model, prompt, tools and cache key
    assert "Greet." in model.requests[-1].reasoning
    assert (await bench.store.sessions.get("s")).head == head


async def test_a_fork_keeps_its_parents_prompt_and_the_model_that_last_answered(bench, model):
    await bench.start(creature=bench.creature(system_prompt="Old."))
    await bench.say("hi")
    await bench.ended()
    await bench.start(creature=bench.creature(system_prompt="New."))
    bench.engine.models.add("other", kt.ModelSettings(provider="echo"))
    sessions = bench.store.sessions
    await bench.store.database.commit(sessions.choose_model("s", "other"), *sessions.fork("f", "s"))
    await bench.say("aside", session="f")
    await bench.ended(2, session="f")
    assert [request.system for request in model.requests] == ["Old.", "Old."]


async def test_a_fork_has_a_small_step_cap_of_its_own(bench, model):
    await bench.start(kt.tool(read_only=True)(add.function))
    model.respond = lambda request: calls("add", a=len(model.requests), b=0)
    await bench.store.database.commit(*bench.store.sessions.fork("f", "s"))
    await bench.say("aside", session="f")
    assert "limit of 8 steps" in (await bench.ended(session="f")).notice


async def test_the_model_can_fork_itself_but_a_fork_cannot(bench, model):
    await bench.start(creature=bench.creature(subagents=["fork"]))
    model.respond = relay
    model.script(calls("fork", task="think"), calls("fork", task="again"), says("a thought"))
    await bench.say("my locker is 318")
    await bench.ended()
    assert "318" in heard(model.requests[1]) and "change nothing" in results(model.requests[2])[-1]
    assert await bench.outputs() == ["got a thought"]


async def test_python_can_fork_a_working_agent(model):
    gate, models = Gate(), settings_of(model)
    model.script(calls("slow"), says("aside"), says("main"))
    async with await kt.Agent.build(
        "@builtin/assistant", models=models, tools=[gate.tool]
    ) as agent:
        run = asyncio.create_task(agent.run("work"))
        await gate.reached()
        fork = await agent.fork()
        assert (await fork.run("zebra?")).text == "aside"
        gate.release.set()
        assert (await run).text == "main"
    assert "zebra" not in heard(model.requests[2]) and not fork.is_running
