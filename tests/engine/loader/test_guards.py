"""`termination`, and the plugins `budget`, `permgate` and `sandbox`."""

import asyncio
from fnmatch import fnmatchcase

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kt_engine as kt
from kt_engine.loader.compat.permgate import PermgateOptions
from tests.emulators.models import calls, says
from tests.engine.sample_tools import add
from tests.world import heard


def sums(count):
    return [calls("add", a=number, b=0) for number in range(count)]


async def test_max_turns_outlasts_a_restart_a_rewind_and_forgetting(build, model, tmp_path):
    config, file = "termination: {max_turns: 3}\nephemeral: true", tmp_path / "s.db"
    async with await build(config, session=file) as agent:
        await agent.run("one")
        await agent.regenerate_last_response()
    async with await build(config, session=file) as agent:
        assert (await agent.run("three")).text == "re three"
        with pytest.raises(kt.errors.TurnError, match="termination"):
            await agent.run("four")
    assert len(model.requests) == 3


async def test_a_keyword_in_an_answer_ends_the_agent_for_good(build, model):
    model.script(says("Not yet."), says("ALL_DONE"))
    async with await build("termination: {keywords: ALL_DONE}\nephemeral: true") as agent:
        assert (await agent.run("Say ALL_DONE at the end")).ok and (await agent.run("go")).ok
        for _ in range(2):
            assert not (await agent.run("more", raise_on_error=False)).ok
    assert len(model.requests) == 2


async def test_max_tokens_ends_a_turn_between_its_steps(build, model):
    model.script(*sums(1))
    async with await build("termination: {max_tokens: 1}", tools=[add]) as agent:
        with pytest.raises(kt.errors.TurnError, match="limit of 1 tokens"):
            await agent.run("go")
    assert len(model.requests) == 1


async def test_run_forever_returns_when_its_timer_has_used_up_the_turns(build, model):
    agent = await build("termination: {max_turns: 2}\ntriggers: [{type: timer, interval: 0.01}]")
    async with asyncio.timeout(20):
        await agent.run_forever()
    assert len(model.requests) == 2


@pytest.mark.parametrize(
    ("limit", "pauses", "why"),
    [("idle_timeout", [60, 60, 101], "nothing was said"), ("max_duration", [60, 60], "of 100 s")],
)
async def test_time_ends_a_session(bench, model, limit, pauses, why):
    model.respond = lambda _: says("Yes.")
    await bench.start(creature=bench.creature(termination={limit: 100}))
    for count, seconds in enumerate([0, *pauses], 1):
        bench.clock.skip(seconds)
        await bench.say("hello")
        end = await bench.ended(count)
    assert why in end.notice and len(model.requests) == len(pauses)


async def test_a_budget_warns_once_then_stops_and_begins_anew_each_turn(build, model):
    model.script(*sums(4))
    config = "plugins: [{name: budget, options: {turn_budget: [2, 4]}}]"
    async with await build(config, tools=[add]) as agent:
        assert "limit of 4 steps" in (await agent.run("go", raise_on_error=False)).error
        assert [heard(r).count("nearly used up") for r in model.requests] == [0, 0, 1, 1]
        assert (await agent.run("again")).text == "re again"


async def test_a_budget_of_tool_calls_binds_a_sub_agent_too(build, model):
    model.script(calls("worker", task="add"), *sums(2), says("It gave up."))
    config = "plugins: [{name: budget, tool_call_budget: 2}]\nsubagents: [worker]"
    async with await build(config, tools=[add]) as agent:
        [use] = (await agent.run("go")).tool_calls
    assert "limit of 2 tool calls" in use.output


async def test_a_budget_of_time(bench, model):
    def slow():
        bench.clock.skipped += 40

    model.script(calls("slow"), calls("slow"))
    plugins = [{"name": "budget", "walltime_budget": [30, 60]}]
    await bench.start(slow, creature=bench.creature(plugins=plugins))
    await bench.say("go")
    assert "limit of 60 s" in (await bench.ended()).notice
    assert ["nearly used up" in heard(request) for request in model.requests] == [False, True]


async def test_a_sub_agent_does_not_end_with_its_parents_termination(build, model):
    model.script(calls("plan", task="think"), says("STOP"), says("Planned."))
    async with await build("termination: {keywords: STOP}\nsubagents: [plan]") as agent:
        await agent.run("go")
        assert (await agent.run("more")).ok


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        ("gated_tools: [add, glob, bash], allowlist: [glob]", ["add"]),
        ("allowlist: [glob]", ["add", "later"]),
        ("", ["add", "glob", "later"]),
    ],
)
async def test_permgate_asks_for_approval(build, model, options, asked):
    def later(): ...

    seen = []
    model.script(calls("add", a=1, b=1), calls("glob", pattern="*"), calls("later"))
    config = f"tools: [glob]\nplugins: [{{name: permgate, options: {{{options}}}}}]"
    async with await build(config, tools=[add], approve=lambda a, _: seen.append(a)) as agent:
        agent.add_tool(later)
        uses = (await agent.run("go")).tool_calls
    assert seen == asked == [use.name for use in uses if use.outcome == "denied"]


NAME = st.text("ab-_.", min_size=1, max_size=4)


@given(st.lists(NAME, max_size=5), NAME)
def test_an_allowlist_lets_through_its_names_and_no_others(allowed, other):
    rules = PermgateOptions(allowlist=allowed).rules()
    for name in (*allowed, other):
        assert any(fnmatchcase(name, rule) for rule in rules) == (name not in allowed)


@pytest.mark.parametrize(
    ("options", "outcomes"),
    [
        ("profile: WORKSPACE", ["ok", "ok"]),
        ("profile: READ_ONLY", ["ok", "denied"]),
        ("profile: pure, fs_write: workspace", ["denied", "ok"]),
        ("blocked_tools: ['gl*']", ["denied", "ok"]),
    ],
)
async def test_the_sandbox_plugin_blocks_tools(build, model, options, outcomes):
    model.script(calls("glob", pattern="*"), calls("write", path="a", content=""))
    async with await build(f"tools: [glob, write]\nplugins: [{{name: sandbox, {options}}}]") as it:
        assert [use.outcome for use in (await it.run("go")).tool_calls] == outcomes


async def test_the_sandbox_plugin_hides_files_also_from_a_whole_sub_agent(build, model, tmp_path):
    (work := tmp_path / "work").mkdir()
    (work / "secret").write_text("canary-secret")
    (work / "open").write_text("canary-open")
    look = calls("bash", command="cat secret open") + calls("read", path="secret")
    model.script(calls("kid", task="look"), look)
    config = f"subagents: [./kid]\nplugins: [{{name: sandbox, fs_deny: ['{work}/secret']}}]"
    async with await build(
        config, {"kid/config.yaml": "description: D\ntools: [bash, read]"}
    ) as it:
        await it.run("go")
    seen = heard(model.requests[2])
    assert "canary-secret" not in seen and "out of bounds" in seen
    assert "canary-open" in seen or "needs approval" in seen  # the latter without bubblewrap


async def test_a_sub_agents_own_plugins_bind_it_alone(build, model):
    model.script(calls("worker", task="add"), *sums(1), says("Refused."), *sums(1))
    config = "subagents: [{name: worker, plugins: [{name: permgate, gated_tools: add}]}]"
    async with await build(config, tools=[add]) as agent:
        assert (await agent.run("go")).tool_calls[1].outcome == "ok"
    assert "needs approval" in heard(model.requests[2])


@pytest.mark.parametrize(
    ("applies_to", "blocked"),
    [
        (["c"], [True, True]),
        ({"agent_names": ["worker"]}, [True, False]),
        ({"model_patterns": ["^no-such"]}, [False, False]),
        ({"model_patterns": ["."]}, [True, True]),
    ],
)
async def test_a_plugin_applies_to_those_named_and_all_below(build, model, applies_to, blocked):
    class NoSums:
        def pre_tool_execute(self, args, tool_name):
            if tool_name == "add":
                raise kt.PluginBlockError("no sums")

    NoSums.applies_to = applies_to
    model.script(calls("worker", task="add"), *sums(1), says("Done."), *sums(1))
    async with await build("subagents: [worker]", tools=[add], plugins=[NoSums()]) as agent:
        await agent.run("go")
    assert ["no sums" in heard(model.requests[index]) for index in (2, 4)] == blocked
