import asyncio
import threading

import pytest

import kt_engine as kt
from kt_engine.runtime.runner import LocalRunner
from kt_engine.session.events import (
    ModelAnswered,
    Outcome,
    ToolFinished,
    ToolStarted,
    TurnSuspended,
)
from kt_engine.session.inputs import Answer, Rewind, Stop
from kt_engine.tools.tool import Wait
from kt_engine.util.text import keep_secret
from tests.emulators.models import calls, cut, dead, fails, raw_call, says, thinks, truncated
from tests.engine.harness import ANA, BEN
from tests.engine.sample_tools import Gate, add
from tests.waiting import tasks_running, until
from tests.world import results


async def test_calls_run_side_by_side_and_their_results_keep_the_calls_order(bench, model):
    second_ran = threading.Event()

    def first():
        return "one" if second_ran.wait(10) else "it ran alone"

    def second():
        second_ran.set()
        return "two"

    await bench.start(first, second)
    model.script(says("Looking.") + calls("first") + calls("second"), says("Done."))
    await bench.say("go")
    await bench.ended()
    assert results(model.requests[1]) == ["one", "two"]
    assert await bench.outputs() == ["Looking.", "Done."]


async def test_messages_sent_mid_turn_reach_the_model_once_and_in_order(bench, model):
    gate = Gate()
    await bench.start(gate.tool)
    model.script(calls("slow"), says("All three."))
    await bench.say("go")
    await gate.reached()
    for colour in ("red", "green", "blue"):
        await bench.say(colour)
    gate.release.set()
    await bench.ended()
    assert model.requests[1].messages[-2:] == [
        ("tool", "released"),
        ("user", "red\n\ngreen\n\nblue"),
    ]
    assert await bench.store.inbox.pending("s") == []


@pytest.mark.parametrize("other", [{"sender": BEN}, {"steers": False}])
async def test_other_messages_wait_for_a_turn_of_their_own(bench, model, other):
    gate = Gate()
    await bench.start(gate.tool)
    model.script(calls("slow"), says("first"), says("second"))
    await bench.say("go")
    await gate.reached()
    await bench.say("me too", **other)
    gate.release.set()
    await bench.ended(2)
    assert ("user", "me too") not in model.requests[1].messages
    assert model.requests[2].messages[-2:] == [("assistant", "first"), ("user", "me too")]


async def test_a_message_that_arrives_during_the_last_answer_is_not_stranded(bench, model):
    await bench.start()
    model.script(says("one", hold := asyncio.Event()), says("two"))
    await bench.say("first")
    await until(lambda: model.requests)
    await bench.say("second")
    hold.set()
    await bench.ended(2)
    assert await bench.outputs() == ["one", "two"]


async def test_a_stop_cancels_tools_and_leaves_one_result_for_each_call(bench, model):
    gate = Gate()
    await bench.start(add, gate.tool)
    model.script(calls("add", a=1, b=2) + calls("slow", n=1) + calls("slow", n=2))
    await bench.say("go")
    await gate.reached(2)
    await until(lambda: bench.events(ToolFinished))
    await bench.engine.send("s", Stop())
    assert (await bench.ended()).status == "stopped"
    assert gate.cancelled == 2
    await bench.say("next")
    await bench.ended(2)
    assert [text.split(":")[0] for text in results(model.requests[1])] == [
        "3",
        "Interrupted",
        "Interrupted",
    ]
    assert await bench.outputs() == ["Stopped.", "ok"]


async def test_a_stop_hangs_up_on_the_model_and_keeps_what_it_had_written(bench, model):
    await bench.start()
    model.script(says("Once upon") + dead())
    signals = []
    with bench.engine.subscribed(signals.append):
        await bench.say("a story")
        await until(lambda: any(isinstance(s.event, kt.TextChunk) for s in signals))
    await bench.engine.send("s", Stop())
    await bench.ended()
    await until(lambda: model.hangups)
    assert await bench.outputs() == ["Once upon\n\nStopped."]


async def test_a_stop_ends_its_senders_backlog_but_not_what_follows_or_is_anothers(bench, model):
    gate = Gate()
    await bench.start(gate.tool)
    model.script(calls("slow"))
    model.respond = lambda request: says(f"re {request.messages[-1][1].split()[-1]}")
    await bench.say("go")
    await gate.reached()
    await bench.say("before")
    await bench.say("ben", sender=BEN)
    await bench.engine.send("s", Stop(ANA.id))
    await bench.say("after")
    await bench.ended(3)
    assert await bench.outputs() == ["Stopped.", "re ben", "re after"]


async def test_a_stop_that_comes_too_late_does_not_hit_the_next_turn(bench):
    await bench.start()
    await bench.engine.send("s", Stop())
    await bench.say("hello")
    assert (await bench.ended()).status == "done"


@pytest.mark.slow
async def test_a_tool_that_ignores_a_stop_cannot_write_afterwards(bench, model):
    release, returned = asyncio.Event(), asyncio.Event()

    async def stubborn():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            await release.wait()
        returned.set()
        return "late"

    await bench.start(stubborn)
    model.script(calls("stubborn"))
    await bench.say("go")
    await until(lambda: bench.events(ToolStarted))
    await asyncio.sleep(0.05)
    await bench.engine.send("s", Stop())
    await bench.ended()
    release.set()
    await returned.wait()
    await bench.say("next")
    await bench.ended(2)
    assert [event.outcome for event in await bench.events(ToolFinished)] == [Outcome.INTERRUPTED]


async def test_after_a_crash_only_a_repeatable_call_runs_again(bench, model):
    once, again, finished = Gate("once"), Gate("again", repeatable=True), Gate("finished")
    finished.release.set()
    tools = once.tool, again.tool, finished.tool
    await bench.start(*tools)
    model.script(calls("once") + calls("again") + calls("finished"), says("Done."))
    await bench.say("go")
    await until(lambda: once.runs and again.runs and bench.events(ToolFinished))
    await bench.start(*tools)
    again.release.set()
    await bench.ended()
    assert (once.runs, again.runs, finished.runs, len(model.requests)) == (1, 2, 1, 2)
    assert results(model.requests[1])[0].startswith("Outcome unknown")
    notice, answer = await bench.outputs()
    assert "restarted while `once`" in notice and answer == "Done."


async def test_a_turn_that_hangs_at_every_resume_ends_in_a_notice(bench, model):
    model.respond = lambda request: dead()
    await bench.start()
    await bench.say("go")
    for tries in range(1, 5):
        await until(lambda: len(model.requests) == tries)  # noqa: B023
        await bench.start()
    assert "given up" in (await bench.ended()).notice
    assert len(model.requests) == 4


async def test_a_tool_that_crashes_the_process_each_time_is_not_called_for_ever(bench, model):
    gate = Gate()
    model.respond = lambda request: calls("slow", n=len(model.requests))
    await bench.start(gate.tool)
    await bench.say("go")
    for runs in range(1, 5):
        await gate.reached(runs)
        await bench.start(gate.tool)
    assert "given up" in (await bench.ended()).notice


async def test_crashes_with_progress_between_them_do_not_add_up(bench, model):
    await bench.start(add)
    model.script(*(step for n in range(5) for step in (dead(), calls("add", a=n, b=1))))
    await bench.say("go")
    for crash in range(5):
        await until(lambda: len(model.requests) == 2 * crash + 1)  # noqa: B023
        await bench.start(add)
    assert (await bench.ended()).status == "done"


async def test_a_stopped_turn_never_resumes(bench, model):
    await bench.start()
    model.script(dead())
    await bench.say("go")
    await until(lambda: model.requests)
    await bench.store.database.commit(bench.store.inbox.put("s", Stop()))  # stored, never seen
    await bench.start()
    assert (await bench.ended()).status == "stopped"
    assert len(model.requests) == 1


async def test_a_host_recovers_only_its_own_sessions(bench, model):
    await bench.start()
    model.script(dead())
    await bench.say("go")
    await until(lambda: model.requests)
    assert await bench.store.sessions.unfinished("test") == [("s", None)]
    assert await bench.store.sessions.unfinished("terminal") == []


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("add", '{"a": "Os', "not valid JSON"),
        ("add", "[4]", "JSON object"),
        ("add", "null", "JSON object"),
        ("add", '{"a": 1}', "b: Field required"),
        ("add", '{"a": 1, "b": 2, "c": 3}', "c: Extra"),
        ("", "{}", "There are: add"),
    ],
)
async def test_a_malformed_call_does_not_run_and_its_retries_are_capped(
    bench, model, name, arguments, complaint
):
    await bench.start(add)
    model.respond = lambda request: raw_call(name, arguments)
    await bench.say("go")
    assert "invalid tool calls" in (await bench.ended()).notice
    assert len(model.requests) == 3
    assert complaint in results(model.requests[1])[0]


async def test_a_turn_ends_at_its_step_cap(bench, model, tmp_path):
    (tmp_path / "config.yaml").write_text("max_iterations: 3")
    await bench.start(add, creature=tmp_path)
    model.respond = lambda request: calls("add", a=len(model.requests), b=0)
    await bench.say("go")
    assert "limit of 3 steps" in (await bench.ended()).notice
    assert len(model.requests) == 3


async def test_the_same_call_with_the_same_result_is_not_repeated_for_ever(bench, model):
    await bench.start(add)
    model.respond = lambda request: calls("add", a=1, b=1)
    await bench.say("go")
    assert "repeating" in (await bench.ended()).notice
    assert len(model.requests) == 5


async def test_an_empty_answer_is_retried_then_reported_and_never_replayed(bench, model):
    await bench.start()
    model.script(*[thinks("hm") + truncated()] * 2)
    await bench.say("go")
    assert "no answer" in (await bench.ended()).notice
    await bench.say("again")
    assert (await bench.ended(2)).status == "done"
    assert [role for role, _ in model.requests[2].messages] == ["user"]


async def test_an_answer_cut_short_says_so(bench, model):
    await bench.start()
    model.script(says("It all began") + truncated())
    await bench.say("go")
    await bench.ended()
    text, notice = await bench.outputs()
    assert text == "It all began" and "output limit" in notice


async def test_a_providers_failure_gives_one_true_notice_and_frees_the_session(bench, model):
    await bench.start()
    model.script(fails(402, "tokens limit"))
    await bench.say("go")
    assert "402" in (await bench.ended()).error
    await bench.say("again")
    await bench.ended(2)
    notice, answer = await bench.outputs()
    assert "out of credit" in notice and answer == "ok"


async def test_text_from_a_stream_that_broke_is_not_part_of_the_answer(bench, model):
    await bench.start()
    model.script(says("half an") + cut(), says("whole"))
    await bench.say("go")
    await bench.ended()
    assert await bench.outputs() == ["whole"]


async def test_half_a_surrogate_pair_is_replaced_wherever_it_enters(bench, model):
    def mirror(text: str):
        return f"{text.encode().decode()} \ud83c"

    await bench.start(mirror)
    model.script(calls("mirror", text="a\ud83c"), says("b\ud83c"))
    await bench.say("c\ud83c\0")
    await bench.ended()
    assert [text for _, text in model.requests[1].messages] == ["c\ufffd\0", "", "a\ufffd \ufffd"]
    assert await bench.outputs() == ["b\ufffd"]


@pytest.mark.parametrize("error", [OSError, SystemExit, StopIteration])
async def test_a_failing_tool_is_a_result_with_no_secret_in_it(bench, model, error):
    keep_secret("planted-in-a-url")

    def broken():
        raise error("GET /planted-in-a-url failed")

    await bench.start(broken)
    model.script(calls("broken"))
    await bench.say("go")
    assert (await bench.ended()).status == "done"
    assert "GET /[redacted] failed" in results(model.requests[1])[0]


async def test_requests_only_grow(bench, model):
    await bench.start(add)
    model.script(calls("add", a=1, b=2))
    await bench.say("one")
    await bench.ended()
    bench.clock.skip(60)
    await bench.start(add)
    await bench.say("two")
    await bench.ended(2)
    for before, after in zip(model.requests, model.requests[1:], strict=False):
        assert after.body["tools"] == before.body["tools"]
        assert after.body["messages"][: len(before.body["messages"])] == before.body["messages"]


async def test_a_changed_prompt_waits_for_the_next_turn(bench, model, tmp_path):
    (tmp_path / "config.yaml").write_text("system_prompt: Old.")
    await bench.start(creature=tmp_path)
    model.script(dead())
    await bench.say("one")
    await until(lambda: model.requests)
    (tmp_path / "config.yaml").write_text("system_prompt: New.")
    await bench.start(creature=tmp_path)
    await bench.ended()
    await bench.say("two")
    await bench.ended(2)
    assert [request.system for request in model.requests] == ["Old.", "Old.", "New."]


def asking(tickets):
    def ask(context):
        if context.waited is None:
            tickets.append(context.ticket)
            return Wait(3600)
        return context.waited.answer.text if context.waited.answer else "no one answered"

    return ask


async def test_a_suspended_turn_holds_no_task_and_outlasts_any_number_of_restarts(bench, model):
    ask = asking(tickets := [])
    await bench.start(ask)
    model.script(calls("ask"))
    await bench.say("go")
    assert tasks_running(LocalRunner._run)
    await until(lambda: bench.events(TurnSuspended))
    await until(lambda: not tasks_running(LocalRunner._run))
    for _ in range(5):
        await bench.start(ask)
    await bench.engine.send("s", Answer("another ticket", "no", BEN))
    await bench.engine.send("s", Answer(tickets[0], "yes", ANA))
    assert (await bench.ended()).status == "done"
    assert results(model.requests[1]) == ["yes"]


@pytest.mark.parametrize("cut", ["stop", "restart"])
async def test_an_answer_is_kept_if_its_turn_is_cut_off_while_its_commit_is_prepared(
    bench, model, cut
):
    began, go_on = asyncio.Event(), threading.Event()

    def slowly(journal, entry):
        if isinstance(entry.event, ModelAnswered) and not began.is_set():
            journal.write_slow(lambda: go_on.wait(20) and [])
            began.set()

    await bench.start(recorders=(slowly,))
    await bench.say("go")
    await began.wait()
    asyncio.get_running_loop().call_later(0.3, go_on.set)
    await (bench.engine.send("s", Stop()) if cut == "stop" else bench.start())
    assert (await bench.ended()).status == "done"
    assert len(await bench.events(ModelAnswered)) == len(model.requests) == 1


async def test_a_suspended_turn_goes_on_at_its_deadline(bench, model):
    await bench.start(ask := asking([]))
    model.script(calls("ask"))
    await bench.say("go")
    await until(lambda: bench.events(TurnSuspended))
    await bench.start(ask)
    await bench.clock.skip_until(lambda: len(model.requests) == 2, step=600)
    assert bench.clock.skipped >= 3000
    assert results(model.requests[1]) == ["no one answered"]


async def test_a_rewind_sets_a_turn_aside_and_deletes_nothing(bench, model):
    await bench.start()
    await bench.say("keep")
    await bench.ended()
    head = (await bench.store.sessions.get("s")).head
    await bench.say("regret")
    await bench.ended(2)
    await bench.engine.send("s", Rewind(head + 1))
    await bench.say("instead")
    await bench.ended(3)
    assert [text for _, text in model.requests[2].messages] == ["keep", "ok", "instead"]


async def test_a_fork_sees_its_parent_up_to_the_fork_and_the_parent_nothing_of_it(bench, model):
    gate = Gate()
    await bench.start(gate.tool)
    model.script(calls("slow"))
    await bench.say("main")
    await gate.reached()
    await bench.store.database.commit(*bench.store.sessions.fork("f", "s"))
    gate.release.set()
    await bench.ended()
    await bench.say("aside", session="f")
    await bench.ended(session="f")
    await bench.say("on")
    await bench.ended(2)
    fork, parent = ([text for _, text in request.messages] for request in model.requests[2:])
    assert fork[:3] == ["main", "", "Still running in the main conversation."]
    assert fork[-1].endswith("aside") and "released" not in fork
    assert parent == ["main", "", "released", "ok", "on"]
    assert gate.runs == 1
