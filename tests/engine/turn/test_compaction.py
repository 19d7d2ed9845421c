import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

import kt_engine as kt
from kt_engine.models.messages import AssistantMessage, ToolCall, ToolMessage, Usage
from kt_engine.session import events
from kt_engine.session.history import History
from kt_engine.session.inputs import Compact, Message, Note, Rewind, Stop, Summary
from kt_engine.session.transcript import cuts_in
from tests.emulators.models import (
    AnthropicApi,
    calls,
    cut,
    ends_early,
    fails,
    frames,
    overflows,
    says,
    thinks,
    truncated,
)
from tests.engine.harness import ANA, HERE
from tests.engine.small_model import PADDING, WINDOW, SmallModel, size, summarising, talk
from tests.waiting import until
from tests.world import heard, results


@pytest.fixture
async def small(bench, model):
    bench.model_keys = {"context_window": WINDOW}
    await bench.start()
    return SmallModel(model)


async def talk_until(bench, condition):
    number = 0
    while not await condition():
        await talk(bench, number, number := number + 1)
    return number


@pytest.mark.slow
async def test_a_thousand_turns_on_a_small_model_with_a_summariser_that_hangs_and_dies(
    bench, model, small
):
    await bench.start(creature=(creature := bench.creature(tools=["search_memory"])))
    gate, held, answered_meanwhile = asyncio.Event(), [], 0

    def summarise(request):
        if len(held) % 5 == 3:
            held.append(None)
            return says("Half a") + cut()
        held.append(request)
        return says(gate, small.gist(request))

    small.summarise = summarise
    await talk(bench, 0, 3)
    await bench.turn("My locker is number 318.")
    for number in range(4, 1000):
        if model.active and not gate.is_set():
            answered_meanwhile += 1
            if answered_meanwhile % 20 == 0:
                await bench.start(creature=creature)  # the summariser is cut off in mid-call
            if answered_meanwhile % 2 == 0:
                gate.set()
        elif not model.active:
            gate.clear()
        await talk(bench, number, number + 1)
    assert answered_meanwhile > 50 and small.refusals == 0
    assert "318" not in heard(small.last) and re.search(r"Up to turn 9\d\d", heard(small.last))
    assert len(await bench.store.log.recent("s")) < 200
    assert len(await bench.events(events.MessageHeard)) == 1000
    assert not await bench.events(events.Trimmed)
    gate.set()
    small.answer = lambda r: (
        says("Found.") if results(r) else calls("search_memory", query="locker")
    )
    await bench.turn("Which locker was mine?")
    assert "number 318" in results(small.last)[0]


async def test_a_turn_waits_only_when_it_would_not_fit(bench, model, small):
    gate = asyncio.Event()
    small.summarise = lambda request: says(gate, "The gist.")
    await talk_until(bench, lambda: bench.events(events.CompactionBegan))
    await talk(bench, 100, 102)
    assert not await bench.events(events.TurnSuspended)
    turn = asyncio.create_task(bench.turn("A long one." + PADDING * 12))
    await until(lambda: bench.events(events.TurnSuspended))
    await bench.engine.recover()
    assert not turn.done()
    gate.set()
    assert (await turn).status == "done"
    assert small.last.messages[0][1].startswith("[Background") and "The gist." in heard(small.last)
    assert small.last.messages[-1][1].startswith("A long one.") and small.refusals == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault", [fails(529), cut(), says(" "), says("The") + truncated(), "hangs"]
)
async def test_without_a_summary_it_goes_on_says_so_once_and_loses_nothing(bench, small, fault):
    await bench.start(creature=bench.creature(compact={"wait_seconds": 0.05}))
    gate = asyncio.Event()
    small.summarise = lambda r: says(gate, small.gist(r)) if fault == "hangs" else fault
    await talk(bench, 0, 50)
    assert sum("no summary" in text for text in await bench.outputs()) == 1
    assert "turn 0:" not in heard(small.last) and "left out" in heard(small.last)
    assert not await bench.events(events.Compacted)
    small.summarise = lambda request: says(small.gist(request))
    gate.set()
    bench.clock.skip(3000)
    await talk(bench, 50, 56)
    swaps = await bench.events(events.Compacted)
    first = next(r for r in small.api.requests[::-1] if summarising(r) and "turn 0:" in heard(r))
    assert swaps[0].summary == small.gist(first)
    assert "left out" not in heard(small.last) and "Up to turn" in heard(small.last)


async def test_a_long_turn_keeps_its_request_word_for_word(bench, model, small):
    steps = iter(range(38))

    def look(number: int):
        return f"Finding {number}:{PADDING * 2}"

    await bench.start(look)
    small.answer = lambda r: (
        says("Done.") if (n := next(steps, None)) is None else calls("look", number=n)
    )
    assert (await bench.turn("Audit every one of them.")).status == "done"
    assert len(await bench.events(events.Compacted)) > 1 and small.refusals == 0
    for request in (r for r in model.requests if not summarising(r)):
        assert request.messages[0][1].endswith("Audit every one of them.")
    assert "Finding 37" in results(small.last)[-1] and "Finding 0:" not in heard(small.last)


@pytest.mark.parametrize("is_configured", [True, False])
async def test_a_long_session_moves_to_a_small_model(bench, model, is_configured):
    await bench.start()
    small = SmallModel(model, window=10**6)
    for number in range(30):
        await bench.turn(f"This is turn {number}:{PADDING * 8}")
    small.window, bench.model_keys = WINDOW, {"context_window": WINDOW} if is_configured else {}
    await bench.start()
    await talk(bench, 30, 32)
    covered = "".join(heard(r) for r in model.requests if summarising(r) and size(r) <= WINDOW)
    assert all(f"turn {n}:" in covered + heard(small.last) for n in range(32))
    assert (small.refusals == 0) is is_configured
    assert not await bench.events(events.Trimmed)


@pytest.mark.parametrize("keys", [{"context_window": WINDOW}, {}])
async def test_a_prompt_that_alone_is_too_long_is_named_as_the_cause(bench, model, keys):
    bench.model_keys = keys
    SmallModel(model)
    await bench.start(creature=bench.creature(system_prompt="Be brief. " * 2000))
    end = await bench.turn("Hello")
    assert end.status == "failed" and "instructions and tools alone" in end.notice
    assert len(model.requests) <= 1


async def test_a_message_that_is_too_long_fails_alone(bench, small):
    await talk(bench, 0, 2)
    assert "send less" in (await bench.turn("word " * 20_000)).notice
    await talk(bench, 2, 4)
    assert small.refusals == 0


async def test_a_tool_result_is_clipped_to_the_window_and_stored_whole(bench, model, small):
    def log():
        return "first " + "line " * 5000 + "last"

    await bench.start(log)
    model.script(calls("log") + calls("log"))
    assert (await bench.turn("Show me")).status == "done"
    assert all(re.match(r"(?s)first .*left out.*last$", text) for text in results(small.last))
    assert len((await bench.events(events.ToolFinished))[0].text) > 25_000 and not small.refusals


async def test_on_demand_and_then_undone(bench, small):
    await talk(bench, 0, 4)
    await bench.engine.send("s", Compact(ANA, HERE))

    async def told():
        return any(text.startswith("Compacted") for text in await bench.outputs())

    await until(told)
    starts = [
        e.position for e in await bench.store.log.read("s") if type(e.event) is events.TurnStarted
    ]
    await bench.engine.send("s", Rewind(starts[3]))
    await talk(bench, 4, 5)
    assert "Up to turn 2" in heard(small.last) and "turn 3:" not in heard(small.last)
    await bench.engine.send(
        "s", Rewind(starts[2])
    )  # the summary tells of this turn, so it goes too
    await talk(bench, 5, 6)
    assert re.findall(r"turn (\d)", heard(small.last)) == ["0", "1", "5"]


async def test_a_fork_during_a_compaction_neither_waits_for_it_nor_gets_it(bench, small):
    gate = asyncio.Event()
    small.summarise = lambda request: says(gate, "The gist.")
    await talk_until(bench, lambda: bench.events(events.CompactionBegan))
    await bench.store.database.commit(*bench.store.sessions.fork("early", "s"))
    assert (await bench.turn("Aside", session="early")).status == "done"
    assert "turn 0:" in heard(small.last)
    gate.set()
    await until(lambda: bench.events(events.Compacted))
    await bench.store.database.commit(*bench.store.sessions.fork("late", "s"))
    await bench.turn("Aside", session="late")
    assert "The gist." in heard(small.last) and "turn 0:" not in heard(small.last)


async def test_thinking_that_is_bound_to_the_old_prefix_is_dropped_and_the_new_is_kept(bench):
    def look():
        return "seen"

    async with AnthropicApi() as api:
        bench.api, bench.model_keys = api, {"context_window": WINDOW}
        small = SmallModel(api)
        small.answer = lambda r: (
            thinks("Hm.") + (says("Ok.") if r.messages[-1][0] == "tool" else calls("look"))
        )
        await bench.start(look)
        last = await talk_until(bench, lambda: bench.events(events.Compacted))
        await talk(bench, last, last + 1)
    assert api.violations == [] and 1 <= len(small.last.reasoning) <= 3


async def test_a_server_that_truncates_in_silence_is_warned_of_once(bench, model, caplog):
    await bench.start()
    done = {"choices": [{"index": 0, "delta": {"content": "Ok."}, "finish_reason": "stop"}]}

    def respond(request):
        usage = {"prompt_tokens": min(size(request), 2048), "completion_tokens": 1}
        return frames(done | {"usage": usage}) + ends_early()

    model.respond = respond
    await bench.turn("word " * 1000)
    assert "Ollama" not in caplog.text
    await bench.turn("word " * 8000)
    await bench.turn("word")
    assert caplog.text.count("Ollama") == 1


def log_of(turns):
    """Each turn is a list of its steps' numbers of calls."""
    for steps in turns:
        yield from (events.TurnStarted(ANA, None, ""), events.MessageHeard(Message("Go", ANA)))
        for count in steps:
            made = tuple(ToolCall(f"c{n}", "look", "{}") for n in range(count))
            yield events.ModelAnswered(AssistantMessage("So", made), "m", Usage())
            yield from (events.ToolFinished(c.id, "look", events.Outcome.OK, "seen") for c in made)
            if count == 2:
                yield events.MessageHeard(Message("And this", ANA))
        yield events.TurnFinished("stopped" if len(steps) == 1 else "done")
        if len(steps) == 2:
            yield events.Noted(Note("By the way"))


@given(st.lists(st.lists(st.integers(0, 3), max_size=4), min_size=1, max_size=4))
def test_no_cut_parts_a_call_from_its_result_and_reading_from_its_floor_gives_the_same(turns):
    entries = [events.LogEntry(n, 0, event) for n, event in enumerate(log_of(turns), 1)]
    for each in cuts_in(History(entries).transcript):
        swap = events.Compacted("Gist", each.upto, each.floor, Usage(), None, "", {})
        whole = [*entries, events.LogEntry(len(entries) + 1, 0, swap)]
        messages = History(whole).messages
        assert messages == History(e for e in whole if e.position >= each.floor).messages
        asked = [c.id for m in messages if isinstance(m, AssistantMessage) for c in m.calls]
        assert asked == [m.call for m in messages if isinstance(m, ToolMessage)]
        assert messages[0].text == "Gist" and len(messages) > 1


async def test_one_refusal_is_not_held_against_a_session_for_good(bench, model):
    await bench.start(creature=bench.creature(system_prompt="Be brief. " * 400))
    model.script(overflows())
    assert (await bench.turn("Hi")).status == "failed"
    await bench.turn("My code is 318")
    assert (await bench.turn("word " * 2000)).status == "done"
    assert "318" in heard(model.requests[-1])


@pytest.mark.parametrize(
    "text", ["汉字文章" * 3000 + "plain text " * 2500, "汉字" * 2100], ids=["mixed", "cjk"]
)
async def test_a_long_call_or_result_in_any_script_is_made_to_fit(bench, model, text):
    def save(text: str):
        return text

    bench.model_keys = {"context_window": WINDOW}
    await bench.start(save)
    model.script(calls("save", text=text))
    assert (await bench.turn("Write it down")).status == "done"
    sent = heard(model.requests[-1]) + model.requests[-1].calls[0][1]["abridged"]
    assert sum(1 / 4 if character.isascii() else 1 for character in sent) < WINDOW


async def test_on_demand_ends_although_the_talk_goes_on_or_is_undone(bench, model, small):
    gate = asyncio.Event()
    small.summarise = lambda request: says(gate, "The gist.")
    await talk(bench, 0, 3)
    await bench.engine.send("s", Compact(ANA, HERE))
    await talk(bench, 3, 6)
    await bench.engine.send(
        "s", Rewind(History(await bench.store.log.read("s")).last_turn.position)
    )
    await until(lambda: bench.events(events.Rewound))
    gate.set()

    async def told():
        return any(text.startswith("Compacted") for text in await bench.outputs())

    await until(told)
    assert sum(map(summarising, model.requests)) == 1


async def test_a_stop_ends_a_summary_which_is_not_held_to_have_failed(bench, model, small):
    small.summarise = lambda request: says(asyncio.Event())
    last = await talk_until(bench, lambda: bench.events(events.CompactionBegan))
    await until(lambda: model.active)
    await bench.engine.stop("s", Stop())
    await until(lambda: bench.events(events.CompactionFailed))
    await until(lambda: model.hangups)
    small.summarise = lambda request: says("The gist.")
    await talk(bench, last, last + 1)  # which begins another, with no pause
    await until(lambda: bench.events(events.Compacted))


async def test_a_short_turn_keeps_what_it_began_with_though_its_summary_has_come(bench, small):
    @kt.tool(read_only=True)
    async def look() -> str:
        """Looks."""
        if await bench.events(events.CompactionBegan):
            await until(summary_has_come)
        return "Seen."

    async def summary_has_come():
        return any(isinstance(p.input, Summary) for p in await bench.store.inbox.pending("s"))

    await bench.start(look)
    small.answer = lambda r: says("Noted.") if r.messages[-1][0] == "tool" else calls("look")
    await talk_until(bench, lambda: bench.events(events.CompactionBegan))
    assert "This is turn 0:" in small.last.messages[0][1]
    await until(lambda: bench.events(events.Compacted))
