"""Any config either loads, or is refused with the name of its file."""

import json

import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from kt_engine.config.document import Document
from kt_engine.config.fields import seconds_in
from kt_engine.errors import ConfigError
from kt_gateway.config.load import load_config
from kt_gateway.webhooks.routes import check_webhooks
from tests.fuzz.making import NUMBERS, cases, json_of, spoilt, text_of

SOUND = {
    "data_dir": "data",
    "timezone": "Europe/Berlin",
    "notify": "telegram:1001",
    "http": {"host": "127.0.0.1", "port": 0, "public_url": "https://example.com"},
    "models": {"default": {"model": "m", "base_url": "http://127.0.0.1:1/v1", "fallback": []}},
    "creatures": {"helper": "@builtin/assistant"},
    "platforms": {"telegram": {"token": "1:abc", "allow": ["1001"], "rate_limit": "30/minute"}},
    "routes": [{"platform": "telegram", "who": "chat:1", "creature": "helper"}],
    "schedules": {
        "a": {"cron": "0 9 * * 1-5", "prompt": "Hi", "deliver_to": "telegram:1001"},
        "b": {"every": "20m", "prompt": "Hi"},
        "c": {"at": "2027-03-01T09:00", "prompt": "Hi"},
    },
    "webhooks": {
        "h": {"verify": "hmac", "secret": "s", "prompt": "{{ body.a }}", "max_body": "1MB"}
    },
    "budgets": {"per_user": {"tokens_per_day": "200k"}, "total": {"usd_per_month": 50}},
    "retention": {"sessions": "365d"},
    "turns": {"max_queued": 5, "drain_seconds": 1},
}
WORDS = ["telegram", "default", "helper", "http://", "[", ":", "/minute", "k", "{{", "}}", "~", "."]
SYNTAX = [
    *["a: ", "b: ", "\n", "\n  ", "- ", "[", "]", ", ", "&x ", "*x", "<<: ", "? ", "|", ">", "#"],
    *["!!binary ", "!x ", "%YAML ", "---\n", "${A}", "${B:-", "$$", '"\\U', '"\\x', "FFFFFFFF"],
]


def load(folder, text, name="config.yaml"):
    (file := folder / name).write_bytes(text.encode(errors="surrogatepass"))
    return Document.load(file, {"A": "a"}).data


@pytest.mark.slow
@cases(40)
@given(config=spoilt(SOUND, json_of(*WORDS) | text_of(*WORDS, most=3)))
@example(config=SOUND)
@example(config=SOUND | {"data_dir": "\0"})
@example(config=SOUND | {"data_dir": "~nobody-at-all"})
@example(config=SOUND | {"timezone": "9" * 400})
def test_a_gateways_config_loads_or_is_refused_by_name(tmp_path, monkeypatch, config):
    monkeypatch.setattr(
        "kt_engine.util.text._secrets", []
    )  # or other tests' text would be redacted
    (file := tmp_path / "gateway.yaml").write_text(yaml.safe_dump(config))
    try:
        check_webhooks(loaded := load_config(file))
        assert "\0" not in str(loaded.data_dir)
    except ConfigError as error:
        assert config is not SOUND
        assert str(error).startswith(str(file)) and str(error).encode()


@cases(80)
@given(text=text_of(*SYNTAX, most=16))
@example(text='"\\UFFFFFFFF"')
@example(text='"\\ud83c"')
@example(text="\x85\x85'")
@example(text="%YAML 1." + "9" * 5000)
def test_any_text_is_plain_data_or_is_refused_by_name(tmp_path, text):
    try:
        json.dumps(load(tmp_path, text), ensure_ascii=False).encode()
    except ConfigError as error:
        assert str(error).startswith(str(tmp_path))


@cases(40)
@given(
    data=st.recursive(
        st.text(st.sampled_from("ab:#-'\"\n[{*&é"), max_size=6),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from("abc"), inner),
        max_leaves=6,
    ),
    flow=st.booleans(),
)
def test_what_yaml_writes_is_read_back(tmp_path, data, flow):
    assert load(tmp_path, yaml.safe_dump([data, data], default_flow_style=flow)) == [data, data]


def aliased(leaf, levels):
    lines = (f"k{n + 1}: &k{n + 1} [{', '.join([f'*k{n}'] * 10)}]" for n in range(levels))
    return "\n".join([f"k0: &k0 {leaf}", *lines])


TOO_MUCH = {
    "values.yaml": (aliased("a", 9), "100,000 values"),
    "text.yaml": (aliased("a" * 20_000, 4), "4,000,000 characters"),
    "keys.yaml": (aliased("{? " + "a" * 20_000 + " : b}", 4), "4,000,000 characters"),
    "loop.yaml": ("&a [*a]", "50 deep"),
    "deep.yaml": ("- " * 5000, "50 deep"),
    "deeper.json": ("[" * 60 + "]" * 60, "50 deep"),
    "deepest.json": ("[" * 100_000, "50 deep"),
    "deepest.toml": ("a = " + "[" * 100_000, "50 deep"),
    "large.yaml": ("#" * (2**20 + 1), "1 MB"),
}


@pytest.mark.parametrize("name", TOO_MUCH)
def test_a_file_beyond_a_limit_is_told_the_limit(tmp_path, name):
    text, limit = TOO_MUCH[name]
    with pytest.raises(ConfigError, match=limit):
        load(tmp_path, text, name)


@cases(100)
@given(text=text_of(*NUMBERS[:6], "s", "m", "h", "days", "w", " ", ".", most=6))
def test_a_duration_is_within_a_century_or_is_told_how_to_be(text):
    try:
        assert 0 < seconds_in(text) <= 36525 * 86400
    except ValueError as error:
        assert "length of time" in str(error)


@cases(30)
@given(st.integers(0, 999), st.integers(0, 999), st.integers(1, 999), st.sampled_from(["", " "]))
def test_a_duration_is_the_sum_of_its_parts(days, hours, seconds, gap):
    text = gap.join([str(days), "d", str(hours), "Hours", str(seconds), "s"])
    assert seconds_in(text) == days * 86400 + hours * 3600 + seconds
