"""A custom tool's options, the secrets among them, and tools that cannot be offered."""

from functools import partial

import pytest

import kt_engine as kt
from kt_engine.errors import ConfigError
from kt_engine.library.building import skipped_by
from kt_engine.util.text import redact
from tests.emulators.models import calls

CODE = {
    "tools.py": """
from pydantic import SecretStr

import kt_engine as kt


class Crm(kt.Options):
    login: SecretStr
    port: int = 443


class Slow(kt.Options):
    timeout: int = 1


def typed(options: list[str], crm: Crm):
    return [options, crm.login.get_secret_value(), crm.port + 1]


def loose(context: kt.ToolContext):
    return context.options


def bare():
    pass


def slow(options: Slow):
    pass
"""
}


@pytest.fixture(autouse=True)
def own_secrets(monkeypatch):
    monkeypatch.setattr("kt_engine.util.text._secrets", [])


async def test_typed_options_are_checked_and_hidden_from_the_model(build, model):
    model.script(calls("typed", options=["a"]))
    config = "tools: [{name: typed, module: tools.py, login: swordfish, options: {port: 80}}]"
    async with await build(config, CODE) as agent:
        assert (await agent.run("go")).text == 'got [["a"],"[redacted]",81]'
        assert list(agent.creature.tools["typed"].schema.parameters["properties"]) == ["options"]


async def test_a_variable_in_any_option_is_redacted_also_as_json(build, model, monkeypatch):
    monkeypatch.setenv("CRM", 'pl"anted\\é-4f9a')
    model.script(calls("loose"))
    config = "tools:\n- name: loose\n  module: tools.py\n  n: 3\n  headers:\n    X: Basic ${CRM}"
    async with await build(config, CODE) as agent:
        text = (await agent.run("go")).text
    assert text == 'got {"n":3,"headers":{"X":"Basic [redacted]"}}'


ORDINARY = (
    *("8080", "true", "production", "eu-west-1", "us-central1", "86400000", "America/New_York"),
    *("crm.example.com", "https://crm.example.com/api/v2", "192.168.10.20", __file__),
)
SECRET = (
    *("hunter22", "correct-horse-battery", "abcdefghijklmnop", "4111111111111111", "/aB3+xY9/kQ="),
    *(
        "https://hooks.example.com/T01/x7Yk2",
        "postgres://me:opensesame@db/crm",
        "line-one\nline-two",
    ),
)


@pytest.mark.parametrize("value", [*ORDINARY, *SECRET])
def test_only_an_ordinary_value_is_left_readable(write, monkeypatch, value):
    monkeypatch.setenv("PLAIN", value)
    kt.validate.config(write("plugins: [{name: p, setting: '${PLAIN}'}]"))
    assert redact(value) == (value if value in ORDINARY else "[redacted]")


def test_a_name_tells_a_secret_that_looks_ordinary(write, monkeypatch):
    for name, value in {
        "CRM_KEY": "swordfish",
        "AUTHOR": "Margaret",
        "NAME": "not-an-option",
    }.items():
        monkeypatch.setenv(name, value)
    kt.validate.config(write("name: ${NAME}\ntools: [{name: t, a: '${CRM_KEY}', b: '${AUTHOR}'}]"))
    assert redact("swordfish Margaret not-an-option") == "[redacted] Margaret not-an-option"


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("name: typed", "tools.0.login: this key is required"),
        ("name: typed, login: x, prot: 1", "Did you mean `port`"),
        ("name: typed, login: x, port: high", "tools.0.port: write an integer"),
        ("name: loose, timeot: 3", "Did you mean `timeout`"),
        ("name: bare, region: eu", "subclass of `kt.Options`"),
        ("name: slow", "every tool has a key `timeout`"),
    ],
)
def test_wrong_options_are_refused_with_the_fix(report, entry, said):
    with pytest.raises(ConfigError, match=said):
        report(f"tools: [{{module: tools.py, {entry}}}]", CODE)


async def test_from_python_options_are_given_by_partial(build, model):
    class Greeting(kt.Options):
        word: str

    def greet(options: Greeting):
        return options.word

    with pytest.raises(ConfigError, match=r"lacks options: word.*partial"):
        await build("", tools=[greet])
    model.script(calls("greet"))
    async with await build("", tools=[partial(greet, options=Greeting(word="hei"))]) as agent:
        assert (await agent.run("go")).text == "got hei"


@pytest.mark.parametrize(
    ("tool", "why"),
    [
        ("add_schedule", "the gateway"),
        ("skill", "a skill"),
        ("mcp_call", "mcp_"),
        ("group_status", "team"),
    ],
)
def test_a_listed_tool_that_is_not_offered_is_named(report, tool, why):
    [warning] = report(f"tools:\n- read\n- {tool}").missing_tools
    assert f"config.yaml:3: tools.1: `{tool}` is not offered" in warning and why in warning


async def test_so_is_a_subagents_but_not_one_that_has_come(build):
    files = {"skills/tidy/SKILL.md": "Tidy.", "kid/config.yaml": "description: K\ntools: [skill]"}
    agent = await build("tools: [skill]\nsubagents: [./kid]", files)
    [warning] = skipped_by(agent.creature)
    assert "kid/config.yaml:2" in warning


async def test_so_is_one_that_a_subagent_lists_and_may_not_have(build):
    kid = "{name: kid, system_prompt: Go., tools: [read, write, ask_user], can_modify: false}"
    agent = await build(f"tools: [read, write, ask_user]\nsubagents: [{kid}]")
    writing, asking = skipped_by(agent.creature)
    assert "`write` is not offered" in writing and "can_modify" in writing
    assert "`ask_user` is not offered" in asking and "no conversation" in asking
