"""A stored history must be valid for whichever model it goes to."""

import json
from dataclasses import replace

import pytest

from kt_engine.models.messages import (
    AssistantMessage,
    Context,
    ToolCall,
    ToolMessage,
    UserMessage,
)
from tests.emulators.models import AnthropicApi, ChatApi, ResponsesApi, calls, says, thinks
from tests.engine.models.asking import HI, ask, reply


def round_of(*made):
    return [AssistantMessage(calls=made), *(ToolMessage(call.id, "done") for call in made)]


async def thought_and_called(api, model, *history):
    api.script(thinks("hm", "m") + calls("weather", city="Oslo"))
    answer = await reply(model, *history)
    return [*history, answer, ToolMessage(answer.calls[0].id, "snow")]


async def test_illegal_and_recurring_ids_are_mapped_in_pairs(api, connect):
    made = [ToolCall(id_, "weather", "{}") for id_ in ("fn.lookup:3", "call_0", "x" * 200)]
    await ask(connect(api), HI, *round_of(*made), *round_of(*made), *round_of(*made))
    assert len(api.requests[0].calls) == 9


@pytest.mark.parametrize(
    "arguments",
    ['{"city": "Os', "[4]", "null", "", '{"n": NaN}', '{"n": 1e999}', "[" * 5000],
    ids=lambda text: text[:12],
)
async def test_bad_arguments_are_replayed_inside_an_object(api, connect, arguments):
    await ask(connect(api), HI, *round_of(ToolCall("a", "weather", arguments)))
    assert api.requests[0].calls == [("weather", {"invalid_arguments": arguments})]


async def test_bad_names_are_replayed_as_legal_ones(api, connect):
    made = [ToolCall(f"c{i}", name, "{}") for i, name in enumerate(["", "a.b c", "n" * 99])]
    await ask(connect(api), HI, *round_of(*made))
    assert [name for name, _ in api.requests[0].calls] == ["unnamed", "a_b_c", "n" * 64]


async def test_nothing_empty_is_sent(api, connect):
    asked = AssistantMessage("\n", (ToolCall("a", "weather", "{}"),))
    await ask(connect(api), UserMessage(" "), asked, ToolMessage("a", ""))
    user, _, result = api.requests[0].messages
    assert (user, result) == (("user", "(empty message)"), ("tool", "(no output)"))


async def test_user_messages_in_a_row_become_one(api, connect):
    await ask(connect(api), HI, AssistantMessage(" "), UserMessage("there", heading="[Bo]"))
    assert api.requests[0].messages == [("user", "hi\n\n[Bo]\nthere")]


async def test_requests_only_grow(api, connect, photo):
    model = connect(api)
    odd = round_of(ToolCall("fn:1", "", "["))
    history = await thought_and_called(api, model, UserMessage("see", (photo,)), *odd)
    history = await thought_and_called(api, model, *history, UserMessage("and Rome"), *odd)
    await ask(model, *history)
    first, second, third = (json.dumps(request.body) for request in api.requests)
    assert second.startswith(first.removesuffix("]}"))
    assert third.startswith(second.removesuffix("]}"))
    assert api.requests[-1].reasoning == ["hmm", "hmm"]


async def test_reasoning_returns_to_its_model_after_a_restart(api, connect, models):
    history = await thought_and_called(api, connect(api), HI)
    await models.close()
    await ask(connect(api), *history)
    assert api.requests[-1].reasoning == ["hmm"]
    assert history[1].reasoning.bound == isinstance(api, AnthropicApi)


async def test_reasoning_goes_to_no_other_model(api, connect, serve):
    history = await thought_and_called(api, connect(api), HI)
    for kind in (ChatApi, ResponsesApi, AnthropicApi):
        other = await serve(kind("other-model" if isinstance(api, kind) else api.model))
        await ask(connect(other), *history)
        assert other.requests[0].reasoning == []
        assert other.requests[0].calls == [("weather", {"city": "Oslo"})]


async def test_reasoning_is_not_replayed_without_the_call_it_led_to(api, connect):
    api.script(says("Looking.") + thinks("hm") + calls("weather"))
    answer = await reply(connect(api))
    await ask(connect(api), HI, replace(answer, calls=()), HI)
    assert api.requests[-1].messages[1] == ("assistant", "Looking.")


async def test_anthropic_gets_its_blocks_back_in_their_order(serve, connect):
    api = await serve(AnthropicApi())
    first = thinks("one") + says("A. ") + calls("weather")
    api.script(first + thinks(redacted=True) + thinks("two") + says("B.") + calls("weather"))
    answer = await reply(connect(api))
    await ask(connect(api), HI, answer, *(ToolMessage(call.id, "sun") for call in answer.calls))
    blocks = api.requests[-1].body["messages"][1]["content"]
    assert [block.get("text", block["type"]) for block in blocks] == [
        *("thinking", "A. ", "tool_use"),
        *("redacted_thinking", "thinking", "B.", "tool_use"),
    ]


async def test_anthropic_thinking_is_dropped_once_its_prefix_has_changed(serve, connect):
    api = await serve(AnthropicApi())
    history = await thought_and_called(api, connect(api), HI)
    api.script(thinks("anew") + says("Snow."))
    answer = await reply(connect(api), *history, context=Context("Be kind."))
    await ask(connect(api), *history, answer, HI, context=Context("Be kind."))
    assert [request.reasoning for request in api.requests] == [[], [], ["anew"]]


async def test_responses_keeps_each_messages_phase(serve, connect):
    api = await serve(ResponsesApi())
    api.script(says("Checking.", phase="commentary") + says("Snow.", phase="final_answer"))
    answer = await reply(connect(api))
    await ask(connect(api), HI, answer, HI)
    assert answer.text == "Checking.\n\nSnow."
    body = api.requests[-1].body
    assert body["store"] is False
    assert [(item["phase"], item["content"]) for item in body["input"][1:3]] == [
        ("commentary", "Checking."),
        ("final_answer", "Snow."),
    ]


async def test_reasoning_returns_in_the_field_it_came_in(chat, connect):
    chat.reasoning_field = "reasoning"
    await ask(connect(chat), *await thought_and_called(chat, connect(chat), HI))
    assert chat.requests[-1].body["messages"][2]["reasoning"] == "hmm"
