import pytest

import kt_engine as kt
from tests.emulators.models import dead, fails, says
from tests.engine.harness import settings_of


def test_checking_a_config_runs_none_of_its_code_and_checking_the_creature_does(tmp_path):
    (tmp_path / "config.yaml").write_text("description: D\ntools: [{name: t, module: tools.py}]")
    (tmp_path / "tools.py").write_text("1 / 0")
    assert kt.validate.config(tmp_path).description == "D"
    with pytest.raises(kt.errors.ConfigError, match=r"tools\.py:1: ZeroDivisionError"):
        kt.validate.creature(tmp_path, llm="echo")


def test_a_wrong_value_is_named_with_its_line(tmp_path):
    (tmp_path / "config.yaml").write_text("description: D\nmax_iterations: many")
    with pytest.raises(kt.errors.ConfigError, match=r"config\.yaml:2.*max_iterations"):
        kt.validate.config(tmp_path)


def test_a_report_says_what_the_creature_has_and_calls_no_model(tmp_path, model):
    (tmp_path / "config.yaml").write_text("name: c\ntools: [read]\nsubagents: [plan]")
    report = kt.validate.creature(tmp_path, models=settings_of(model))
    assert (report.name, report.model, report.subagents) == ("c", "default", ("plan",))
    assert "read" in report.tools and not model.requests


def test_a_model_is_checked_offline(monkeypatch):
    assert kt.validate.llm("echo") == "echo"
    with pytest.raises(kt.errors.LLMNotConfiguredError, match="Did you mean `echo`"):
        kt.validate.llm("ecko")
    monkeypatch.setenv("KT_MODEL", "anthropic/big")
    with pytest.raises(kt.errors.ConfigError, match="ANTHROPIC_API_KEY is not"):
        kt.validate.llm()
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-real-key")
    assert kt.validate.llm() == "anthropic/big"


async def test_a_ping_reaches_the_model_itself_and_never_its_fallback(model):
    models = {"default": kt.ModelSettings(**model.config(fallback=["echo"]))}
    model.script(says("OK"), fails(401, "Wrong key"), dead())
    assert await kt.validate.ping(models=models) == "OK"
    with pytest.raises(kt.errors.LLMError, match="Wrong key"):
        await kt.validate.ping(models=models)
    with pytest.raises(kt.errors.LLMError, match=r"no answer in 0\.1 s"):
        await kt.validate.ping(models=models, timeout=0.1)


def test_a_recipe_is_checked_member_by_member(tmp_path):
    (tmp_path / "terrarium.yaml").write_text("creatures:\n- name: a\n- {name: b, tools: show_card}")
    first, second = kt.validate.terrarium_config(tmp_path, llm="echo")
    assert not first.skipped and "terrarium.yaml:3: tools" in second.skipped[0]
