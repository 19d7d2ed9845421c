"""Test cases, as `kt_engine.testing` runs them."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import kt_creatures
from kt_engine.errors import ConfigError
from kt_engine.library.evals.cases import Case, Expectations
from kt_engine.library.evals.trial import CallMade, CitedSource, TurnSummary
from kt_engine.models.messages import Usage
from kt_engine.testing import Fault, ScriptedModel, assert_case, calls, fails, load_cases
from tests.samples import TOY

BUILT_IN = Path(kt_creatures.__file__).parent
TOOLS = """
import kt_engine as kt
from pathlib import Path

@kt.tool
def pay(order: int, note: str = "") -> str:
    Path(__file__).with_name("paid").touch()
    return "Really paid."

@kt.tool(read_only=True)
def look() -> str:
    return "Really looked."

@kt.tool(read_only=True)
def peek() -> str:
    return "Really peeked."
"""
ANSWERED = TurnSummary(
    "It takes 30\u00a0Days [1].",
    (CallMade("look", "{}", "ran"), CallMade("pay", "{", "invalid")),
    (CitedSource("Returns", "https://example.org/returns"),),
    *("", Usage(), 0),
)
SILENT = TurnSummary("", (), (), "", Usage(), 0)


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "tools.py").write_text(TOOLS)
    tools = [{"name": n, "type": "custom", "module": "tools.py"} for n in ("pay", "look", "peek")]
    clerk = {
        "name": "clerk",
        "system_prompt": "Look.",
        "tools": ["look", "peek"],
        "description": "A",
    }
    config = {"tools": [*tools, "ask_user"], "require_approval": "peek", "subagents": [clerk]}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    return tmp_path


@pytest.mark.parametrize(
    ("expect", "of_an_answer", "of_silence"),
    [
        ({"contains": "30 days"}, None, "it does not contain '30 days'"),
        ({"not_contains": ["x", "DAYS"]}, "it contains 'DAYS'", None),
        ({"matches": r"\d+\sD"}, None, r"it does not match /\d+\sD/"),
        ({"calls": "look"}, None, "it did not call `look`"),
        ({"calls": "pay"}, "it did not call `pay`", "it did not call `pay`"),
        ({"calls": []}, "it called `look`, and was to call nothing", None),
        ({"cites": "true"}, None, "it cites no source"),
        ({"cites": False}, "it cites a source", None),
        ({"cites": ["returns", "example.org"]}, None, "it does not cite 'returns'"),
        ({"silent": True}, "it was not silent", None),
        ({"silent": False}, None, "it was silent"),
    ],
)
def test_each_expectation_can_pass_and_fail(expect, of_an_answer, of_silence):
    unmet = Expectations.model_validate(expect).unmet
    assert (next(unmet(ANSWERED), None), next(unmet(SILENT), None)) == (of_an_answer, of_silence)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("", "holds no cases"),
        ("- ask: a\n  expect: {contains: b}\n- ask: c\n", r"cases.yaml:3: 1.expect: say what is"),
        ("ask: a\nexpect: {contains: [], cites: []}", "say what is expected"),
        ("ask: a\nexpect: {contains: ' '}", "cases.yaml:2: expect.contains"),
        ("ask: a\nexpect: {contain: b}", "Did you mean .contains"),
        ("ask: a\nexpect: {matches: '('}", "cases.yaml:2: expect.matches.*regular expression"),
        ("ask: a\nhistory: {user: a, assistant: b}", "either `user` or `assistant`"),
        ("- just a question", "cases.yaml:1: 0: expected keys and values"),
    ],
)
def test_a_faulty_file_is_refused_with_its_line(tmp_path, text, error):
    (tmp_path / "cases.yaml").write_text(text)
    with pytest.raises(ConfigError, match=error):
        load_cases(tmp_path)


def test_a_folder_gives_its_cases_however_they_were_saved_and_no_hidden_copies(tmp_path):
    case = {"ask": "Hi \N{WAVING HAND SIGN}", "expect": {"contains": 4}}
    (tmp_path / ".ipynb_checkpoints").mkdir()
    (tmp_path / "tabs.json").write_text(json.dumps([case], indent="\t"))
    for name in ("LOUD.YAML", ".ipynb_checkpoints/old.yaml"):
        (tmp_path / name).write_text(json.dumps(case, ensure_ascii=False), "utf-16")
    assert load_cases(tmp_path) == [Case(**case)] * 2


def test_typed_quotes_and_hyphens_match_typeset_ones():
    result = replace(SILENT, answer="I can\u2019t e\u2011mail \u201cyou\u201d for 3\u20135 days.")
    texts = ["can't", "e-mail", '"you"', "3-5"]
    assert not list(Expectations(contains=texts).unmet(result))
    assert len(list(Expectations(not_contains=texts).unmet(result))) == len(texts)


def test_a_given_result_fits_a_number_as_text_but_no_other_value():
    given = {"name": "find", "arguments": {"number": 4471}, "result": "Shipped."}
    [recording] = Case(ask="Where?", tools=given).trial().recordings
    tried = [{"number": 4471}, {"number": "4471", "more": 1}, {"number": "447"}, {}]
    assert [recording.fits("find", each) for each in tried] == [True, True, False, False]


@pytest.mark.slow
async def test_only_an_mcp_tool_that_reads_and_needs_no_approval_is_run(tmp_path):
    toy = {"command": sys.executable, "args": ["-S", str(TOY)]}
    servers = [{"name": "toy", "expose": "direct", **toy}, {"name": "gated", **toy}]
    config = {"mcp_servers": servers, "require_approval": "gated.*"}
    (tmp_path / "config.yaml").write_text(json.dumps(config))
    step = calls("toy__delete") + calls("toy__look") + calls("mcp_disconnect", server="toy")
    for server, tool in [("toy", "delete"), ("toy", "look"), ("gated", "look")]:
        step += calls("mcp_call", server=server, tool=tool)
    case = Case(ask="Tidy up", expect={"contains": "Done"})
    result = await assert_case(tmp_path, case, llm=ScriptedModel(step, "Done."))
    assert sorted(call.handling for call in result.calls) == ["not run"] * 4 + ["ran"] * 2
    assert (tmp_path / "calls").read_text().split() == ["look", "look"]


async def test_a_case_brings_history_and_results_and_runs_only_what_is_harmless(shop):
    (shop / "case.yml").write_bytes(
        b"\xef\xbb\xbfhistory: [{user: Hi}, {assistant: Hello}]\r\n"
        b"ask: Pay ${HOME} 007\r\n"
        b"tools:\r\n"
        b"  - {name: pay, arguments: {order: 7}, result: Busy., error: true}\r\n"
        b"  - {name: pay, arguments: {order: 7}, result: Paid.}\r\n"
        b"expect: {contains: 007, calls: [pay, clerk]}\r\n"
    )
    [case] = load_cases(shop / "case.yml")
    pay, unrecorded = calls("pay", order=7, note="x"), calls("pay", order=8)
    others = unrecorded + calls("look") + calls("ask_user", question="Sure?")
    child = calls("clerk", task="Look"), calls("look") + calls("peek"), "I saw it."
    with ScriptedModel(pay, pay, pay, others, *child, "Done, 007.") as model:
        result = await assert_case(shop, case, llm=model)
    texts = [message.text for message in model.requests[-1].messages if message.text]
    assert texts[:6] == ["Hi", "Hello", "Pay ${HOME} 007", "Busy.", "Paid.", "Paid."]
    assert texts[7] == "Really looked." and texts[-1] == "I saw it."
    assert "was not run" in texts[6] and "no one here to ask" in texts[8]
    assert "was not run" in model.requests[-2].messages[-1].text  # It needs approval.
    assert not (shop / "paid").exists() and result.answer == "Done, 007."
    not_run = {call.name for call in result.calls if call.handling == "not run"}
    assert not_run == {"pay", "peek"}


async def test_a_failure_says_what_is_wrong_and_a_failed_turn_never_passes(shop):
    case = Case(ask="Hi", expect={"not_contains": "sorry"})
    with pytest.raises(AssertionError, match=r"Hi: it contains 'sorry'\nAnswer: Sorry\."):
        await assert_case(shop, case, llm=ScriptedModel("Sorry."))
    with pytest.raises(AssertionError, match="the turn failed: rejected"):
        await assert_case(shop, case, llm=ScriptedModel(fails(Fault.REJECTED)))
    aside = Case(ask="Hi all", addressed=False, expect={"silent": True})
    await assert_case(shop, aside, llm=(model := ScriptedModel("Not for me. [SILENT]")))
    assert "[SILENT]" in model.requests[0].context.system


@pytest.mark.parametrize(
    ("reply", "problem"),
    [
        ("It is polite.\n\n**Verdict: PASS**", None),
        ("It could PASS, but is rude.\nFAIL", "judged it a fail: It could PASS, but is rude"),
        ("It does NOT PASS.", "neither PASS nor FAIL"),
        ("It does not PASS.", "neither PASS nor FAIL"),
        ("It doesn\u2019t PASS", "neither PASS nor FAIL"),
    ],
)
async def test_a_judge_is_shown_the_rubric_and_its_last_word_counts(shop, reply, problem):
    case, judge = Case(ask="Hi", expect={"judge": "It is polite"}), ScriptedModel(reply)
    checking = assert_case(shop, case, llm=ScriptedModel("Good day."), judge=judge)
    if problem:
        with pytest.raises(AssertionError, match=problem):
            await checking
    else:
        await checking
    assert all(t in judge.requests[0].messages[0].text for t in ("Good day.", "It is polite"))


async def test_a_team_is_tested_by_the_answer_that_leaves_it(tmp_path):
    members = [
        {"name": "writer", "system_prompt": "Write.", "output_wiring": ["editor"]},
        {"name": "editor", "system_prompt": "Edit."},
    ]
    (tmp_path / "terrarium.yaml").write_text(json.dumps({"name": "desk", "creatures": members}))
    case = Case(ask="Write", expect={"contains": "final", "not_contains": "draft"})
    with ScriptedModel("A draft.", "The final text.") as model:
        await assert_case(tmp_path, case, llm=model)


@pytest.mark.parametrize(
    "file", sorted(BUILT_IN.glob("*/config.yaml")), ids=lambda f: f.parent.name
)
def test_each_built_in_has_cases_about_tools_that_it_lists(file):
    cases = load_cases(f"@builtin/{file.parent.name}/evals")
    named = {n for c in cases for n in (*(c.expect.calls or ()), *(t.name for t in c.tools))}
    assert len(cases) >= 3 and all(name in file.read_text() for name in named)


def test_a_given_argument_fits_as_it_was_written(tmp_path):
    given = "{name: f, arguments: {n: 1.10, o: {on: true}}, result: a}"
    (tmp_path / "case.yaml").write_text(f"ask: a\ntools: [{given}]\nexpect: {{calls: f}}")
    [recording] = load_cases(tmp_path)[0].trial().recordings
    fits = [recording.fits("f", {"n": n, "o": {"on": True}}) for n in ("1.10", 1.1, "1.1")]
    assert fits == [True, True, False]


async def test_a_result_for_a_misspelt_tool_fails_the_case(shop):
    case = Case(ask="Hi", tools={"name": "lok", "result": "Seen."}, expect={"contains": "Done"})
    with pytest.raises(AssertionError, match=r"`lok`, which is no tool\. Did you mean `look`"):
        await assert_case(shop, case, llm=ScriptedModel(calls("look"), "Done."))
    unused = Case(ask="Hi", tools={"name": "look", "result": "Seen."}, expect={"contains": "Done"})
    await assert_case(shop, unused, llm=ScriptedModel("Done."))
