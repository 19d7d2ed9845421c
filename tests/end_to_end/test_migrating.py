"""A creature that was written for KohakuTerrarium: checked, served in Slack, and embedded."""

import pytest

import kt_engine as kt
from tests.emulators.models import calls, says
from tests.emulators.slack import Slack
from tests.end_to_end.process import Process
from tests.engine.team_scripts import cast, turns_of
from tests.waiting import until
from tests.world import heard, relay

HELPDESK = """
name: helpdesk
controller: {model: my-local-model, base_url: "${LLM_URL:http://127.0.0.1:8080/v1}",
  api_key_env: MOCK_KEY}
system_prompt_file: prompts/system.md
prompt_context_files: {faq: faq.md}
input: {type: none}
tools: [{name: read}, {name: bash, timeout: 20}, {name: add_timer, type: trigger}]
subagents: [explore, {name: triage, type: custom, system_prompt: Rank the tickets., tools: [read]}]
triggers: [{name: sweep, type: timer, interval: 900, prompt: Look for stale tickets.}]
plugins: [{name: budget, options: {turn_budget: [20, 30]}}]
compact: {threshold: 0.7, keep_recent_turns: 6}
"""

in_slack = pytest.mark.parametrize("chat", [Slack], indirect=True)


@pytest.fixture
def helpdesk(tmp_path, model, monkeypatch):
    (folder := tmp_path / "helpdesk").joinpath("prompts").mkdir(parents=True)
    (folder / "config.yaml").write_text(HELPDESK)
    (folder / "prompts" / "system.md").write_text("You are {{ agent_name }}. {{ faq }}")
    (folder / "faq.md").write_text("Turn it off and on.")
    monkeypatch.setenv("LLM_URL", model.config()["base_url"])
    monkeypatch.setenv("MOCK_KEY", model.config()["api_key"])
    model.respond = relay
    return folder


async def test_it_runs_from_python(helpdesk, model):
    model.script(calls("bash", command="echo 7"), calls("triage", task="rank 7"))
    async with await kt.Agent.build(helpdesk, pwd=helpdesk) as agent:
        result = await agent.run("go")
    assert [use.output.strip() for use in result.tool_calls] == ["7", "re 7"]
    assert model.requests[0].system == "You are helpdesk. Turn it off and on."


@in_slack
async def test_it_is_served_in_slack_with_its_timers(helpdesk, world, chat, model):
    await world.start(creatures={"worker": str(helpdesk)})
    model.respond = relay
    model.script(calls("add_schedule", when="every 20 minutes", prompt="Check the printer."))
    assert "Scheduled" in await world.dm(world.ben, "keep an eye on it")
    world.clock.skip(1201)
    await world.shows(chat.dm(world.ben), "printer")
    await until(lambda: any("stale tickets" in heard(request) for request in model.requests))


@in_slack
@pytest.mark.slow
async def test_check_lists_what_is_skipped_and_serve_logs_it_once(helpdesk, world):
    (helpdesk / "config.yaml").write_text(f"{HELPDESK}session_key: desk")
    (world.folder / "terrarium.yaml").write_text("creatures: [{name: one, config: ./helpdesk}]")
    world.configure(creatures={"worker": "helpdesk", "twin": "helpdesk"})
    async with Process(world.folder) as gateway:
        assert await world.dm(world.ben, "hello") == "re hello"
        checks = [await gateway.run("check", *path) for path in ([], ["helpdesk"], ["."])]
    for output in (gateway.output, *(check.output for check in checks)):
        assert output.count("helpdesk/config.yaml:13: session_key: skipped") == 1
    assert [check.code for check in checks] == [0, 0, 0]
    assert "triggers: sweep" in checks[1].output and "  creature terrarium/one" in checks[2].output


@in_slack
async def test_termination_ends_one_conversation_and_says_how_to_start_anew(world, chat, model):
    await world.start(creatures=world.creature(termination={"keywords": "SOLVED"}))
    model.script(says("SOLVED"))
    assert await world.dm(world.ben, "thanks") == "SOLVED"
    await world.shows(chat.dm(world.ben), "!new")
    await world.settled()
    await world.start()
    assert "has ended" in await world.dm(world.ben, "one more thing")
    assert await world.dm(world.cleo, "hello") == "re hello"
    await world.dm(world.ben, "!new")
    assert await world.dm(world.ben, "again") == "re again"
    assert len(model.requests) == 3


DESK = """
terrarium:
  name: desk
  root: {base_config: ./helpdesk}
  creatures:
    - {name: drafter, base_config: ./helpdesk, channels: {listen: [inbox]},
       output_wiring: [checker]}
    - {name: checker, base_config: ./helpdesk, no_inherit: [triggers], channels: {can_send: [done]},
       output_wiring: [{to: root, with_content: false}]}
  channels: {inbox: {description: New tickets}, done: {}}
"""


@pytest.mark.parametrize("host", ["python", "gateway"])
async def test_a_team_of_them_runs(helpdesk, world, chat, model, host):
    (world.folder / "terrarium.yaml").write_text(DESK)
    root = [calls("send_channel", channel="inbox", message="Printer"), says("On it.")]
    cast(model, root=root, checker=[calls("send_channel", channel="done", message="Checked")])
    if host == "python":
        async with await kt.Terrarium.from_recipe(world.folder, pwd=helpdesk) as desk:
            said = (await desk.run("Printer", timeout=30)).text.split("\n\n")
    else:
        await world.start(creatures={"worker": "terrarium.yaml"})
        await world.dm(world.ben, "Printer")
        await world.settled()
        said = chat.texts(chat.dm(world.ben))
    assert said == ["On it.", "by root", "by root"]
    told = heard(turns_of(model, "root")[-1])
    assert "[Channel 'done' from checker]:\nChecked" in told and "checker has finished" in told
    assert "by drafter" in heard(turns_of(model, "checker")[0])
