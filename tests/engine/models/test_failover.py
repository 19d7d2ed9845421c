"""Retries, fallbacks, slots and prices."""

import asyncio
import resource
import time
from email.utils import formatdate

import pytest

from kt_engine.models.messages import UserMessage
from kt_engine.models.model import Fault, Restart, TextChunk
from tests.emulators.models import AnthropicApi, cut, dead, fails, overflows, says
from tests.engine.models.asking import HI, NO_RETRIES, ask, failure, reply, start, stream
from tests.waiting import until


@pytest.fixture
async def spare(serve, connect):
    api = await serve(AnthropicApi("spare-model"))
    connect(api, "spare", retry_policy=NO_RETRIES)
    return api


async def test_retries_back_off_with_jitter_up_to_the_cap(chat, connect, clock):
    chat.respond = lambda request: fails(503)
    await failure(connect(chat, retry_policy={"max_retries": 5, "max_delay": 4}))
    assert len(chat.requests) == 6
    for slept, most in zip(clock.sleeps, [1, 2, 4, 4, 4], strict=True):
        assert most / 2 <= slept <= most
    assert len(set(clock.sleeps)) == 5


async def test_retry_after_is_obeyed(api, connect, clock):
    api.script(fails(429, retry_after=7))
    assert (await reply(connect(api))).text == "ok"
    [slept] = clock.sleeps
    assert 7 <= slept <= 8


@pytest.mark.parametrize("wait", [3600, formatdate(time.time() + 86400)], ids=["seconds", "date"])
async def test_a_long_retry_after_goes_straight_to_the_fallback(chat, spare, connect, clock, wait):
    chat.script(fails(429, retry_after=wait))
    assert (await ask(connect(chat, fallback="spare"))).model == "spare-model"
    assert clock.sleeps == []


@pytest.mark.parametrize("status", [400, 401, 402])
async def test_what_waiting_cannot_cure_is_not_retried(chat, spare, connect, status):
    chat.script(fails(status))
    assert (await ask(connect(chat, fallback="spare"))).model == "spare-model"
    assert len(chat.requests) == 1


async def test_only_text_that_was_shown_is_taken_back(chat, spare, connect):
    chat.script(says("one") + cut(), fails(500), says("two") + cut())
    model = connect(chat, fallback="spare", retry_policy={"max_retries": 2})
    *deltas, completion = await stream(model)
    assert deltas == [TextChunk("one"), Restart(), TextChunk("two"), Restart(), TextChunk("ok")]
    assert completion.message.text == "ok"


async def test_an_overflow_goes_back_to_the_caller(chat, spare, connect):
    chat.script(overflows())
    assert (await failure(connect(chat, fallback="spare"))).fault is Fault.OVERFLOW
    assert spare.requests == []


async def test_the_last_error_tells_of_every_model_under_the_first_ones_fault(chat, spare, connect):
    chat.respond = lambda request: fails(429, "Slow down.")
    spare.script(fails(400, "that is a bad request"), fails(400, "prompt is too long"))
    error = await failure(connect(chat, fallback="spare"))
    assert error.fault is Fault.RATE_LIMIT
    # Unless a shorter request would do for the last of them.
    assert (await failure(connect(chat, fallback="spare"))).fault is Fault.OVERFLOW
    assert str(error) == (
        "default: HTTP 429: Slow down. (tried 4 times); then spare: HTTP 400: that is a bad request"
    )


async def test_fallbacks_of_fallbacks_are_tried_once_each(chat, spare, connect):
    chat.respond = spare.respond = lambda request: fails(402)
    connect(chat, fallback="spare")
    connect(spare, "spare", fallback=["default", "echo"])
    assert (await reply(connect(chat, fallback="spare"))).text == "You said: hi"
    assert (len(chat.requests), len(spare.requests)) == (1, 1)


async def test_slots_are_shared_with_chains_that_fall_back_to_the_model(chat, spare, connect):
    direct = connect(spare, "spare", max_concurrent=1)
    chat.script(fails(402))
    spare.script(says("held") + dead())
    holder = start(direct)
    await anext(holder)
    waiter = asyncio.create_task(ask(connect(chat, fallback="spare")))
    await until(lambda: chat.requests)
    await asyncio.wait([waiter], timeout=0.05)
    assert len(spare.requests) == 1
    await holder.aclose()
    assert (await waiter).model == "spare-model"


async def test_a_reader_that_stops_at_the_completion_holds_no_slot(chat, connect):
    model = connect(chat, max_concurrent=1)
    chat.script(says())
    kept = start(model)
    await anext(kept)
    assert (await reply(model)).text == "ok"
    await kept.aclose()


@pytest.mark.slow
async def test_more_than_a_thousand_streams_run_at_once(chat, connect):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    model, go_on = connect(chat), asyncio.Event()
    chat.respond = lambda request: says(go_on, request.messages[0][1])
    answers = asyncio.gather(*(reply(model, UserMessage(str(n))) for n in range(1010)))
    await until(lambda: chat.active == 1010, timeout=60)
    go_on.set()
    assert [answer.text for answer in await answers] == [str(n) for n in range(1010)]


async def test_each_kind_of_token_has_its_price(spare, connect):
    model = connect(spare, price={"input": 3, "output": 15, "cached": 0.3, "cache_write": 4})
    usage = (await ask(model, HI, await reply(model), HI)).usage
    assert usage.cached_tokens and usage.cache_write_tokens
    expected = usage.cached_tokens * 0.3 + usage.cache_write_tokens * 4 + 15
    assert usage.usd == pytest.approx(expected / 1e6)


async def test_cached_tokens_cost_as_input_unless_priced(chat, connect):
    model = connect(chat, price={"input": 2, "output": 0})
    usage = (await ask(model, HI, await reply(model), HI)).usage
    assert usage.usd == pytest.approx(usage.prompt_tokens * 2 / 1e6)


async def test_a_reported_cost_beats_the_price(chat, connect):
    chat.cost = 0.25
    assert (await ask(connect(chat, price={"input": 1, "output": 1}))).usage.usd == 0.25
