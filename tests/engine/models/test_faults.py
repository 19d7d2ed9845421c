"""How failures are classified and worded."""

import asyncio
import traceback

import pytest
from aiohttp import web

from kt_engine.models.model import Fault, TextChunk, Thinking
from tests.emulators.models import (
    cut,
    dead,
    ends_early,
    fails,
    finishes,
    frames,
    overflows,
    refuses,
    says,
    thinks,
)
from tests.emulators.server import Server
from tests.engine.models.asking import NO_RETRIES, failure, reply, start
from tests.waiting import until

MISLEADING = "Limit of tokens reached: maximum context length, 500"
FAILURES = {
    "429": (fails(429, MISLEADING), Fault.RATE_LIMIT),
    "402": (fails(402, MISLEADING), Fault.QUOTA),
    "quota code": (fails(429, MISLEADING, code="insufficient_quota"), Fault.QUOTA),
    "spend limit": (fails(400, code="enforced_spend_limit_reached"), Fault.QUOTA),
    "403": (fails(403), Fault.AUTH),
    "404": (fails(404, "no model 500"), Fault.REJECTED),
    "529": (fails(529, MISLEADING), Fault.UNAVAILABLE),
    "overflow": (overflows(), Fault.OVERFLOW),
    "overflow in words": (fails(400, "The maximum context length is 8192"), Fault.OVERFLOW),
    "refusal": (says("a") + refuses(), Fault.REJECTED),
    "cut": (says("a") + cut(), Fault.UNAVAILABLE),
    "no finish reason": (says("a") + ends_early(), Fault.UNAVAILABLE),
    "5xx mid-stream": (says("a") + fails(529), Fault.UNAVAILABLE),
    "429 mid-stream": (says("a") + fails(429), Fault.RATE_LIMIT),
    "not JSON": (frames(b"event: message_delta\ndata: <html>\n\n"), Fault.BAD_ANSWER),
    "not JSON after an error": (
        frames(b'data: {"error": {"code": 429}}\n\ndata: <html>\n\n'),
        Fault.RATE_LIMIT,
    ),
    "unknown finish reason": (says("The first step is to") + finishes("new"), Fault.BAD_ANSWER),
}


@pytest.fixture
async def skip(monkeypatch):
    """Move the event loop's own time forward."""
    loop, skipped = asyncio.get_running_loop(), []
    real = loop.time
    monkeypatch.setattr(loop, "time", lambda: real() + sum(skipped))
    return skipped.append


@pytest.mark.parametrize("case", FAILURES)
async def test_status_and_code_decide_the_fault(api, connect, case):
    step, fault = FAILURES[case]
    api.script(step)
    assert (await failure(connect(api, retry_policy=NO_RETRIES))).fault is fault
    assert len(api.requests) == 1  # the SDK made no retry of its own


async def test_a_bad_answer_is_tried_once_more_and_no_further(api, connect):
    api.script(says("half") + finishes("new"))
    assert (await reply(connect(api))).text == "ok"
    api.respond = lambda request: finishes("new")
    assert str(await failure(connect(api))).endswith("not finished (new) (tried 2 times)")


async def test_a_ping_need_not_be_json(api, connect):
    api.script(says("Hi") + frames(b"event: ping\ndata: ping\n\n") + finishes("stop"))
    assert (await reply(connect(api, retry_policy=NO_RETRIES))).text == "Hi"


async def test_a_web_page_in_place_of_a_stream_is_no_outage(api, serve, connect):
    async def page(_):
        return web.Response(text="<p>Welcome</p>", content_type="text/html")

    site = Server()
    site.app.router.add_post(api.path, page)
    await serve(site)
    error = await failure(connect(api, base_url=f"{site.url}/v1"))
    assert error.fault is Fault.BAD_ANSWER
    assert "text/html" in str(error)


async def test_a_server_that_is_down_is_named(api, connect):
    await api.go_down()
    error = await failure(connect(api))
    assert error.fault is Fault.UNAVAILABLE
    assert str(api.port) in str(error)


async def test_a_kept_connection_that_the_server_closes_costs_no_retry(api, connect):
    model = connect(api, retry_policy=NO_RETRIES)
    await reply(model)
    api.script(cut())
    assert (await reply(model)).text == "ok"
    api.script(cut(), cut())
    assert (await failure(model)).fault is Fault.UNAVAILABLE


async def test_a_key_that_the_provider_repeats_is_shown_nowhere(api, connect, caplog):
    key = "sk-planted-secret-value"
    error = await failure(connect(api, api_key=key))
    assert error.fault is Fault.AUTH
    assert str(error) == "default: HTTP 401: Incorrect API key: Bearer [redacted]"
    assert key not in caplog.text + "".join(traceback.format_exception(error))


async def test_an_error_page_is_cut_short_without_splitting_a_secret(api, connect):
    api.script(fails(400, "x" * 380 + api.key + "\n" * 5 + "y" * 9000))
    detail = str(await failure(connect(api)))
    assert len(detail) < 500
    assert "sk-" not in detail


async def test_a_slow_start_and_long_reasoning_are_not_timeouts(api, connect, skip):
    begin, more, done = asyncio.Event(), asyncio.Event(), asyncio.Event()
    api.script(thinks(begin, "a", more, "b") + says(done, "yes"))
    deltas = start(connect(api, timeouts={"first_token": 200, "idle": 100}))
    seen = []

    async def read():
        async for delta in deltas:
            seen.append(delta)

    reader = asyncio.create_task(read())
    await until(lambda: api.active)
    await asyncio.sleep(0.02)  # let the stream's preamble arrive, which is no token
    for gate, wait in ((begin, 150), (more, 70), (done, 70)):
        before = len(seen)
        skip(wait)
        gate.set()
        await until(lambda before=before: len(seen) > before)
    await reader
    assert seen[0] == Thinking()
    assert TextChunk("yes") in seen
    assert len(api.requests) == 1


async def test_a_stream_that_never_starts_times_out(api, connect, skip):
    api.script(dead())
    failing = asyncio.create_task(failure(connect(api, retry_policy=NO_RETRIES)))
    await until(lambda: api.active)
    skip(301)
    error = await failing
    assert (error.fault, str(error)) == (Fault.TIMEOUT, "default: no answer began within 300 s")
    await until(lambda: api.hangups == 1)


async def test_a_stream_that_goes_dead_times_out(api, connect):
    api.respond = lambda request: says("a") + dead()
    error = await failure(connect(api, timeouts={"idle": 0.01}))
    assert error.fault is Fault.TIMEOUT
    assert str(error) == "default: the answer stalled for 0.01 s (tried 2 times)"
    await until(lambda: api.hangups == 2)
