"""OpenRouter's reasoning details, cache marks and errors."""

import pytest

from kt_engine.models.messages import AssistantMessage, ToolCall, ToolMessage, UserMessage
from kt_engine.models.model import Fault
from tests.emulators.models import calls, fails, finishes, overflows, raw_call, says, thinks
from tests.emulators.models.hosted import WAIVER, OpenRouterApi
from tests.engine.models.asking import HI, NO_RETRIES, ask, failure, reply

GEMINI = "google/gemini-3-pro"


@pytest.fixture
async def router(serve):
    return await serve(OpenRouterApi())


def details(router):
    return [d for m in router.requests[-1].body["messages"] for d in m.get("reasoning_details", ())]


@pytest.mark.parametrize("id_", ["tool_1", "tool_" + "long" * 20])
async def test_geminis_signature_goes_back_with_its_call(router, connect, id_):
    model = connect(router, model=GEMINI)
    router.script(thinks("h", "m") + raw_call("weather", "{}", id_))
    await ask(model, HI, await reply(model), ToolMessage(id_, "snow"))
    assert [d.get("text") or d["data"] for d in details(router)] == ["hm", "signed weather"]


async def test_a_call_that_gemini_did_not_make_has_a_waiver(router, connect):
    foreign = AssistantMessage("", (ToolCall("a", "weather", "{}"),))
    await ask(connect(router, model=GEMINI), HI, foreign, ToolMessage("a", "snow"))
    assert [detail["data"] for detail in details(router)] == [WAIVER]


async def test_claudes_thinking_goes_back_whole_until_what_led_to_it_changes(router, connect):
    router.script(thinks("h", "m") + calls("weather"))
    answer = await reply(connect(router))
    result = ToolMessage(answer.calls[0].id, "snow")
    await ask(connect(router), HI, answer, result)
    assert [detail["text"] for detail in details(router)] == ["hm"]
    await ask(connect(router), UserMessage("changed"), answer, result)
    assert details(router) == []


async def test_each_of_claudes_steps_reads_the_last_from_the_cache(router, connect, photo):
    router.respond = lambda request: calls("weather")
    history, cached = [UserMessage("hi", (photo,))], 0
    for _ in range(5):
        step = await ask(connect(router), *history)
        assert step.usage.cached_tokens == cached
        history += [step.message, ToolMessage(step.message.calls[0].id, "snow")]
        cached = step.usage.prompt_tokens
    assert (await ask(connect(router), UserMessage("another session"))).usage.cached_tokens


FAILURES = {
    "an overflow upstream": (overflows(), Fault.OVERFLOW),
    "a typed overflow": (fails(400, code="context_length_exceeded"), Fault.OVERFLOW),
    "one mid-stream": (says("a") + fails(502, code="context_length_exceeded"), Fault.OVERFLOW),
    "moderation": (fails(403, code="moderation"), Fault.REJECTED),
    "a guardrail": (fails(403, code="guardrail"), Fault.REJECTED),
    "a filter": (says("a") + fails(403, code="content_policy_violation"), Fault.REJECTED),
    "a model's own filter": (finishes("PROHIBITED_CONTENT"), Fault.REJECTED),
    "a malformed call": (finishes("MALFORMED_FUNCTION_CALL"), Fault.BAD_ANSWER),
    "no permission": (fails(403, code="permission_denied"), Fault.AUTH),
    "no credit": (fails(402), Fault.QUOTA),
    "a limit upstream": (fails(429, "maximum context length", code="upstream"), Fault.RATE_LIMIT),
    "a provider that fails": (says("a") + fails(502), Fault.UNAVAILABLE),
}


@pytest.mark.parametrize("case", FAILURES)
async def test_the_cause_decides_the_fault(router, connect, case):
    step, fault = FAILURES[case]
    router.script(step)
    error = await failure(connect(router, retry_policy=NO_RETRIES))
    assert error.fault is fault
    assert "private words" not in str(error)


async def test_the_providers_own_words_are_reported(router, connect):
    router.script(fails(400, "No such tool.", code="upstream"))
    assert str(await failure(connect(router))).endswith("Provider returned error: No such tool.")
