import json
import os

import pytest
from typer.testing import CliRunner

from kt_engine.errors import ConfigError
from kt_engine.models.catalog import Models
from kt_engine.util.text import redact
from kt_gateway.app.checking import check
from kt_gateway.cli import app
from kt_gateway.config.load import load_config

TOKEN = "4242:AAH-planted"
CLEAN = f"""\
# Café bot
http:
  port: 8751
models:
  default:
    model: "4.10"
    base_url: http://127.0.0.1:1/v1
    extra_body: {{top_k: 5, think: false, tag: "7", stop: null}}
platforms:
  telegram:
    token: "{TOKEN}"
    allow: ["1001", "chat:-100"]
    owners: ["1001"]
    dms: "off"
routes:
  - creature: assistant
"""


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def load(tmp_path):
    def load(text, dotenv=None):
        for name, content in (("gateway.yaml", text), (".env", dotenv)):
            if content is not None:
                data = content if isinstance(content, bytes) else content.encode()
                (tmp_path / name).write_bytes(data)
        config = load_config()
        check(config, Models(config.models))
        return config

    return load


def meaning(config):
    account = config.accounts["telegram"].policy
    return config.models, config.settings.http, config.settings.routes, dict(account)


def test_the_clean_file_means_what_it_says(load):
    config = load(CLEAN)
    policy, model = config.accounts["telegram"].policy, config.models["default"]
    assert (policy.allow, policy.dms) == ({"1001", "chat:-100"}, "off")
    assert model.model == "4.10"
    assert model.extra_body == {"top_k": 5, "think": False, "tag": "7", "stop": None}


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "trailing tabs": CLEAN.replace("\n", " \t\n"),
    "tab after a colon": CLEAN.replace("port: ", "port:\t"),
    "no-break spaces": CLEAN.replace("\n  ", "\n\xa0\xa0"),
    "unquoted": CLEAN.replace('"1001"', "1001").replace('"off"', "off").replace('"4.10"', "4.10"),
    "quoted number": CLEAN.replace("8751", '"8751"'),
    "lone id": CLEAN.replace('owners: ["1001"]', "owners: 1001"),
    "ids with commas": CLEAN.replace('["1001", "chat:-100"]', "1001, chat:-100"),
    "space after chat:": CLEAN.replace('"chat:-100"', "chat: -100"),
    "lone route": CLEAN.replace("  - creature", "  creature"),
    "blank sections": CLEAN + "creatures:\nnotify:\n",
    "document marks": f"---\n{CLEAN}...\n",
    "no-break spaces throughout": CLEAN.replace(" ", "\xa0"),
    "no-break spaces at the ends": CLEAN.replace("\n", "\xa0\n"),
    "no-break space before a comment": CLEAN.replace("/v1", "/v1\xa0# local"),
    "zero-width spaces": CLEAN.replace("/v1", "/v1\u200b").replace("-100", "-100\u200b"),
    "two files joined": CLEAN.replace("models:", "\ufeffmodels:"),
    "tab after a dash": CLEAN.replace("- creature", "-\tcreature"),
    "blank item": CLEAN + "  -\n",
    "braces for no items": CLEAN + "mcp_servers: {}\n",
    "a comment hard by its mark": CLEAN + "watch_files: True #while I try it out\n",
    "merge key": CLEAN.replace("  port: 8751", "  <<: {port: 1}\n  port: 8751"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_loads_the_same(load, form):
    assert meaning(load(SAVED[form])) == meaning(load(CLEAN))


@pytest.mark.parametrize(
    "dotenv",
    [
        f"TG={TOKEN}",
        f"A={TOKEN}\nTG=${{A}}",
        f'\ufeffexport TG="{TOKEN}"\r\n',
        f"A=1\n\ufeffTG={TOKEN}\u200b\n",
        f"export\tTG\xa0=\xa0${{UNSET:-}}{TOKEN}",
        f"# bot\n\n TG = '{TOKEN}' # mine\n",
    ],
)
def test_variables_come_from_a_dotenv_file_beside_the_config(load, dotenv):
    assert meaning(load(CLEAN.replace(TOKEN, "${TG}"), dotenv)) == meaning(load(CLEAN))


def test_a_variables_value_is_never_read_as_yaml_or_expanded_again(load):
    os.environ |= {"KEY": "a: b # ${HOME}", "EMPTY": ""}
    config = load("http:\n  token: ${KEY}\n  port: ${EMPTY:-1}\n  host: ${UNSET:::1}")
    http = config.settings.http
    assert (http.token.get_secret_value(), http.port, http.host) == ("a: b # ${HOME}", 1, "::1")


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("请回答“你好”", "请回答“你好”"),
        ("“你好”是问候", "“你好”是问候"),
        ("|-\n      $HOME/notes has them.\n      Sum up.", "$HOME/notes has them.\nSum up."),
        ("Read https://example.com/a#b in C#", "Read https://example.com/a#b in C#"),
    ],
)
def test_prose_that_only_looks_like_a_slip_is_taken_as_written(load, written, meant):
    os.environ["HOME"] = "/home/ana"
    config = load(f"schedules:\n  daily:\n    every: 1d\n    prompt: {written}\n")
    assert config.settings.schedules["daily"].prompt == meant


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    allow:", "    alow:", r":12: .*Did you mean `allow`"),
        ("    token:", "    tokn:", r":11: .*Did you mean `token`"),
        ("routes:", "http: {}\nroutes:", r":15: `http` is also on line 2"),
        (TOKEN, "${BOT_KEY}", r":11: .*BOT_KEY is not set"),
        (f'"{TOKEN}"', f"“{TOKEN}”", r":11: .*curly quotes"),
        (f'"{TOKEN}"', f'"{TOKEN}', r"not valid YAML|quotes"),
        (TOKEN, f"bot{TOKEN}", r":11: .*BotFather"),
        ("  port", "\tport", r":3: .*tabs"),
        ("port: 8751", "port:8751", r"space after"),
        ("port: 8751", "port: many", r":3: http.port: .*integer"),
        ("  port: 8751", "  {token: ${TG}}", r":3: .*quotes"),
        ("routes:", "creatures:\n  a: @builtin/assistant\nroutes:", r":16: .*quotes"),
        ('owners: ["1001"]', "owners: *", r":13: .*quotes"),
        ('owners: ["1001"]', 'owners: "@ana"', r":13: .*Write the id"),
        ("chat:-100", "chats:-100", r":12: .*Did you mean `chat`"),
        ("  telegram:", "  telegran:", r":10: .*Did you mean `telegram`"),
        ("creature: assistant", "creature: assistent", r":16: .*Did you mean `assistant`"),
        ("assistant", "assistant\n    commands: {nwe: 1}", r":17: .*Did you mean `new`"),
        ("assistant", "assistant\n    platform: slack", r":17: .*no platform `slack`"),
        ("    base_url: http://127.0.0.1:1/v1\n", "", r"OPENAI_API_KEY"),
        ('    model: "4.10"\n', "", r":5: .*`model` is missing"),
        ("    model:", "    provider: antropic\n    model:", r"Did you mean `anthropic`"),
        ("    model:", "    fallback: spare\n    model:", r":6: .*no model `spare`"),
        ("  default:", "  main:", r"none is called `default`"),
        ("# Café bot", "timezone: Europe/Berlim", r":1: .*Did you mean `Europe/Berlin`"),
        ("# Café bot", "notify: 1001", r":1: .*platform:chat"),
        ("# Café bot", "creatures: {assistant: ./nowhere}", r":1: .*no creature at"),
        ("port: 8751", "token: ${KT_TOKEN:?must be set}", r":3: .*KT_TOKEN is not set"),
        ("port: 8751", "token: $KT_TOKEN", r":3: .*with braces"),
        ("  port: 8751", "  {token:planted-one}", r"http.token: .*space after the colon"),
        ("127.0.0.1:1/", "127.0.0.1:80a/", r":7: .*[Pp]ort"),
        ('owners: ["1001"]', "owners: ana", r":13: .*not a user's id"),
        ('owners: ["1001"]', "block: -100123", r":13: .*chat:ID"),
        ("assistant", "assistant\n    may_ping: server:1", r":17: .*role:ID"),
        ("port: 8751", "port: 8.000", r":3: 8.000 .*8000 or 8"),
        ("port: 8751", "port: 8,751", r":3: .*no thousands mark"),
        ("# Café bot", "budgets: {total: {usd_per_day: $1.500}}", r":1: .*two ways"),
        ("port: 8751", "token: !secret planted", r":3: `!` starts a tag"),
        ("port: 8751", "token: ${env:TOKEN}", r":3: .*no `env:`"),
        ("port: 8751", "token: ${{ TOKEN }}", r":3: .*with braces"),
        ("# Café bot", "data_dir: $PATH/data", r":1: .*with braces: \$\{PATH\}"),
        ("# Café bot", "data_dir: “my data”", r":1: .*curly quotes"),
        ("# Café bot", "data_dir: old data #2", r":1: ` #` cuts this text short"),
        ("# Café bot", "```yaml", r":1: .*Markdown"),
        ("models:", "---\nmodels:", r":4: .*another document"),
        ("port: 8751", "port: 8751\n  mcp = true", r":4: write `key: value`"),
        ("  port", "\u3000port", r":3: .*wide spaces"),
        ("chat:-100", "chat:\u2013100", r":12: .*U\+2013"),
        ("chat:-100", "chat:#general", r":12: .*Write the id"),
        ("# Café bot", "notify: telegram:1,telegram:2", r":1: notify: write several as \[a, b\]"),
        (
            "assistant",
            "assistant\n    platform:\n      # - telegram",
            r":17: .*platform: it is blank",
        ),
        ("# Café bot", "mcp_servers: {name: a, command: b, tools: }", r":1: .*tools: it is blank"),
        ("assistant", "assistant\n    platform:\n      - # telegram", r"platform: it is blank"),
        ("# Café bot", "notify:\n  telegram:\n    - 1", r"notify.*write platform:chat"),
        ("# Café bot", "budgets:\n  total:\n    usd_per_day: 0,250", r":3: .*usd_per_day"),
        ("# Café bot", "outages: {chats: 1h30}", r"chats: that length of time is unclear"),
        ("# Café bot", "outages: {chats: 1M}", r"chats: that length of time is unclear"),
        ("8751", "${PORT:-${OTHER}}", r":3: .*cannot hold another variable"),
        ("# Café bot", BOMB, r"expand too far"),
        ("# Café bot", "a: " + "[" * 2000, r"too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_a_fault_stops_the_start_with_its_line_and_no_secret(load, old, new, message):
    assert old in CLEAN
    with pytest.raises(ConfigError, match=message) as error:
        load(CLEAN.replace(old, new))
    assert "planted" not in str(error.value)


def test_a_list_under_a_kind_names_each_of_its_ids(load):
    config = load(CLEAN.replace('    dms: "off"', "    block:\n      chat: [-5, -6]"))
    assert config.accounts["telegram"].policy.block == {"chat:-5", "chat:-6"}


def test_a_variable_that_was_left_empty_is_named_with_the_fault_that_it_causes(load):
    text = CLEAN.replace("chat:-100", "chat:${GROUP}").replace("8751", "many")
    with pytest.raises(ConfigError, match=r":3: http.port: write an integer"):
        load(text, "GROUP=")
    with pytest.raises(ConfigError, match=r":12: .*GROUP is empty: `chat:` needs an id"):
        load(text.replace("many", "8751"))


def test_other_encodings_and_a_broken_dotenv_are_named(load):
    with pytest.raises(ConfigError, match=r"gateway\.yaml:1: .*UTF-8"):
        load(CLEAN.encode("cp1252"))
    with pytest.raises(ConfigError, match=r"\.env:3: write NAME=value"):
        load(CLEAN, "A=1\n\nTG: 5")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("KEY=“planted”", "curly quotes"),
        ('$env:KEY="planted"', "write NAME=value"),
        ("KEY='ab${planted}cd'", "a variable that is not set"),
    ],
)
def test_a_line_of_dotenv_that_would_be_misread_is_refused(load, line, message):
    with pytest.raises(ConfigError, match=rf"\.env:2: .*{message}") as error:
        load(CLEAN, f"A=1\n{line}")
    assert "planted" not in str(error.value)


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("Bonjour\xa0! Ça va\xa0?", "Bonjour\xa0! Ça va\xa0?"),
        ("“Yes” or “no”", "“Yes” or “no”"),
        ('"Post to #general"', "Post to #general"),
        ("Say hi # a comment", "Say hi"),
        ("$5, or ${{ price }}", "$5, or ${{ price }}"),
    ],
)
def test_prose_stays_as_it_is_written(load, written, read):
    config = load(f"schedules:\n  a:\n    every: 1h\n    prompt: {written}")
    assert config.settings.schedules["a"].prompt == read


@pytest.mark.parametrize("written", ["[telegram: 5]", '"telegram: 5"'])
def test_a_chat_may_have_a_space_after_its_colon(load, written):
    [to] = load(f"{CLEAN}notify: {written}").settings.notify
    assert (to.account, to.place.chat) == ("telegram", "5")


def test_a_key_that_a_provider_does_not_take_is_pointed_out(load):
    model = "provider: anthropic\n    api_key: k\n    temperature: 0.2\n    model:"
    [warning] = load(CLEAN.replace("model:", model)).warnings
    assert ":8: models.default.temperature: skipped" in warning


@pytest.mark.parametrize("command", ["sessions", "schedules", "hooks", "members"])
def test_flags_before_a_subcommand_count(tmp_path, command):
    (file := tmp_path / "other.yaml").write_text("data_dir: data")
    (tmp_path / "gateway.yaml").write_text("not: read")
    result = CliRunner().invoke(app, [command, "--config", str(file), "--json", "list"])
    assert isinstance(json.loads(result.stdout), list | dict)


def test_with_no_file_the_environment_is_the_config(load):
    assert load(None).models["default"].provider == "echo"
    os.environ |= {"TELEGRAM_BOT_TOKEN": TOKEN, "ANTHROPIC_API_KEY": "k", "KT_MODEL": "m"}
    config = load(None)
    assert config.models["default"].provider == "anthropic"
    assert config.accounts["telegram"].policy.allow == set()
    os.environ["SLACK_BOT_TOKEN"] = "xoxb-1"
    with pytest.raises(ConfigError, match="SLACK_APP_TOKEN is not"):
        load(None)


def test_a_token_that_the_file_does_not_use_is_pointed_out(load):
    os.environ["DISCORD_BOT_TOKEN"] = "x"
    [warning] = load(CLEAN).warnings
    assert "DISCORD_BOT_TOKEN" in warning


def test_only_credentials_are_redacted(load):
    os.environ |= {"JIRA_PROJECT_KEY": "PLATFORM", "JIRA_API_KEY": "planted-jira"}
    headers = "headers: {Accept: application/json, Authorization: Bearer planted-header}"
    load(CLEAN.replace("    model:", f"    {headers}\n    model:"))
    text = "PLATFORM application/json planted-jira planted-header"
    assert redact(text) == "PLATFORM application/json [redacted] [redacted]"


def test_paths_are_relative_to_the_file(tmp_path):
    (tmp_path / "etc/bot").mkdir(parents=True)
    (tmp_path / "etc/bot/config.yaml").write_text("description: Mine.")
    (file := tmp_path / "etc/my.yaml").write_text("data_dir: data\ncreatures: {b: ./bot}")
    config = load_config(file)
    assert config.data_dir == tmp_path / "etc/data"
    assert check(config, Models(config.models))["b"].description == "Mine."
