"""`kt-gateway eval`, for cases."""

import json
from xml.etree import ElementTree

import pytest

from tests.emulators.models import says
from tests.end_to_end.process import write_config

CASES = """
- {ask: Two and two?, expect: {contains: 4}}
- {name: <rude> & loud, ask: Hello, expect: {not_contains: go away}}
- {ask: Thanks, expect: {judge: It is polite}}
"""


@pytest.fixture
def run(kt, tmp_path, model):
    (tmp_path / "helper/evals").mkdir(parents=True)
    (tmp_path / "helper/config.yaml").write_text("system_prompt: Help.")
    (tmp_path / "helper/evals/cases.yaml").write_text(CASES)
    models = {"default": model.config(), "critic": model.config(model="critic-model")}
    write_config(tmp_path, models=models, creatures={"bot": "helper"})
    return lambda *arguments: kt("eval", *arguments)


@pytest.mark.slow
async def test_a_failing_case_exits_1_and_is_in_the_junit_file(run, model, tmp_path):
    model.script(says("4"), says("Go away \x07<now>"), says("Welcome."), says("It is.\nPASS"))
    result = await run("bot", "--judge=critic", "--junit=out/junit.xml")
    assert result.exit_code == 1 and "2 passed, 1 failed" in result.stdout
    assert "FAIL  <rude> & loud\n      it contains 'go away'" in result.stdout
    assert "the model `critic` judged it a pass: It is." in result.stdout
    assert model.requests[-1].body["model"] == "critic-model"
    [suite] = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    [failed] = suite.findall("testcase[failure]")
    assert failed.get("name") == "<rude> & loud" and "Go away  <now>" in failed[0].text

    model.script(says("4"), says("Hi."), says("Welcome."), says("PASS"))
    result = await run("./helper", "--judge=critic", "--json")
    assert result.exit_code == 0 and all(each["passed"] for each in json.loads(result.stdout))


async def test_what_cannot_work_is_refused_before_any_model_call(run, model):
    for arguments, error in {
        "bot": "--judge NAME",
        "bot --judge=critc": "Did you mean `critic`",
        "bott": "Did you mean `bot`",
        "bot --cases=nowhere.yaml": "no such file",
        "bot --with=nowhere": "no creature at",
        "bot --replay=5": "has no turn",
        "bot --since=whenever": "--since: write",
        "bot --replay=5 --junit=a.xml": "--junit does not go with --replay",
        "bot --resume=abc": "there is no replay",
        "bot --draft": "has no draft",
    }.items():
        result = await run(*arguments.split())
        assert result.exit_code and error in result.stderr, (arguments, result.output)
    assert model.requests == []
