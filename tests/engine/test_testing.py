import pytest

import kt_engine as kt
from kt_engine.testing import Fault, ScriptedModel, ScriptError, calls, fails, says


def add(a: int, name: int) -> int:
    return a + name


async def run(model, **options):
    async with await kt.Agent.build("@builtin/assistant", llm=model, tools=[add]) as agent:
        return await agent.run("go", **options)


async def test_a_script_speaks_calls_tools_and_can_read_their_results():
    both = says("Let me see.") + calls("add", a=1, name=2) + calls("add", a=3, name=4)
    with ScriptedModel(both, lambda request: f"It is {request.messages[-1].text}.") as model:
        result = await run(model)
    assert result.text == "Let me see.\n\nIt is 7."
    assert [message.text for message in model.requests[1].messages[2:]] == ["3", "7"]
    assert isinstance(model, kt.Model)


async def test_a_script_can_fail_part_way_through_an_answer():
    with ScriptedModel(says("Once upon") + fails(Fault.RATE_LIMIT, "slow down")) as model:
        async with await kt.Agent.build("@builtin/assistant", llm=model) as agent:
            *chunks, end = [event async for event in agent.run_stream("go")]
    assert chunks == [kt.TextChunk("Once"), kt.TextChunk(" upon")]
    assert end.result.error == "rate_limit: slow down"


async def test_an_unused_step_fails_the_test():
    model = ScriptedModel("Done.", calls("add"))
    with pytest.raises(ScriptError, match=r"never taken: \[calls\('add'\)\]"), model:
        await run(model)


@pytest.mark.parametrize("raise_on_error", [True, False])
async def test_a_call_too_many_fails_the_test_even_if_the_turns_error_is_ignored(raise_on_error):
    model = ScriptedModel(calls("add", a=1, name=2))
    with pytest.raises(ScriptError, match="no step for call 2, which follows '3'"), model:
        await run(model, raise_on_error=raise_on_error)


async def test_an_assertion_within_a_step_is_not_swallowed():
    def picky(request):
        assert request.messages[-1].text == "stay", "not what I expected"

    with pytest.raises(AssertionError, match="not what I expected"), ScriptedModel(picky) as model:
        await run(model, raise_on_error=False)


def test_unused_steps_do_not_hide_the_tests_own_failure():
    with pytest.raises(KeyError), ScriptedModel("unused"):
        raise KeyError


def place(context: kt.ToolContext):
    where = context.platform, context.account, context.chat, context.thread
    return " ".join(map(str, [context.sender.name, *where]))


async def test_a_test_says_who_asks_and_where():
    where = {"sender": "Ana", "platform": "slack", "chat": "C1", "thread": "1.5"}
    assert place(kt.testing.tool_context(**where)) == "Ana slack slack C1 1.5"
    with ScriptedModel(*[calls("place"), lambda request: request.messages[-1].text] * 2) as model:
        async with await kt.Agent.build("@builtin/assistant", llm=model, tools=[place]) as agent:
            assert (await agent.run("go")).text.strip() == "None None None None"
            kt.testing.in_chat(agent, **where)
            assert (await agent.run("go")).text == "Ana slack slack C1 1.5"
