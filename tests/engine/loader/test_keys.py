"""The keys of KohakuTerrarium's that have an effect here, and what packages provide."""

import os
from pathlib import Path

import pytest

import kt_engine as kt
from kt_engine.loader.load import Loader
from kt_engine.models.catalog import Models
from kt_engine.session.inputs import Note
from tests.emulators.models import AnthropicApi, calls, fails, says
from tests.engine.harness import settings_of
from tests.engine.sample_tools import add
from tests.waiting import until
from tests.world import heard, parrot


async def test_controller_keys_reach_the_request(build, model):
    config = """controller: {llm_profile: fast, tool_format: xml,
      retry_policy: {max_retries: 0}}"""
    models = {"fast": kt.ModelSettings(**model.config())}
    written = '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>'
    model.script(says(written), fails(500))
    async with await build(config, models=models, tools=[add]) as agent:
        result = await agent.run("go", raise_on_error=False)
    assert (result.tool_calls[0].output, result.status, len(model.requests)) == ("3", "error", 2)


def test_a_service_tier_joins_the_models_extra_body(write, model):
    models = Models({"default": kt.ModelSettings(**model.config(extra_body={"seed": 1}))})
    creature = Loader(models).load(write("service_tier: flex") / "config.yaml")
    assert models.settings[creature.model].extra_body == {"service_tier": "flex", "seed": 1}


async def test_auth_mode_chooses_anthropics_protocol(build, monkeypatch):
    async with AnthropicApi() as api:
        given = api.config()
        monkeypatch.setenv("K", given["api_key"])
        api.script(says("Hello."))
        keys = f"model: {given['model']}, base_url: '{given['base_url']}', api_key_env: K"
        async with await build(f"controller: {{auth_mode: anthropic, {keys}}}") as agent:
            assert (await agent.run("go")).text == "Hello."


@pytest.mark.parametrize("line", ["model: {}", "llm: openai/{}"])
async def test_a_configured_model_is_found_by_its_id(build, model, line):
    models = {"other": kt.ModelSettings(**model.config())}
    async with await build(line.format(model.config()["model"]), models=models) as agent:
        assert (await agent.run("hi")).text == "re hi"


async def test_an_explicit_url_wins_over_a_named_model_but_not_over_a_childs(build, model):
    given = model.config()
    base = f"llm: echo\nmodel: {given['model']}\nbase_url: {given['base_url']}\napi_key_env: K"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("K", given["api_key"])
        for config, answer in [("", "re hi"), ("llm_profile: echo", "You said: hi")]:
            async with await build(f"base_config: b\n{config}", {"b/config.yaml": base}) as agent:
                assert (await agent.run("hi")).text == answer


def test_a_named_models_key_does_not_follow_it_to_another_url(write, model):
    models = Models(settings_of(model))
    file = write("llm: default\nbase_url: http://127.0.0.1:1/v1") / "config.yaml"
    moved = models.settings[Loader(models).load(file).model]
    assert (moved.base_url, moved.api_key) == ("http://127.0.0.1:1/v1", None)
    assert models.settings["default"].api_key


async def test_how_much_of_a_tools_manual_is_offered(build):
    agent = await build("skill_mode: static\ntools: [bash, {name: python, doc_mode: standard}]")
    bash, python = (tool.description for tool in agent.creature.context.tools[:2])
    assert "There is no input" in bash and "There is no input" not in python


@pytest.mark.parametrize(
    ("keys", "kept"),
    [({"ephemeral": True}, "note c"), ({"max_messages": 6}, "b note c"), ({}, "a b note c")],
)
async def test_old_turns_are_forgotten_whole_and_for_free(bench, model, keys, kept):
    model.respond = parrot
    await bench.start(add, creature=bench.creature(**keys))
    for count, word in enumerate("ab", 1):
        await bench.say(f"<{word}>")
        await bench.ended(count)
    model.script(calls("add", a=1, b=1), says("Two."))
    await bench.engine.send("s", Note("<note>"))
    await bench.say("<c>")
    await bench.ended(3)
    last = heard(model.requests[-1])
    assert [word for word in ("a", "b", "note", "c") if f"<{word}>" in last] == kept.split()
    assert len(model.requests) == 4


async def test_a_sub_agents_keys(build, model):
    config = """subagents:
    - {name: s, type: custom, module: s.py, config: S, extra_prompt_file: more.md, temperature: 0.1,
       budget_allocation: 1}"""
    files = {"s.py": "S = {'system_prompt': 'Add.', 'tools': ['add']}", "more.md": "Quickly."}
    model.script(calls("s", task="go"), calls("add", a=1, b=1))
    async with await build(config, files, tools=[add]) as agent:
        assert "limit of 1 steps" in (await agent.run("go")).text
    parent, child, _ = model.requests
    assert (child.system, child.body["temperature"]) == ("Add.\n\nQuickly.", 0.1)
    assert "temperature" not in parent.body


def test_a_base_under_creatures_is_sought_upwards(report):
    assert report("base_config: creatures/b", {"../creatures/b/config.yaml": "tools: read"}).tools


PACKAGE = {
    "kohaku.yaml": """
tools: [{name: lookup, module: desk.tools}, {name: old, module: desk.old, class: Old}]
plugins: [{name: signed, module: desk.parts, class: Signed}]
triggers: [{name: once, module: desk.parts, class: Once}]
io: [{name: diary, module: desk.parts, class: Diary}]
skills: [{name: refund}, {name: other}]
prompts: [{name: tone, path: prompts/tone.md}]""",
    "src/desk/__init__.py": "WORD = 'found'",
    "src/desk/tools.py": "from desk import WORD\ndef lookup(): return WORD\ndef extra(): ...",
    "src/desk/old.py": "import kohakuterrarium",
    "src/desk/parts.py": """
class Signed:
    started = False
    def __init__(self, by): self.by = by
    def get_prompt_content(self): return f"Sign as {self.by}."
    def on_agent_start(self): self.started = True
class Once:
    events = [None, "ring"]
    def wait_for_trigger(self): return self.events.pop()
class Diary(list):
    def write(self, text): self.append(text)
    def __bool__(self): return True""",
    "skills/refund/SKILL.md": "Refund it.",
    "skills/other/SKILL.md": "Another.",
    "prompts/tone.md": "Be kind.",
}


@pytest.fixture
def package(own_imports):
    for name, text in PACKAGE.items():
        file = Path(os.environ["KT_CONFIG_DIR"], "packages", "desk", name)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)


async def test_modules_skills_and_prompts_come_from_a_package(build, model, package):
    config = """
    system_prompt: '{% include "tone" %}'
    skills: [refund]
    tools: [{name: lookup, type: package}, {name: old, type: package},
      {name: more, type: package, module: desk.tools, class: extra}]
    plugins: [{name: signed, options: {by: Desk}}]
    triggers: [{type: once}]
    output: {type: package, name: diary}"""
    model.script(calls("lookup"))
    async with await build(config) as agent:
        assert await until(lambda: list(agent.creature.output)) == ["got found"]
    system, [warning] = model.requests[0].system, agent.creature.skipped
    assert system.startswith("Be kind.") and system.endswith("refund: Refund it.\n\nSign as Desk.")
    assert agent.tools == ["lookup", "more", "skill", "fork"] and "`old`" in warning
    assert agent.creature.plugins.members[0].started


async def test_a_star_takes_every_packages_skills_but_a_creatures_own_win(build, package):
    agent = await build("skills: '*'", {"skills/refund/SKILL.md": "Never refund."})
    assert agent.creature.system_prompt.endswith("- refund: Never refund.\n- other: Another.")
