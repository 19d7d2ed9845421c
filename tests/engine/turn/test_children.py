"""Sub-agents and background jobs."""

import asyncio
import re
from dataclasses import replace

import pytest

import kt_engine as kt
from kt_engine.session.events import ToolFinished, TurnFinished
from kt_engine.session.inputs import Stop
from tests.emulators.models import calls, dead, fails, says
from tests.engine.sample_tools import Gate, add
from tests.waiting import until
from tests.world import heard, relay, results

HELPER = {"name": "helper", "system_prompt": "You help.", "can_modify": True}


def route(model, parent, child):
    """Each is a list of steps, the last of which repeats."""

    def respond(request):
        steps = child if request.system.startswith("You help") else parent
        step = steps.pop(0) if len(steps) > 1 else steps[0]
        return step(request) if callable(step) else step

    model.respond = respond


def of_children(model):
    return [request for request in model.requests if request.system.startswith("You help")]


async def test_sub_agents_work_at_once_and_see_only_their_task(bench, model):
    all_asked = asyncio.Event()

    def child(request):
        if len(of_children(model)) == 5:
            all_asked.set()
        return says(all_asked, f"did {heard(request)}")

    five = sum((calls("helper", task=f"t{n}") for n in range(1, 5)), calls("helper", task="t0"))
    route(model, [five, says("Done.")], [child])
    await bench.start(creature=bench.creature(subagents=[HELPER]))
    await bench.say("private context")
    await bench.ended()
    assert results(model.requests[-1]) == [f"did t{n}" for n in range(5)]
    assert await bench.outputs() == ["Done."]


async def test_a_sub_agent_resumes_after_a_crash_and_reports_once(bench, model):
    creature, gate = bench.creature(subagents=[HELPER]), Gate()
    gate.release.set()
    route(model, [calls("helper", task="go"), relay], [calls("slow"), dead(), says("ready")])
    await bench.start(gate.tool, creature=creature)
    await bench.say("go")
    await until(lambda: len(of_children(model)) == 2)
    await bench.start(gate.tool, creature=creature)
    await bench.ended()
    assert await bench.outputs() == ["got ready"]
    assert (gate.runs, len(model.requests)) == (1, 5)


async def test_a_sub_agent_that_finishes_while_its_parent_is_busy_is_heard(bench, model):
    gate = Gate()
    route(model, [calls("helper", task="go") + calls("slow"), says("Done.")], [says("ready")])
    await bench.start(gate.tool, creature=bench.creature(subagents=[HELPER]))
    await bench.say("go")
    await until(lambda: of_children(model) and bench.store.inbox.pending("s"))
    await bench.start(gate.tool, creature=bench.folder)
    await bench.ended()
    assert results(model.requests[-1])[0] == "ready" and len(of_children(model)) == 1


async def test_a_sub_agent_that_times_out_or_fails_is_reported_as_such(bench, model):
    task = calls("helper", task="go")
    route(model, [task, task, says("Done.")], [dead(), fails(402)])
    await bench.start(creature=bench.creature(subagents=[HELPER | {"timeout": 60}]))
    await bench.say("go")
    await until(lambda: of_children(model))
    bench.clock.skip(61)
    await bench.ended()
    timed_out, failed = results(model.requests[-1])
    assert "timed out" in timed_out and re.search("failed.*out of credit", failed)
    await until(lambda: model.hangups)


async def test_stopping_a_parent_stops_its_sub_agents(bench, model):
    gate = Gate()
    route(model, [calls("helper", task="go")], [calls("slow")])
    await bench.start(gate.tool, creature=bench.creature(subagents=[HELPER]))
    await bench.say("go")
    await gate.reached()
    await bench.engine.send("s", Stop())
    await until(lambda: gate.cancelled)
    assert await bench.outputs() == ["Stopped."]


async def test_sub_agents_draw_on_their_parents_steps(bench, model):
    both = calls("helper", task="a") + calls("helper", task="b")
    route(model, [both], [lambda request: calls("add", a=len(model.requests), b=0)])
    await bench.start(add, creature=bench.creature(subagents=[HELPER], max_iterations=10))
    await bench.say("go")
    assert "limit of 10 steps" in (await bench.ended()).notice
    assert (len(model.requests), len(of_children(model))) == (10, 8)


async def test_a_sub_agent_has_no_more_than_its_parent_and_by_default_changes_nothing(bench, model):
    subagents = ["explore", "plan", "worker", "research", "critic", "summarize"]
    subagents += [{"name": "scribe", "system_prompt": "x", "tools": ["write"]}]
    await bench.start(
        creature=bench.creature(tools=["read", "write", "react"], subagents=subagents)
    )
    children = {c.name: list(c.tools) for c in bench.engine.creatures["c"].subagents}
    assert children.pop("c/worker") == ["read", "write"] and children.pop("c/scribe") == ["write"]
    assert list(children.values()) == [["read"]] * 5
    model.script(calls("explore", task="go"), calls("write", path="a", content="b"))
    await bench.say("go")
    await bench.ended()
    assert not (bench.folder / "a").exists()


async def test_any_creature_can_be_anothers_skill(bench, model):
    (folder := bench.folder / "poet").mkdir()
    (folder / "config.yaml").write_text(
        "description: Writes verse.\nsystem_prompt: You help with verse.\ntools: [scratchpad]"
    )
    route(model, [calls("poet", task="rain"), relay], [says("drip")])
    await bench.start(creature=bench.creature(subagents=["./poet"]))
    await bench.say("go")
    await bench.ended()
    assert "Writes verse." in model.requests[0].body["tools"][0]["function"]["description"]
    assert of_children(model)[0].tools == ["scratchpad"]
    assert await bench.outputs() == ["got drip"]


@pytest.mark.parametrize(
    ("subagent", "message"),
    [
        ("explor", "Did you mean `explore`"),
        (HELPER | {"tools": ["bash"]}, "its parent has no tool `bash`"),
        (HELPER | {"model": "big"}, "no model `big`"),
        ({"name": "me", "creature": "."}, "in a circle"),
    ],
)
async def test_a_faulty_sub_agent_is_named(bench, subagent, message):
    with pytest.raises(kt.errors.ConfigError, match=message):
        await kt.Agent.build(bench.creature(subagents=[subagent]), llm="echo")


def in_background(gate):
    return replace(gate.tool, may_background=True)


async def test_a_background_job_lets_the_turn_end_and_its_result_wakes_the_session(bench, model):
    gate = Gate()
    await bench.start(in_background(gate))
    model.script(
        calls("slow", background=True), says("Started."), says("Meanwhile."), says("Over.")
    )
    await bench.say("go")
    await bench.ended()
    await bench.say("and?")
    await bench.ended(2)
    gate.release.set()
    await bench.ended(3)
    assert re.fullmatch(r"\[Background job \w+ .*\]\nreleased", model.requests[3].messages[-1][1])
    assert await bench.outputs() == ["Started.", "Meanwhile.", "Over."]


async def test_a_job_cut_off_by_a_crash_is_not_run_again(bench, model):
    gate = Gate()
    await bench.start(in_background(gate))
    model.script(calls("slow", background=True))
    await bench.say("go")
    await bench.ended()
    await gate.reached()
    await bench.start(in_background(gate))
    await bench.ended(2)
    assert gate.runs == 1 and "Outcome unknown" in model.requests[-1].messages[-1][1]


async def test_a_job_can_be_stopped_by_its_own_session(bench, model):
    gate = Gate()
    await bench.start(in_background(gate), creature=bench.creature(tools=["stop_task"]))
    model.script(calls("slow", background=True))
    await bench.say("go")
    await bench.ended()
    await gate.reached()
    job = re.search(r"job (\w+)", results(model.requests[1])[0])[1]
    model.script(calls("stop_task", job_id="s"), calls("stop_task", job_id=job))
    await bench.say("enough")
    await bench.ended(2)
    assert (await bench.ended(session=job)).status == "stopped" and gate.cancelled
    assert "No job 's'" in results(model.requests[-1])[1]
    assert await bench.store.inbox.pending("s") == []


async def test_a_sub_agent_can_go_to_the_background(bench, model):
    hold = asyncio.Event()
    route(model, [calls("helper", task="go", background=True), says("ok")], [says(hold, "found")])
    await bench.start(creature=bench.creature(subagents=[HELPER]))
    await bench.say("go")
    await bench.ended()
    hold.set()
    await bench.ended(2)
    assert model.requests[-1].messages[-1][1].endswith("\nfound")


async def test_jobs_cannot_keep_a_session_awake_for_ever(bench, model):
    gate = Gate()
    await bench.start(in_background(gate))
    job = calls("slow", background=True)
    model.respond = lambda request: says("ok") if request.messages[-1][0] == "tool" else job
    await bench.say("go")
    for turn in range(1, 9):
        await bench.ended(turn)
        await gate.reached(turn)
        gate.release.set()
        gate.release.clear()
    await bench.ended(9)
    assert "Too many background jobs" in results(model.requests[-1])[-1]
    assert gate.runs == 8 and len(await bench.events(TurnFinished)) == 9


async def test_a_creature_as_a_sub_agent_can_be_given_less_than_it_has(bench):
    scribe = {"creature": "@builtin/coder", "tools": ["read", "write"], "can_modify": False}
    await bench.start(creature=bench.creature(subagents=[scribe]))
    [child] = bench.engine.creatures["c"].subagents
    assert list(child.tools) == ["read"] and child.read_only


async def test_one_step_cannot_start_any_number_of_jobs(bench, model):
    gate = Gate()
    await bench.start(in_background(gate))
    model.script(sum((calls("slow", n=n, background=True) for n in range(20)), says()))
    await bench.say("go")
    await bench.ended()
    assert sum("Started" in text for text in results(model.requests[1])) == 8


def in_a_fork(model, call):
    """The model forks, the fork makes the call, and each passes on what it is told."""

    def parent(request):
        if request.messages[-1][0] == "tool":
            return relay(request)
        return call if "side conversation" in heard(request) else calls("fork", task="look")

    route(model, [parent], [says("found")])


async def test_a_fork_that_the_model_made_asks_no_one(bench, model):
    in_a_fork(model, calls("ask_user", question="Which city?"))
    await bench.start(creature=bench.creature(tools=["ask_user"], subagents=[{"name": "fork"}]))
    await bench.turn("go")
    [answer] = await bench.outputs()
    assert "no one here to ask" in answer


async def test_a_fork_that_the_model_made_leaves_no_job_behind(bench, model):
    in_a_fork(model, calls("helper", task="go", background=True))
    await bench.start(
        creature=bench.creature(subagents=[{"name": "fork"}, HELPER | {"can_modify": False}])
    )
    await bench.turn("go")
    assert await bench.outputs() == ["got got found"]


async def test_a_stop_just_before_a_job_begins_ends_it(bench, model):
    stops = []

    def stop_ahead_of_the_job(journal, entry):
        if isinstance(entry.event, ToolFinished) and entry.event.job:
            stops.append(asyncio.create_task(bench.engine.stop("s", Stop())))

    await bench.start(in_background(Gate()), recorders=[stop_ahead_of_the_job])
    model.script(calls("slow", background=True), dead())
    assert (await bench.turn("go")).status == "stopped"
    assert not await bench.store.sessions.busy_children("s")
