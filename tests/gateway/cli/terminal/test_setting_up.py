"""Keys, named models, and what is said of bad input."""

import json
import logging
import stat
import sys

import pytest
from typer.testing import CliRunner

from kt_engine.errors import ConfigError
from kt_engine.models.saved import saved_file
from kt_gateway.cli import app
from kt_gateway.cli.terminal.start import screen_for
from kt_gateway.config.load import load_config

KEY = "sk-stored-0123456789"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("GEMINI", "OPENROUTER", "DEEPSEEK", "OLLAMA", "VLLM"):
        monkeypatch.delenv(f"{name}_API_KEY", raising=False)
    monkeypatch.setattr(logging.root, "handlers", [])  # `kt run` sets up its own
    yield
    logging.captureWarnings(False)
    logging.getLogger("kt_engine.turn.worker").setLevel(logging.NOTSET)


def kt(line, piped=""):
    return CliRunner().invoke(app, line.split(), input=piped)


def keys():
    return {n: m.api_key and m.api_key.get_secret_value() for n, m in load_config().models.items()}


def test_a_stored_key_is_private_and_serves_the_gateways_default():
    assert KEY not in kt("login OpenRouter", f"\ufeff {KEY}\r\n").output
    kt("config llm add fast --provider openrouter --model a/b")
    kt("config llm add keyless --provider anthropic --model c")
    assert stat.S_IMODE(saved_file().stat().st_mode) == 0o600
    assert keys() == {"default": KEY, "fast": KEY}
    assert load_config().models["default"].base_url == "https://openrouter.ai/api/v1"
    assert kt("check").exit_code == 0
    listed = kt("config llm list --json").output
    assert KEY not in listed
    facts = [(m["name"], m["default"], m["lacks_key"]) for m in json.loads(listed)]
    assert facts == [("fast", True, False), ("keyless", False, True)]

    kt("login openrouter --remove")
    assert KEY not in saved_file().read_text()


def test_a_providers_key_goes_to_no_other_server(monkeypatch):
    monkeypatch.setenv("OTHER_KEY", "other-0123456789")
    kt("login openai", KEY)
    elsewhere = "--provider openai --model m --base-url http://127.0.0.1:9/v1"
    kt(f"config llm add bare {elsewhere}")
    kt(f"config llm add own {elsewhere} --api-key-env OTHER_KEY")
    monkeypatch.setenv("KT_MODEL", "m")
    assert keys()["default"] == KEY
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:9/v1")
    assert keys() == {"default": None, "bare": None, "own": "other-0123456789"}


@pytest.mark.slow
def test_a_provider_gives_its_address_and_key_to_several_models(monkeypatch):
    kt("config provider add Work --base-url http://127.0.0.1:9/v1")
    kt("config provider add lab --base-url http://127.0.0.1:8 --type anthropic --api-key-env LAB")
    kt("login work", KEY)
    for name, provider in ("a", "work"), ("b", "work"), ("c", "lab"):
        kt(f"config llm add {name} --provider {provider} --model m")
    kt("config llm add moved --provider work --model m --base-url http://127.0.0.1:7")
    assert keys() == {"default": KEY, "a": KEY, "b": KEY, "moved": None}
    monkeypatch.setenv("LAB", "lab-0123456789")
    lab = load_config().models["c"]
    assert (lab.provider, lab.base_url) == ("anthropic", "http://127.0.0.1:8")
    assert kt("config provider list").output.splitlines() == [
        "work  openai  http://127.0.0.1:9/v1  key stored  a  b  moved",
        "lab  anthropic  http://127.0.0.1:8  key in LAB  c",
    ]

    assert "used by c" in kt("config provider remove lab").output
    assert "Did you mean `lab`" in kt("config provider remove labb").output
    for bad in ("openai --base-url http://127.0.0.1", "x --base-url nowhere"):
        assert kt(f"config provider add {bad}").exit_code == 2
    kt("config llm remove c")
    kt("config provider remove lab")
    kt("config provider add work --base-url http://127.0.0.1:6/v1")
    [work] = json.loads(kt("config provider list --json").output)
    assert not work["has_key"] and KEY not in saved_file().read_text()


def test_the_default_can_be_chosen_and_gives_way_to_the_environment_and_a_config(
    monkeypatch, tmp_path
):
    for name in "ab":
        kt(f"config llm add {name} --provider ollama --model id-{name}")
    kt("config llm default b")
    assert load_config().models["default"].model == "id-b"
    monkeypatch.setenv("KT_MODEL", "echo")
    assert load_config().models["default"].provider == "echo"
    assert "no default now" in kt("config llm remove b").output
    (tmp_path / "gateway.yaml").write_text("models: {default: {provider: echo}}")
    assert list(load_config().models) == ["default"]


@pytest.mark.slow
async def test_run_uses_a_named_model_with_its_stored_key_and_resume_keeps_to_it(shell, model):
    kt("login vllm", model.key)
    kt("config llm add keyless --provider deepseek --model m")
    kt(f"config llm add mine --provider vllm --model m --base-url {model.config()['base_url']}")
    await shell.kt("run", "--llm", "mine", "-p", "apples")
    assert (await shell.kt("resume", "--last", "-p", "pears")).out == "re pears\n"
    assert [(r.body["model"], len(r.messages)) for r in model.requests] == [("m", 1), ("m", 3)]


def test_with_no_model_echo_answers_and_the_session_can_be_found():
    done = kt("run", "quinces")
    assert (done.exit_code, done.stdout) == (0, "You said: quinces\n")
    assert "kt config llm add" in done.stderr
    assert "quinces" in kt("search quinces").output
    id = kt("resume").output.split()[0]
    assert kt(f"resume {id} -p again").stdout == "You said: again\n"


@pytest.mark.parametrize(
    ("line", "piped", "said"),
    [
        ("run", " \n", "nothing to answer"),
        ("run", "a\0b", "not text"),
        ("run ./nowhere", "hi", "no creature at"),
        ("run --pwd nowhere", "hi", "no folder"),
        ("run --llm fest", "hi", "Did you mean `fast`?"),
        ("run", "hi", "kt login gemini"),
        ("resume --last", "hi", "no terminal session"),
        ("resume %", "hi", "no terminal session"),
        ("resume abc --last", "", "an id, or --last"),
        ("login opnai", KEY, "Did you mean `openai`?"),
        ("login openai", f"{KEY} and more", "copy it again"),
        ("login openai", "", "copy it again"),
        ("config llm add echo --provider ollama --model m", "", "not `default` or `echo`"),
        ("config llm add a --provider ollama --model m --base-url here", "", "http://"),
        (f"config llm add a --provider vllm --model m --api-key-env {KEY}", "", "not the key"),
        ("config llm default fest", "", "Did you mean `fast`?"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(line, piped, said):
    kt("config llm add fast --provider gemini --model m")
    before = saved_file().read_text()
    done = kt(line, piped)
    assert (done.exit_code, done.stdout) == (2, "")
    assert said in done.stderr
    assert KEY not in done.stderr
    assert saved_file().read_text() == before


def test_a_broken_file_is_named_and_not_overwritten():
    kt("login openai", KEY)
    saved_file().write_text(broken := saved_file().read_text()[:-5])
    done = kt("login anthropic", KEY)
    assert done.exit_code == 2
    assert str(saved_file()) in done.stderr
    assert saved_file().read_text() == broken


def test_without_textual_it_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "textual", None)
    with pytest.raises(ConfigError, match="its `tui` extra"):
        screen_for("tui")
