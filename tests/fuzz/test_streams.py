"""Whatever a server sends, the result is an answer that can be stored, or a ModelError."""

import json

import httpx2
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic import TypeAdapter

from kt_engine.models.anthropic.messages import MessagesExchange
from kt_engine.models.call_markup import find_attempt, read_calls
from kt_engine.models.json_output import candidates
from kt_engine.models.messages import AssistantMessage, Usage
from kt_engine.models.model import Completion, ModelError, TextChunk
from kt_engine.models.openai.chat import ChatExchange
from kt_engine.models.openai.responses import ResponsesExchange
from kt_engine.models.remote import RemoteModel
from kt_engine.models.settings import ModelSettings
from kt_engine.models.sse import events_in
from kt_engine.models.text_calls import TextCalls
from kt_engine.util.text import well_formed
from tests.engine.models.asking import WEATHER, shown, stream
from tests.fuzz.making import cases, in_pieces, json_of, spoilt, text_of

STORED = TypeAdapter(tuple[AssistantMessage, Usage])
MARKUP = [
    *["<think>", "</think>", "<tool_call>", "</tool_call>", "<function=weather>", "</function>"],
    *["<parameter=city>", "</parameter>", '{"name": "weather", "arguments": {}}', "```", "`"],
    *["word", "<", "\n", "[", "]"],
]


class Replay(RemoteModel):
    """A provider whose server sends these events."""

    def __init__(self, exchange, events):
        super().__init__(ModelSettings(model="m"), exchange)
        self._events = events

    async def events(self, path, body):
        for event in self._events:
            yield [json.loads(json.dumps(event))]

    async def close(self):
        pass


def chat(texts, arguments):
    opening = {"index": 0, "id": "c1", "function": {"name": "weather"}}
    calls = [opening, *({"index": 0, "function": {"arguments": piece}} for piece in arguments)]
    deltas = [{"reasoning": "Hm"}, *({"content": text} for text in texts)]
    deltas += [{"tool_calls": [call]} for call in calls if arguments]
    usage = {"prompt_tokens": 9, "completion_tokens": 3, "cost": 0.5}
    last = {"choices": [{"finish_reason": "stop"}], "usage": usage}
    return [*({"choices": [{"delta": delta}]} for delta in deltas), last]


def responses(texts, arguments):
    call = {"type": "function_call", "id": "f1", "call_id": "c1", "name": "weather"}
    items = [{"type": "reasoning", "encrypted_content": "x"}, {"type": "message", "id": "m1"}]
    items += [call | {"arguments": "".join(arguments)}] if arguments else []
    return [
        *({"type": "response.output_text.delta", "delta": text} for text in texts),
        *({"type": "response.output_item.done", "item": item} for item in items),
        {"type": "response.completed", "response": {"usage": {"input_tokens": 9}}},
    ]


def messages(texts, arguments):
    def block(index, start, kind, key, pieces):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for piece in pieces:
            delta = {"type": kind, key: piece}
            yield {"type": "content_block_delta", "index": index, "delta": delta}

    call = {"type": "tool_use", "id": "c1", "name": "weather"}
    return [
        {"type": "message_start", "message": {"usage": {"input_tokens": 9}}},
        *block(0, {"type": "thinking"}, "signature_delta", "signature", ["s"]),
        *block(1, {"type": "text"}, "text_delta", "text", texts),
        *(block(2, call, "input_json_delta", "partial_json", arguments) if arguments else ()),
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
    ]


WIRES = {ChatExchange: chat, ResponsesExchange: responses, MessagesExchange: messages}
every_api = pytest.mark.parametrize("api", WIRES, ids=lambda api: api.__name__)


def read(api, events):
    return stream(TextCalls("m", Replay(api, events), enabled=True))


@every_api
@cases(40)
@given(text=text_of(*MARKUP), city=text_of("Oslo", most=3), data=st.data())
async def test_an_answer_is_the_same_wherever_it_was_cut(api, text, city, data):
    arguments = json.dumps({"city": city}) if city else ""
    pieces = data.draw(in_pieces(text)), data.draw(in_pieces(arguments)) if city else []

    *deltas, cut = await read(api, WIRES[api](*pieces))
    *_, whole = await read(api, WIRES[api]([text], [arguments] if city else []))

    assert (cut.message.text, cut.message.calls) == (whole.message.text, whole.message.calls)
    assert not city or [call.arguments for call in cut.message.calls] == [arguments]
    assert cut.message.calls or "".join(shown(deltas)) == cut.message.text


@every_api
@cases(40)
@given(data=st.data())
async def test_a_spoilt_stream_gives_a_models_error_or_an_answer_that_can_be_stored(api, data):
    events = data.draw(spoilt(WIRES[api](["Hi"], ["{}"]), json_of("type", "text", "id")))
    try:
        *_, last = await read(api, events if isinstance(events, list) else [events])
    except ModelError:
        return
    assert isinstance(last, Completion)
    kept = STORED.validate_json(STORED.dump_json((last.message, last.usage), warnings="error"))
    assert (kept[0].text, kept[0].calls, kept[1]) == (
        last.message.text,
        last.message.calls,
        last.usage,
    )
    assert 0 <= last.usage.total_tokens < 2**63 and 0 <= last.usage.usd < float("inf")


@cases(60)
@given(newline=st.sampled_from(["\n", "\r\n", "\r"]), text=text_of("é", "\u2028"), data=st.data())
async def test_events_are_the_same_with_any_line_ending_wherever_they_were_cut(newline, text, data):
    lines = [
        ": a comment",
        "",
        "event: named",
        'data:{"a":',
        "data: 1}",
        "",
        "id: 7",
        "",
        "data: 3",
        "",
    ]
    lines += [f"data: {json.dumps({'b': text}, ensure_ascii=text != well_formed(text))}", ""]
    lines += ["event: error", "data: Overloaded", ""]
    sent = "".join(line + newline for line in lines).encode().decode("latin-1")

    async def body():
        for piece in pieces:
            yield piece.encode("latin-1")

    pieces = data.draw(in_pieces(sent))
    arrived = []
    with pytest.raises(ModelError, match=r"^Overloaded$"):
        async for events in events_in(httpx2.Response(200, content=body())):
            arrived += events
    assert arrived == [{"a": 1}, json.loads(json.dumps({"b": text}))]


async def test_a_call_with_a_number_for_a_name_is_the_models_error():
    delta = {"tool_calls": [{"id": 1, "function": {"name": 2}}]}
    with pytest.raises(ModelError, match="could not be read"):
        await read(ChatExchange, [{"choices": [{"delta": delta, "finish_reason": "stop"}]}])


@pytest.mark.parametrize(
    "figures",
    [{"cost": float("nan")}, {"prompt_tokens": -9}, {"prompt_tokens": 2**63}, {"cost": -1}],
)
async def test_figures_that_cannot_be_right_do_not_reach_a_budget(figures):
    events = [
        {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": figures}
    ]
    *_, last = await read(ChatExchange, events)
    assert (last.message.text, last.usage) == ("Hi", Usage())


async def test_an_answer_that_never_ends_is_cut_off():
    def endless():
        while True:
            yield {"choices": [{"delta": {"content": "a" * 100_000}}]}

    *deltas, last = await stream(Replay(ChatExchange, endless()))
    assert last.truncated and len(last.message.text) == 2_000_000
    assert all(isinstance(delta, TextChunk) for delta in deltas)


@cases(60)
@given(text=text_of(*MARKUP))
def test_only_calls_to_offered_tools_are_read_from_text_and_no_prose_is_invented(text):
    prose, markup = find_attempt(text, [WEATHER]) or ("", "")
    assert prose in text and markup in text
    for call in read_calls(markup, [WEATHER]):
        assert call.name == "weather" and isinstance(json.loads(call.arguments), dict)


@cases(50)
@given(
    value=json_of("a", "}", '"'), before=st.lists(st.sampled_from(["So ", ":-{ ", "{x} ", "\n"]))
)
@example(value=1, before=[":-{ "] * 150)
def test_json_is_found_after_any_prose(value, before):
    text = json.dumps({"a": value})
    assert candidates(f"{''.join(before)}{text} and so on")[0] == text
