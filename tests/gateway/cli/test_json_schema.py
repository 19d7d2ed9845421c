import json
import re
from functools import cache

import pytest
import yaml
from jsonschema import Draft7Validator
from typer.testing import CliRunner

from kt_gateway.cli import app
from kt_gateway.config.schema import Settings
from tests.manual import DOCS, PAGES, ROOT, TOKENS, blocks

on = pytest.mark.parametrize


def printed(*kind):
    schema = json.loads(CliRunner().invoke(app, ["check", "--schema", *kind]).stdout)
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


validator = cache(printed)


class Loader(yaml.SafeLoader):
    """As in an editor, a date is text."""


Loader.add_constructor("tag:yaml.org,2002:timestamp", Loader.construct_yaml_str)


def errors(text, kind=None, using=None):
    data = yaml.load(text, Loader)
    if not (kind or using):
        is_team = "terrarium" in data or isinstance(data.get("creatures"), list)
        is_gateway = data.keys() <= Settings.model_fields.keys()
        kind = "team" if is_team else "gateway" if is_gateway else "creature"
    return [f"{e.json_path}: {e.message}" for e in (using or validator(kind)).iter_errors(data)]


@pytest.mark.slow
def test_every_example_in_the_manual_fits():
    texts = [text for page in PAGES if page.stem != "adapters" for text in blocks(page, "yaml")]
    texts = [text for text in texts if "/evals/" not in text.partition("\n")[0]]  # Those are cases.
    assert len(texts) > 20
    assert [error for text in texts for error in errors(text)] == []


def test_every_creature_in_the_repository_fits():
    files = [file for top in ("creatures", "tests") for file in (ROOT / top).rglob("config.yaml")]
    assert len(files) > 3
    assert [(file, e) for file in files for e in errors(file.read_text(), "creature")] == []


def test_an_editor_is_told_what_each_key_does():
    gateway = validator("gateway").schema
    assert all(key["description"] for key in gateway["properties"].values())
    telegram = gateway["$defs"]["telegram_account"]["properties"]
    assert telegram["token"]["description"] == "From @BotFather."
    assert telegram["allow"]["description"] == "Who may talk to the bot."


def test_an_installed_adapter_brings_its_keys(examples, monkeypatch):
    [text] = blocks(DOCS / "developing/adapters.md", "yaml")
    assert errors(text, "gateway")
    monkeypatch.syspath_prepend(examples)
    with_it = printed()
    assert errors(text, using=with_it) == []
    assert errors(text.replace("port:", "prot:"), using=with_it)


async def checked(kt, tmp_path, kind, text):
    name = {"gateway": "gateway.yaml", "creature": "config.yaml", "team": "terrarium.yaml"}[kind]
    (tmp_path / name).write_text(text)
    values = TOKENS | {"N": "5", "YES": "true", "OFF": "off", "URL": "http://127.0.0.1/api/v10"}
    return await kt("check", name, env={v: values[v] for v in re.findall(r"\$\{(\w+)\}", text)})


@on(
    ("kind", "text"),
    [
        ("gateway", ""),
        ("gateway", "models:\nhttp:\n  port:\nplatforms:\nroutes:\n"),
        ("gateway", "http: {port: '${N}', mcp: '${YES}', token: 12345}\nsandbox: ${OFF}"),
        ("gateway", "http: {port: '8750', mcp: 'yes'}\nsandbox: off\nretry_delivery_hours: '1.5'"),
        ("gateway", "routes: {creature: assistant, who: 1001, awareness: 2, ambient: on}"),
        ("gateway", "platforms: {telegram: {token: '${TG}', allow: [1, chat: 5], dms: off}}"),
        ("gateway", "platforms: {two: {type: telegram, token: '${TG}', rate_limit: off}}"),
        ("gateway", "platforms: {telegram: {type: discord, token: x, api_url: '${URL}'}}"),
        ("gateway", "budgets: {total: {tokens_per_day: 200k, usd_per_month: $50}, warn_at: 80%}"),
        ("gateway", "models: {default: {provider: echo, model: 4.1, price: 0, fallback: echo}}"),
        ("gateway", "schedules: {a: {every: 20m, prompt: Hi, timeout: 90, deliver_to: 'web:1'}}"),
        ("gateway", "webhooks: {a: {verify: hmac, secret: 123, prompt: Hi, max_body: 2MB}}"),
        ("gateway", "webhooks: {a: {verify: hmac, secret: s, prompt: Hi, max_body: '${N}'}}"),
        ("gateway", "retention: {sessions: forever, runs: 30d, media: off}"),
        ("creature", "version: 1.0\ntools: read\nfolders: ./\nskill_mode: dynamic"),
        ("creature", "tools: [grep, {name: read, timeout: 5}]\ninput: cli\nambient: false"),
        ("creature", "subagents: [{creature: '@builtin/assistant', options: {max_turns: 3}}]"),
        ("team", "creatures: {name: a, config: '@builtin/assistant'}\nchannels: [news]"),
        ("team", "terrarium: {creatures: [{name: a, channels: {listen: b}}], channels: {b: }}"),
    ],
)
async def test_it_accepts_what_check_accepts(kind, text, kt, tmp_path):
    done = await checked(kt, tmp_path, kind, text)
    assert done.exit_code == 0, done.output
    assert errors(text, kind) == []


@on(
    ("kind", "text"),
    [
        ("gateway", "modles: {}"),
        ("gateway", "http: {prot: 1}"),
        ("gateway", "http: {port: many}"),
        ("gateway", "http: {port: 70000}"),
        ("gateway", "http: {mcp: maybe}"),
        ("gateway", "sandbox: strict"),
        ("gateway", "data_dir: [a, b]"),
        ("gateway", "routes: [{who: 1}]"),
        ("gateway", "routes: {creature: assistant, bussy: queue}"),
        ("gateway", "models: {default: {provider: echo, price: {input: 1, outptu: 2}}}"),
        ("gateway", "platforms: {telegram: {token: '${TG}', alow: [1]}}"),
        ("gateway", "platforms: {telegram: {token: '${TG}', bot_token: x}}"),
        ("gateway", "platforms: {telegram: {allow: [1]}}"),
        ("gateway", "platforms: {telegarm: {token: '${TG}'}}"),
        ("gateway", "platforms: {two: {type: slack, token: '${TG}'}}"),
        ("gateway", "schedules: {a: {every: 20m, promt: Hi}}"),
        ("creature", "tool: [read]"),
        ("creature", "controller: {temprature: 1}"),
        ("creature", "subagents: [{name: a, max_turn: 3}]"),
        ("team", "creatures: [{name: a, chanels: {}}]"),
    ],
)
async def test_it_flags_what_check_refuses(kind, text, kt, tmp_path):
    assert (await checked(kt, tmp_path, kind, text)).exit_code == 2
    assert errors(text, kind)


async def test_an_unknown_kind_is_explained(kt):
    done = await kt("check", "--schema", "creatures")
    assert done.exit_code == 2 and "Did you mean `creature`?" in done.output
