"""What a whole turn makes of a provider's faults, a change of model, and a damaged log."""

import pytest

import kt_engine as kt
from kt_engine.session import events
from kt_engine.store.database import Statement
from tests.emulators.models import (
    AnthropicApi,
    ChatApi,
    calls,
    dead,
    fails,
    overflows,
    raw_call,
    says,
    thinks,
)
from tests.engine.harness import settings_of
from tests.engine.sample_tools import Gate, add
from tests.engine.small_model import SmallModel, size, summarising, talk
from tests.samples import picture
from tests.world import heard, results


@pytest.mark.parametrize(("status", "tries", "why"), [(429, 4, "rate limited"), (402, 1, "credit")])
async def test_a_limit_on_tokens_is_not_taken_for_an_overflow(model, tmp_path, status, tries, why):
    (tmp_path / "config.yaml").write_text("name: plain")
    async with ChatApi("spare") as spare:
        models = settings_of(model, fallback="spare") | {"spare": settings_of(spare)["default"]}
        async with await kt.Agent.build(tmp_path, models=models, session=tmp_path / "db") as agent:
            await agent.run("one")
            model.respond = spare.respond = lambda _: fails(status, "Too many tokens: limit hit")
            await agent.run("two", raise_on_error=False)
    assert (len(model.requests), len(spare.requests)) == (1 + tries, tries)
    assert not any(map(summarising, model.requests + spare.requests))
    log = [logged.event for logged in kt.SessionReader(tmp_path / "db").events()]
    [notice] = [end.notice for end in log if isinstance(end, events.TurnFinished) and end.notice]
    assert why in notice and not any(isinstance(event, events.Overflowed) for event in log)


async def test_a_dead_stream_ends_in_a_notice_and_frees_the_session(bench, model):
    bench.model_keys = {"timeouts": {"idle": 0.05}}
    await bench.start()
    model.script(*[says("a") + dead()] * 2)
    await bench.turn("go")
    model.script(says("back"))
    await bench.turn("again")
    notice, answer = await bench.outputs()
    assert "stopped responding" in notice and answer == "back"


async def test_room_is_kept_for_the_answer(bench, model):
    bench.model_keys = {"context_window": 4000, "max_tokens": 2000}
    await bench.start()
    small = SmallModel(model, window=2000)
    await talk(bench, 0, 40)
    assert small.refusals == 0 and max(map(size, model.requests)) > 1000


async def test_shortening_that_does_not_help_stops_and_names_the_cause(bench, model):
    await bench.start()
    await talk(bench, 0, 20)
    model.respond = lambda request: says("The gist.") if summarising(request) else overflows()
    end = await bench.turn("And now?")
    assert end.status == "failed" and "too long" in end.notice and "overflow" in end.error
    assert sum(not summarising(request) for request in model.requests) <= 20 + 9


@pytest.mark.slow
async def test_a_timeout_leaves_one_result_for_each_call(model, tmp_path):
    (tmp_path / "config.yaml").write_text("name: plain")
    tools = [add, Gate().tool]
    model.script(calls("add", a=1, b=2) + calls("slow", n=1) + calls("slow", n=2))
    async with await kt.Agent.build(tmp_path, models=settings_of(model), tools=tools) as agent:
        assert (await agent.run("go", timeout=1, raise_on_error=False)).status == "timeout"
        await agent.run("next")
    assert [text.split(":")[0] for text in results(model.requests[1])] == [
        "3",
        *["Interrupted"] * 2,
    ]


@pytest.mark.parametrize("lost", [events.ToolFinished, events.ModelAnswered])
async def test_a_log_that_has_lost_a_call_or_a_result_still_gives_a_valid_request(
    bench, model, lost
):
    await bench.start(add)
    model.script(calls("add", a=1, b=2) + calls("add", a=3, b=4), says("Done."))
    await bench.turn("go")
    log = await bench.store.log.read("s")
    position = next(entry.position for entry in log if isinstance(entry.event, lost))
    await bench.store.database.commit(
        Statement("DELETE FROM events WHERE position = ?", [position])
    )
    await bench.start(add)
    await bench.say("again")
    assert (await bench.ended(2)).status == "done"
    assert "Done." in heard(request := model.requests[-1])
    assert len(request.calls) == len(results(request))


async def test_history_is_adapted_to_each_model_and_stays_as_it_was_stored(tmp_path):
    (tmp_path / "config.yaml").write_text("name: plain")
    (tmp_path / "photo.png").write_bytes(picture().data)
    photo = kt.Image(str(tmp_path / "photo.png"), "image/png")

    async def ask(api, text, images=(), **keys):
        options = {"models": settings_of(api, **keys), "session": tmp_path / "db", "tools": [add]}
        async with await kt.Agent.build(tmp_path, **options) as agent:
            await agent.run(text, images=images)
        return kt.SessionReader(tmp_path / "db").events()

    async with ChatApi() as chat, AnthropicApi() as anthropic:
        chat.script(raw_call("add", '{"a": 1, "b": 2}', id="fn.lookup:3"))
        await ask(chat, "see", [photo])
        anthropic.script(thinks("Hm.") + calls("add", a=2, b=2))
        stored = await ask(anthropic, "more")
        assert (await ask(chat, "and now", vision=False))[: len(stored)] == stored
    assert chat.violations == anthropic.violations == []
    assert (anthropic.requests[-1].reasoning, anthropic.requests[-1].images) == (["Hm."], 1)
    assert (chat.requests[-1].reasoning, chat.requests[-1].images) == ([], 0)
    assert results(chat.requests[-1]) == ["3", "4"] and "fn.lookup:3" in repr(stored)
