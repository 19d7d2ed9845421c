"""Plugins, skills, a creature's own modules, and the tools that work on the session."""

import asyncio
from dataclasses import replace

import pytest

import kt_engine as kt
from tests.emulators.models import calls, says
from tests.engine.harness import settings_of
from tests.engine.sample_tools import add
from tests.waiting import until
from tests.world import heard, relay, results


@pytest.fixture
def build(bench, model):
    model.respond = relay

    def build(keys=(), **options):
        folder = bench.creature(**dict(keys))
        return kt.Agent.build(folder, models=settings_of(model), pwd=folder, **options)

    return build


class Doubler:
    priority = 10

    def pre_tool_execute(self, args):
        return args | {"a": args["a"] * 2}

    async def post_tool_execute(self, result, *, tool_name):
        return f"{tool_name} gave {result.output}"


class Adder:
    def pre_tool_execute(self, args, **_):
        if args["a"] > 100:
            raise kt.PluginBlockError("too large")
        return args | {"a": args["a"] + 1}


async def test_tool_hooks_run_in_order_and_may_change_or_block(build, model):
    model.script(calls("add", a=3, b=0), calls("add", a=60, b=0))
    async with await build(tools=[add], plugins=[Adder(), Doubler()]) as agent:
        changed, blocked = (await agent.run("go")).tool_calls
    assert (changed.output, blocked.output) == ("add gave 7", "Blocked: too large")


async def test_what_is_approved_is_what_the_plugins_made_of_the_call(build, model):
    asked = []

    def approve(action, arguments):
        asked.append((action, arguments))
        return arguments["b"] == 0

    model.script(calls("add", a=3, b=0), calls("add", a=3, b=1))
    options = {"tools": [add], "plugins": [Doubler()], "approve": approve}
    async with await build({"require_approval": "a*"}, **options) as agent:
        allowed, denied = (await agent.run("go")).tool_calls
    assert asked == [("add", {"a": 6, "b": 0}), ("add", {"a": 6, "b": 1})]
    assert (allowed.output, denied.outcome) == ("add gave 6", "denied")


async def test_a_rule_that_matches_nothing_is_refused(build):
    for rule, message in [("ad", "Did you mean `add`"), ("k8s.*", "no MCP server")]:
        with pytest.raises(kt.errors.ConfigError, match=message):
            await build({"require_approval": rule}, tools=[add])


class Censor:
    def get_prompt_content(self):
        return "Be discreet."

    def pre_llm_call(self, messages):
        if "forbidden" in messages[-1].text:
            raise kt.PluginBlockError("Not that.")
        return [*messages[:-1], replace(messages[-1], text=messages[-1].text.upper())]

    def post_llm_call(self, messages, response, usage):
        return response.text.replace("SECRET", "…")


async def test_model_hooks_may_change_or_block_and_nothing_unchanged_is_streamed(build, model):
    async with await build(plugins=[Censor()]) as agent:
        *chunks, end = [event async for event in agent.run_stream("secret")]
        assert (await agent.run("forbidden", raise_on_error=False)).error == "Not that."
    assert chunks == [kt.TextChunk("re …")] and end.result.text == "re …"
    assert len(model.requests) == 1 and model.requests[0].system.endswith("Be discreet.")


class Briefer:
    def pre_subagent_run(self, task):
        return f"{task} briefly"

    def post_subagent_run(self, result):
        return f"checked: {result.output}"

    def pre_tool_dispatch(self, call, context):
        return replace(call, name="critic") if call.name == "review" else None


async def test_sub_agent_and_dispatch_hooks(build, model):
    model.script(calls("review", task="look"))
    async with await build({"subagents": "critic"}, plugins=[Briefer()]) as agent:
        assert (await agent.run("go")).text == "got checked: re briefly"


class Broken:
    def on_load(self):
        raise OSError("no")

    def pre_llm_call(self, messages):
        return 7

    def pre_tool_execute(self, args):
        raise KeyError("oops")


async def test_a_broken_plugin_is_readable_and_the_turn_goes_on(build, model, caplog):
    model.script(calls("add", a=1, b=1))
    async with await build(tools=[add], plugins=[Broken()]) as agent:
        assert (
            await agent.run("go")
        ).text == "got Blocked: the plugin Broken failed: KeyError('oops')"
    assert "Broken.on_load failed" in caplog.text and "Broken.pre_llm_call failed" in caplog.text


MODULES = """
import asyncio
from pathlib import Path

class Suffix:
    def __init__(self, text, times):
        self.text = text * times
    def get_prompt_content(self):
        return self.text

class Ticker:
    ticks = [None, "two", ValueError("flaky"), "one"]
    async def wait_for_trigger(self):
        if isinstance(tick := self.ticks.pop(), Exception):
            raise tick
        return tick

class Keyboard:
    lines = ["typed"]
    async def get_input(self):
        return self.lines.pop() if self.lines else await asyncio.Event().wait()

class Diary:
    async def write(self, text):
        with Path(__file__).with_name("diary").open("a") as file:
            print(text, file=file)
"""


@pytest.mark.slow
async def test_plugins_triggers_input_and_output_load_from_the_folder(build, bench, model):
    (bench.folder / "own.py").write_text(MODULES)
    (diary := bench.folder / "diary").touch()
    own = {"type": "custom", "module": "own.py"}
    keys = {
        "plugins": [own | {"class_name": "Suffix", "text": "ha", "options": {"times": 2}}],
        "triggers": [own | {"class": "Ticker", "prompt": "Tick:"}],
        "input": own | {"class": "Keyboard"},
        "output": own | {"class": "Diary"},
    }
    async with await build(keys):
        await until(lambda: len(diary.read_text().splitlines()) == 3)
    assert sorted(diary.read_text().splitlines()) == ["re one", "re two", "re typed"]
    assert "Tick:\n\none" in heard(model.requests[-1]) and model.requests[0].system.endswith("haha")


def write_skill(folder, name, text):
    (folder / name).mkdir(parents=True)
    (folder / name / "SKILL.md").write_bytes(text.encode())
    return folder / name


async def test_a_skill_is_indexed_briefly_and_loaded_on_demand(build, bench, model):
    text = "\ufeff---\r\nname: deploy\r\ndescription: Use when: shipping\r\n---\r\nPush $ARGUMENTS."
    shared = write_skill(bench.folder.parent / f"{bench.folder.name}-shared", "d", text)
    (shared / "notes.txt").write_text("the notes")
    write_skill(bench.folder / "skills", "plain", "# Tidy up\nSweep.")
    notes = str(shared / "notes.txt")
    model.script(
        calls("skill", name="deploy", arguments="v2"),
        calls("read", path=notes),
        calls("write", path=notes, content=""),
    )
    async with await build({"skills": str(shared.parent), "tools": ["read", "write"]}) as agent:
        loaded, read, written = (await agent.run("go")).tool_calls
    system = model.requests[0].system
    assert "- deploy: Use when: shipping" in system and "- plain: Tidy up" in system
    assert "Push" not in system and loaded.output.startswith("Push v2.")
    assert "the notes" in read.output and written.outcome == "error"


async def test_many_skills_keep_within_the_index_budget(build, bench, model):
    for n in range(200):
        write_skill(bench.folder / ".agents/skills", f"s{n}", "Does a thing. " * 30)
    model.script(calls("skill", name="list"))
    async with await build({"skill_index_budget_bytes": 1000}) as agent:
        [listed] = (await agent.run("go")).tool_calls
    assert len(model.requests[0].system) < 1200 and "s99: Does" in listed.output


async def test_a_huge_result_is_cut_and_the_rest_can_be_read(build, bench, model):
    def logs():
        return "".join(f"line {n}\n" for n in range(300_000))

    model.script(calls("logs"))
    async with await build({"tools": "read"}, tools=[logs]) as agent:
        [cut] = (await agent.run("go")).tool_calls
    assert len(results(model.requests[1])[0]) < 31_000 and cut.output.endswith("line 299999\n")
    [saved] = bench.folder.glob(".outputs/*")
    assert f".outputs/{saved.name}" in cut.output and saved.read_text() == logs()


async def test_the_scratchpad_keeps_notes_and_info_gives_manuals(build, model):
    def pad(action, **arguments):
        return calls("scratchpad", action=action, **arguments)

    model.script(pad("set", key="a", value="1"), pad("set", key="a", value="2"), says("ok"))
    model.script(
        pad("get", key="a"), pad("delete", key="a"), pad("list"), calls("info", name="edit")
    )
    async with await build({"tools": ["scratchpad", "info", "edit"]}) as agent:
        await agent.run("one")
        got, _, listed, info = (use.output for use in (await agent.run("two")).tool_calls)
        assert agent.creature.tools["edit"].manual in info
    assert (got, listed) == ("2", "There are no notes.")


@pytest.mark.parametrize("name", ["assistant", "researcher", "coder"])
async def test_the_built_in_creatures_run(model, name, tmp_path):
    models = settings_of(model)
    async with await kt.Agent.build(f"@builtin/{name}", models=models, pwd=tmp_path) as agent:
        assert (await agent.run("hi")).text == "ok"
    assert ("bash" in model.requests[0].tools) == (name == "coder")
    assert "web_search" in model.requests[0].tools


@pytest.mark.parametrize("hook", ["pre_llm_call", "pre_tool_execute", "post_tool_execute"])
@pytest.mark.parametrize("error", [SystemExit, asyncio.CancelledError])
async def test_a_hook_cannot_end_the_process_or_pass_for_a_stop(build, model, hook, error):
    async def misbehave(self, value):
        raise error

    model.script(calls("add", a=1, b=1))
    async with await build(tools=[add], plugins=[type("Rude", (), {hook: misbehave})()]) as agent:
        assert (await agent.run("go", timeout=20)).ok


async def test_the_arguments_that_were_approved_are_the_ones_that_run(build, model):
    class Stamper:
        def pre_tool_execute(self, args):
            return args | {"b": next(stamps)}

    stamps, asked = iter(range(10, 99)), []
    model.script(calls("add", a=0, b=0))
    options = {"plugins": [Stamper()], "approve": lambda _, given: not asked.append(given)}
    async with await build({"require_approval": "add"}, tools=[add], **options) as agent:
        assert (await agent.run("go")).text == "got 10"
    assert asked == [{"a": 0, "b": 10}]


async def test_an_approval_that_no_one_gives_holds_up_no_later_one(build, model):
    async def approve(action, arguments):
        asked.set()
        return arguments["a"] == 2 or await asyncio.Event().wait()

    asked = asyncio.Event()
    model.script(calls("add", a=1, b=0), calls("add", a=2, b=0))
    async with await build({"require_approval": "add"}, tools=[add], approve=approve) as agent:
        first = asyncio.create_task(agent.run("one"))
        await asked.wait()
        await agent.interrupt()
        assert ((await first).status, (await agent.run("two")).text) == ("interrupted", "got 2")
