"""The rules and oddities of Gemini, DeepSeek and Mistral, and of OpenAI's Responses API."""

import pytest

from kt_engine.models.messages import AssistantMessage, Context, ToolCall, ToolMessage
from kt_engine.models.model import Fault, ModelRequest
from kt_engine.models.openai.chat import ChatExchange
from kt_engine.models.quirks import Quirk, quirks_of
from kt_engine.models.settings import ModelSettings
from tests.emulators.models import ResponsesApi, calls, fails, finishes, overflows, says, thinks
from tests.emulators.models.hosted import WAIVER, DeepSeekApi, GeminiApi, MistralApi
from tests.engine.models.asking import (
    CONTEXT,
    HI,
    NO_RETRIES,
    Lockstep,
    ask,
    failure,
    reply,
    shown,
    start,
)

FOREIGN = (AssistantMessage("", (ToolCall("call_a", "weather", "{}"),)), ToolMessage("call_a", "x"))


@pytest.fixture
async def gemini(serve):
    return await serve(GeminiApi())


async def test_gemini_gets_its_signature_back_and_a_waiver_for_foreign_calls(gemini, connect):
    gemini.script(calls("weather"))
    answer = await reply(connect(gemini), HI, *FOREIGN)
    await ask(connect(gemini), HI, *FOREIGN, answer, ToolMessage(answer.calls[0].id, "snow"))
    made = [m["tool_calls"][0] for m in gemini.requests[-1].body["messages"] if "tool_calls" in m]
    signatures = [call["extra_content"]["google"]["thought_signature"] for call in made]
    assert signatures == [WAIVER, "signed weather"]


async def test_thinking_that_is_only_in_the_total_is_counted_and_priced(gemini, connect):
    gemini.script(thinks(*"x" * 93) + says("a", "b", "c"))
    usage = (await ask(connect(gemini, price={"input": 0, "output": 1e6}))).usage
    assert (usage.completion_tokens, usage.usd) == (96, 96)


async def test_geminis_400s_are_told_apart(gemini, connect):
    assert (await failure(connect(gemini, api_key="a-wrong-key"))).fault is Fault.AUTH
    gemini.script(overflows(), fails(400))
    assert (await failure(connect(gemini))).fault is Fault.OVERFLOW
    assert (await failure(connect(gemini))).fault is Fault.REJECTED


@pytest.mark.parametrize(
    "limit", [fails(429, retry_after=17.5), fails(429, "Quota exceeded. Please retry in 17.5s.")]
)
async def test_a_delay_in_the_body_of_a_429_is_waited_for(gemini, connect, clock, limit):
    gemini.script(limit)
    await ask(connect(gemini))
    assert 17.5 <= clock.sleeps[0] <= 18


@pytest.mark.parametrize(
    ("service", "reason", "fault"),
    [
        (GeminiApi, "function_call_filter: MALFORMED_FUNCTION_CALL", Fault.BAD_ANSWER),
        (GeminiApi, "MALFORMED_FUNCTION_CALL", Fault.BAD_ANSWER),
        (GeminiApi, "content_filter: PROHIBITED_CONTENT", Fault.REJECTED),
        (DeepSeekApi, "insufficient_system_resource", Fault.UNAVAILABLE),
    ],
)
async def test_half_an_answer_is_not_an_answer(serve, connect, service, reason, fault):
    api = await serve(service())
    api.script(says("The first step is to") + finishes(reason))
    error = await failure(connect(api, retry_policy=NO_RETRIES))
    assert error.fault is fault
    assert reason in str(error)


async def test_a_malformed_call_is_charged_for_though_nothing_was_streamed(gemini, connect):
    gemini.script(finishes("MALFORMED_FUNCTION_CALL"))
    charges = []
    request = ModelRequest(CONTEXT, [HI], estimate=50, charge=charges.append)
    assert [delta async for delta in connect(gemini).stream(request)]
    assert [usage.prompt_tokens for usage in charges] == [50]


async def test_deepseek_gets_reasoning_on_every_answer_once_tools_are_offered(serve, connect):
    api = await serve(DeepSeekApi())
    api.script(thinks("hm") + says("Own."))
    history = (HI, *FOREIGN, AssistantMessage("Foreign."), HI, await reply(connect(api)), HI)
    await ask(connect(api), *history)
    answers = [m for m in api.requests[-1].body["messages"] if m["role"] == "assistant"]
    assert [answer["reasoning_content"] for answer in answers] == ["", "", "hm"]
    await ask(connect(api), HI, AssistantMessage("Foreign."), HI, context=Context(""))
    assert "reasoning_content" not in api.requests[-1].body["messages"][1]


async def test_content_in_parts_is_read_and_its_thinking_goes_back_unshown(serve, connect):
    api = await serve(MistralApi())
    answer = Lockstep("Sn", "ow.")
    api.respond = lambda request: thinks("h", "m") + answer.step
    assert shown(await answer.read(start(connect(api)))) == ["Sn", "ow."]
    await ask(connect(api), HI, await reply(connect(api)), HI)
    assert api.requests[-1].reasoning == ["hm"]
    assert ("assistant", "Snow.") in api.requests[-1].messages


async def test_mistral_takes_foreign_calls_and_a_message_after_a_result(serve, connect):
    api = await serve(MistralApi())
    api.script(says("Long") + finishes("model_length"))
    assert (await ask(connect(api), HI, *FOREIGN, HI)).truncated


def test_only_mistrals_own_host_is_not_asked_for_usage():
    def asks(url):
        exchange = ChatExchange(ModelSettings(model="mistral-small", base_url=url), {})
        return exchange.body(ModelRequest(CONTEXT, [HI]))["stream_options"]

    assert asks("http://localhost:8000/v1") and not asks("https://api.mistral.ai/v1")


@pytest.mark.parametrize(
    ("host", "model", "quirks"),
    [
        ("openrouter.ai", "google/gemini-3-pro", {Quirk.SIGNED_DETAILS}),
        ("aiplatform.googleapis.com", "google/gemini-3-pro", {Quirk.SIGNED_CALLS}),
        ("api.groq.com", "deepseek-r1-distill-llama-70b", set()),
        ("api.openai.com.example.org", "m", set()),
        ("[::1]", "m", {Quirk.LOCAL}),
    ],
)
def test_quirks_follow_from_the_host_and_the_model(host, model, quirks):
    assert quirks_of(ModelSettings(model=model, base_url=f"https://{host}/v1")) == quirks


async def test_replayed_answers_are_whole_items_with_or_without_an_id(serve, connect):
    api = await serve(ResponsesApi())
    api.script(thinks("hm") + says("Own."))
    await ask(connect(api), HI, await reply(connect(api)), HI, AssistantMessage("Foreign."), HI)
    own, foreign = (i for i in api.requests[-1].body["input"] if i.get("role") == "assistant")
    assert own["id"] and own["content"][0]["logprobs"] == []
    assert foreign == {"type": "message", "role": "assistant", "content": "Foreign."}


async def test_an_image_that_fails_a_response_is_no_outage(serve, connect):
    api = await serve(ResponsesApi())
    api.script(says("a") + fails(400, code="image_too_large"))
    assert (await failure(connect(api))).fault is Fault.REJECTED
