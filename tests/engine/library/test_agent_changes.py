"""Changing an agent, or its past, while it runs."""

import asyncio
import gc
import weakref

import pytest

import kt_engine as kt
from tests.emulators.models import calls, dead, says
from tests.emulators.search import Searxng
from tests.engine.harness import settings_of
from tests.engine.small_model import PADDING, summarising
from tests.waiting import until
from tests.world import results


def build(model, config="@builtin/assistant", **options):
    return kt.Agent.build(config, models=settings_of(model), **options)


def texts(agent):
    return [message.text for message in agent.conversation_history]


def who(context: kt.ToolContext) -> str:
    return context.sender.name


async def test_a_tool_and_a_prompt_that_are_added_count_from_the_next_turn(model):
    async with await build(model) as agent:
        await agent.run("one")
        agent.add_tool(who)
        agent.update_system_prompt("Rhyme.")
        model.script(calls("who"))
        assert (await agent.run("two", source="billing")).tool_calls[0].output == "billing"
        agent.update_system_prompt("Only this.", replace=True)
        await agent.run("three")
    before, after, _, last = model.requests
    assert after.tools == agent.tools == [*before.tools, "who"]
    assert (after.system, last.system) == (f"{before.system}\n\nRhyme.", "Only this.")


async def test_an_added_plugin_is_loaded_once_and_guards_subagents_too(model, tmp_path):
    seen = []

    class Guard:
        def on_load(self):
            seen.append("load")

        def on_unload(self):
            seen.append("unload")

        def pre_tool_execute(self, arguments, tool_name):
            seen.append(tool_name)
            if tool_name == "write":
                raise kt.PluginBlockError("no")

    (tmp_path / "config.yaml").write_text("tools: [write]\nsubagents: [worker]")
    model.script(calls("worker", task="write"), calls("write", path="a", content=""))
    async with await build(model, tmp_path, pwd=tmp_path) as agent:
        assert agent.subagents == ["worker"]
        await agent.add_plugin(Guard())
        await agent.run("go")
    assert seen == ["load", "worker", "write", "unload"]
    assert not (tmp_path / "a").exists()


async def test_injected_input_joins_the_running_turn_or_has_its_own(model):
    model.script(says(hold := asyncio.Event(), "") + calls("who"), says("Both."), says("Alone."))
    async with await build(model, tools=[who]) as agent:
        run = asyncio.create_task(agent.run("one"))
        await until(lambda: model.requests)
        await agent.inject_input("and two")
        hold.set()
        assert (await run).text == "Both."
        assert model.requests[1].messages[-1] == ("user", "and two")
        await agent.inject_input("three")
        await until(lambda: texts(agent)[-2:] == ["three", "Alone."])


async def test_the_past_can_be_taken_again_edited_and_cut_and_stays_so(model, tmp_path):
    model.script(*map(says, "ABCDE"))
    async with await build(model, session=tmp_path / "s.db") as agent:
        await agent.run("one")
        await agent.run("two")
        assert (await agent.regenerate_last_response()).text == "C"
        assert model.requests[2].messages == model.requests[1].messages
        await agent.run("three")
        assert (await agent.edit_and_rerun(2, "2")).text == "E"
        assert texts(agent) == ["one", "A", "2", "E"]
        await agent.rewind_to(-2)
        assert texts(agent) == ["one", "A"]
    async with await build(model, session=tmp_path / "s.db") as agent:
        assert texts(agent) == ["one", "A"]
        await agent.rewind_to(0)
        assert await agent.history() == agent.conversation_history == []


async def test_a_rewind_that_cannot_be_made_says_why_and_loses_nothing(model):
    async with await build(model) as agent:
        with pytest.raises(kt.errors.NotFoundError, match="no turn to take back"):
            await agent.regenerate_last_response()
        await agent.run("one")
        with pytest.raises(kt.errors.NotFoundError, match=r"1 opens no turn. These do: \[0\]"):
            await agent.rewind_to(1)
        with pytest.raises(ValueError, match="nothing to answer"):
            await agent.edit_and_rerun(0, "")
        model.script(says(hold := asyncio.Event(), "late"))
        await agent.inject_input("two")
        with pytest.raises(kt.errors.ConflictError, match="interrupt"):
            await agent.rewind_to(0)
        hold.set()
        await until(lambda: texts(agent) == ["one", "ok", "two", "late"])


async def test_a_fork_has_its_own_history_and_can_change_nothing_of_its_parents(model):
    async with await build(model) as agent:
        await agent.run("one")
        fork = await agent.fork()
        with pytest.raises(kt.errors.NotFoundError):
            await fork.rewind_to(0)
        with pytest.raises(kt.errors.InvalidRequestError):
            fork.add_tool(who)
        await fork.run("aside")
        await fork.edit_and_rerun(-2, "another")
    assert texts(agent) == ["one", "ok"]
    assert texts(fork)[-2:] == ["another", "ok"] and "aside" not in texts(fork)


async def test_a_stopped_fork_is_let_go_and_a_running_one_stops_with_its_parent(model):
    async with await build(model) as agent:
        first, second = await agent.fork(), await agent.fork()
        await first.stop()
        first = weakref.ref(first)
        gc.collect()
        assert first() is None
    with pytest.raises(kt.errors.AgentNotRunningError):
        await second.run("Still there?")


MODULES = """
import asyncio, pathlib

class Once:
    def __init__(self, text):
        self.left = [text]
    async def get_input(self):
        return self.left.pop() if self.left else None
    wait_for_trigger = get_input

class Out:
    def write(self, text):
        with pathlib.Path(__file__).with_name("out").open("a") as file:
            print(text, file=file)
"""
CONFIG = """
input: {type: custom, module: ends.py, class: Once, text: typed}
triggers: [{type: custom, module: ends.py, class: Once, text: fired}]
output: {type: custom, module: ends.py, class: Out}
"""


@pytest.mark.parametrize(
    ("io", "heard", "writes"),
    [
        ("config", {"typed", "fired"}, True),
        ("none", {"fired"}, True),
        ("headless", {"fired"}, False),
    ],
)
async def test_running_forever_serves_the_modules_that_io_leaves(io, heard, writes, tmp_path):
    (tmp_path / "ends.py").write_text(MODULES)
    (tmp_path / "config.yaml").write_text(CONFIG)
    agent = await kt.Agent.build(tmp_path, llm="echo", io=io)
    forever = asyncio.create_task(agent.run_forever())
    await until(lambda: heard <= set(texts(agent)) and agent.is_running)
    await agent.run("last")
    await until(lambda: (tmp_path / "out").exists() == writes)
    assert not forever.done()
    await agent.stop()
    await forever
    assert set(texts(agent)[::2]) == {*heard, "last"}


async def test_web_search_takes_a_service_or_is_turned_off(model):
    off = await build(model, "@builtin/researcher", web_search={"provider": "off"})
    assert "web_search" not in off.tools
    async with Searxng() as service:
        service.pages = [("Owls", "https://example.org/owls", "They hoot.")]
        model.script(calls("web_search", query="owls"))
        async with await build(model, "@builtin/researcher", web_search=service.settings) as agent:
            assert "They hoot." in (await agent.run("go")).tool_calls[0].output


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ({"io": "headles"}, "Did you mean `headless`"),
        ({"sandbox": "require"}, "Did you mean `required`"),
        ({"web_search": {"provider": "brave"}}, "web_search: brave needs `api_key`"),
    ],
)
async def test_a_wrong_option_is_named(option, words, model):
    with pytest.raises(kt.errors.ConfigError, match=words):
        await build(model, **option)


class Mailbox:
    """A trigger, an input and an output."""

    def __init__(self):
        self.letters, self.written, self.waits = asyncio.Queue(), [], 0

    async def wait_for_trigger(self):
        self.waits += 1
        return await self.letters.get()

    get_input = wait_for_trigger

    def write(self, text):
        self.written.append(text)


async def test_an_input_and_an_output_can_be_objects():
    box = Mailbox()
    agent = await kt.Agent.build(
        "@builtin/assistant", llm="echo", input_module=box, output_module=box
    )
    async with agent:
        box.letters.put_nowait("hello")
        assert await until(lambda: box.written) == ["You said: hello"]
    assert agent.triggers == []


async def test_triggers_come_and_go_and_the_others_are_not_disturbed():
    staying, leaving = Mailbox(), Mailbox()
    agent = await kt.Agent.build("@builtin/assistant", llm="echo")
    assert agent.add_trigger(staying) == "Mailbox"
    async with agent:
        name = agent.add_trigger(leaving)
        leaving.letters.put_nowait("one")
        await until(lambda: leaving.waits == 2)
        agent.remove_trigger(name)
        leaving.letters.put_nowait("never")
        agent.add_trigger({"name": "tick", "type": "timer", "immediate": True, "prompt": "two"})
        await until(lambda: "You said: two" in texts(agent))
        assert agent.triggers == ["Mailbox", "tick"] and staying.waits == 1
        staying.letters.put_nowait("three")
        await until(lambda: "You said: three" in texts(agent))
    assert texts(agent)[::2] == ["one", "two", "three"]


async def test_sub_agents_are_added_within_their_parents_rules(model, tmp_path):
    class Counter:
        loads = 0

        def on_load(self):
            self.loads += 1

    (tmp_path / "config.yaml").write_text("require_approval: who")
    (critic := tmp_path / "critic").mkdir()
    (critic / "config.yaml").write_text("{description: Finds fault., system_prompt: Carp.}")
    asker = {"name": "asker", "system_prompt": "Ask.", "tools": ["who"]}
    options = {"tools": [who], "plugins": [counter := Counter()], "subagents": [asker]}
    async with await build(model, tmp_path, **options) as agent:
        await agent.add_subagent(critic)
        model.script(calls("asker", task="go"), calls("who"), says("No one."))
        model.script(calls("critic", task="go"), says("Poor."))
        result = await agent.run("go")
        assert agent.subagents == ["asker", "critic"] and counter.loads == 1
    assert [use.output for use in result.tool_calls] == ["No one.", "Poor."]
    assert "approval" in results(model.requests[2])[0] and model.requests[4].system == "Carp."
    done = [activity.detail for activity in result.activities if activity.kind == "tool_done"]
    assert done == ["asker", "critic"]


async def test_what_cannot_be_added_is_named_and_changes_nothing():
    agent = await kt.Agent.build("@builtin/assistant", llm="echo")
    agent.add_trigger({"name": "tick", "type": "timer"})
    before = agent.tools, agent.subagents, agent.triggers
    for trigger, why in [
        (Mailbox, "not the class"),
        ("every hour", "needs a method `wait_for_trigger`"),
        ({"type": "timer", "intervall": 5}, "Did you mean `interval`"),
        ({"type": "idle"}, "no model calls"),
        ({"name": "tick", "type": "timer"}, "already"),
    ]:
        with pytest.raises(kt.errors.KTError, match=why):
            agent.add_trigger(trigger)
    for subagent, why in [
        ("explor", "Did you mean `explore`"),
        ("coordinator", "make a team"),
        ({"name": "read", "system_prompt": "Read."}, "a tool is named `read` too"),
    ]:
        with pytest.raises(kt.errors.ConfigError, match=why):
            await agent.add_subagent(subagent)
    with pytest.raises(kt.errors.NotFoundError, match="Did you mean `tick`"):
        agent.remove_trigger("tik")
    assert (agent.tools, agent.subagents, agent.triggers) == before


async def test_an_interrupt_ends_a_summary(model, tmp_path):
    (tmp_path / "config.yaml").write_text("compact: {max_tokens: 4000}")
    model.respond = lambda request: dead() if summarising(request) else says("Noted.")
    async with await build(model, tmp_path) as agent:
        while not any(map(summarising, model.requests)):
            await agent.run(PADDING)
        await agent.interrupt()
        await until(lambda: model.hangups)
