"""What comes back from each API."""

import asyncio

import pytest

from kt_engine.models.messages import AssistantMessage, Context, ToolMessage, UserMessage
from kt_engine.models.model import ModelError, TextChunk
from tests.emulators.models import calls, dead, fails, raw_call, says, thinks, truncated
from tests.engine.models.asking import HI, NO_RETRIES, Lockstep, ask, reply, shown, start, stream
from tests.waiting import until


async def test_text_streams_and_ends_in_a_completion(api, connect):
    api.script((answer := Lockstep("Hel", "lo")).step)
    *deltas, completion = await answer.read(start(connect(api), UserMessage("hi", heading="[Ana]")))
    assert shown(deltas) == ["Hel", "lo"]
    assert completion.message == AssistantMessage("Hello")
    assert (completion.model, completion.truncated) == ("test-model", False)
    [request] = api.requests
    assert (request.system, request.tools) == ("Be brief.", ["weather"])
    assert request.messages == [("user", "[Ana]\nhi")]


async def test_text_that_arrives_together_is_one_chunk_and_precedes_an_error(api, connect):
    api.apart, deltas = False, []
    api.script(says("Hel", "lo") + fails(500, "Overheated."))
    with pytest.raises(ModelError, match="Overheated"):
        async for delta in start(connect(api, retry_policy=NO_RETRIES)):
            deltas.append(delta)
    assert shown(deltas) == ["Hello"]


async def test_no_prompt_and_no_tools_is_a_valid_request(api, connect):
    assert (await reply(connect(api), context=Context(""))).text == "ok"


async def test_text_is_shown_before_the_answer_ends(api, connect):
    go_on = asyncio.Event()
    api.script(says("first", go_on, " rest"))
    deltas = start(connect(api))
    assert await anext(deltas) == TextChunk("first")
    go_on.set()
    assert shown([delta async for delta in deltas]) == [" rest"]
    assert api.hangups == 0


async def test_parallel_calls_go_round(api, connect):
    model = connect(api)
    api.script(says("Looking.") + calls("weather", city="Oslo") + calls("weather", city="Rome"))
    answer = await reply(model)
    oslo, rome = answer.calls
    await ask(model, HI, answer, ToolMessage(oslo.id, "snow"), ToolMessage(rome.id, "no", True))
    request = api.requests[-1]
    assert request.calls == [("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})]
    assert request.messages[1:] == [("assistant", "Looking."), ("tool", "snow"), ("tool", "no")]


@pytest.mark.parametrize("arguments", ['{"city": "Os', "[4]", "null"])
async def test_bad_arguments_arrive_as_written(api, connect, arguments):
    api.script(raw_call("weather", arguments))
    assert (await reply(connect(api))).calls[0].arguments == arguments


async def test_no_arguments_are_an_empty_object_unless_the_answer_was_cut_short(api, connect):
    api.script(raw_call("time", ""), raw_call("time", "") + truncated())
    assert (await reply(connect(api))).calls[0].arguments == "{}"
    assert (await reply(connect(api))).calls[0].arguments == ""


async def test_missing_and_repeated_ids_are_replaced(api, connect):
    api.script(raw_call("a", "{}", "x") + raw_call("b", "{}", "x") + raw_call("c", "{}", ""))
    answer = await reply(connect(api))
    assert [call.name for call in answer.calls] == ["a", "b", "c"]
    assert len({call.id for call in answer.calls} - {""}) == 3


async def test_the_limit_reached_while_reasoning_gives_an_empty_completion(api, connect):
    api.script(thinks("Let me see") + says("\n") + truncated())
    *deltas, completion = await stream(connect(api))
    assert (shown(deltas), completion.message) == ([], AssistantMessage())
    assert completion.truncated


async def test_a_split_surrogate_pair_is_joined_and_a_lone_half_replaced(api, connect):
    model = connect(api)
    api.script(thinks("\ud83c") + says("a\ud83c", "\udf89", "b\ud83c") + calls("x", y="\ud83c"))
    *deltas, completion = await stream(model)
    answer = completion.message
    assert "".join(shown(deltas)) == answer.text == "a🎉b\ufffd"
    await ask(model, HI, answer, ToolMessage(answer.calls[0].id, "\udf89"))
    assert api.requests[-1].calls == [("x", {"y": "\ufffd"})]


async def test_reasoning_tags_are_hidden_under_the_configured_name(api, connect):
    api.script(says("<sc", "ratch>secret</scr", "atch>\n\nHello <"))
    *deltas, completion = await stream(connect(api, reasoning_tags="scratch"))
    assert "".join(shown(deltas)) == completion.message.text == "Hello <"


async def test_usage_shows_that_the_last_request_was_cached(api, connect):
    model = connect(api)
    api.script(says("a", "b", "c"))
    first = await ask(model)
    second = await ask(model, HI, first.message, UserMessage("more"))
    assert (first.usage.completion_tokens, first.usage.cached_tokens) == (3, 0)
    assert second.usage.prompt_tokens > second.usage.cached_tokens == first.usage.prompt_tokens > 0


async def test_closing_the_stream_hangs_up(api, connect):
    api.script(says("first") + dead())
    deltas = start(connect(api))
    await anext(deltas)
    await deltas.aclose()
    await until(lambda: api.hangups == 1)


async def test_cancelling_the_reader_hangs_up(api, connect):
    api.script(dead())
    task = asyncio.create_task(ask(connect(api)))
    await until(lambda: api.active)
    task.cancel()
    await until(lambda: api.hangups == 1)
    assert task.cancelled()


async def test_calls_share_one_connection(api, connect):
    for _ in range(3):
        await ask(connect(api))
    assert len(api.peers) == 1
