"""A trace for each turn, as a collector receives it."""

import json
import sys
import threading

import pytest

from kt_engine.errors import ConfigError
from kt_gateway.app.tracing import tracer
from kt_gateway.app.tracing.settings import tracing_settings
from kt_gateway.core.runs.pools import webhook_pool
from tests.emulators.collector import Collector
from tests.emulators.models import calls, fails, raw_call, says
from tests.emulators.proxy import Proxy
from tests.end_to_end.helpers import request_in
from tests.end_to_end.process import Process
from tests.engine.team_scripts import cast
from tests.gateway.running import result, submit
from tests.gateway.webhooks.sending import hook
from tests.waiting import until
from tests.world import WORKER

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
QUEUE, DELIVER = "wait in queue", "deliver telegram"


@pytest.fixture
async def collector(world, monkeypatch):
    async with Collector() as collector:
        monkeypatch.setenv(ENDPOINT, collector.url)
        yield collector
        await world.stop()
    assert collector.violations == []


@pytest.fixture
def chat_span(model):
    return f"chat {model.config()['model']}"


async def flush(world):
    await world.at_rest()
    await world.stop()


async def test_a_turn_that_waits_for_approval_across_a_restart_is_one_trace(
    world, chat, model, collector, chat_span
):
    world.work.finish()
    await world.start(creatures=world.creature(require_approval="work", subagents="critic"))
    model.script(world.work.call, calls("critic", task="check"), says("sound"), says("All done."))
    await chat.say(world.owner, dm := chat.dm(world.owner), "deploy the walnut")
    request = await request_in(world, dm)
    await world.start()
    world.clock.skip(120)
    await chat.press(world.owner, request, "Allow once")
    await world.shows(dm, "All done.")
    await flush(world)

    assert collector.outline() == [
        (
            "invoke_agent worker",
            [
                QUEUE,
                chat_span,
                ("execute_tool work", ["wait for approval"]),
                DELIVER,
                chat_span,
                ("execute_tool critic", [("invoke_agent worker/critic", [QUEUE, chat_span])]),
                chat_span,
                DELIVER,
            ],
        )
    ]
    assert len({span.trace for span in collector.spans}) == 1 and not collector.orphans()
    [wait] = collector.named("wait for approval")
    assert wait.end - wait.start >= 120 and wait.resource["service.name"] == "kt-gateway"
    facts = collector.named("chat")[0].attributes
    assert facts["gen_ai.provider.name"] == "openai" and facts["gen_ai.usage.input_tokens"] > 0
    assert not any(span.failed for span in collector.spans)
    for private in ("walnut", "All done", "sound", str(world.folder)):
        assert private.encode() not in collector.bodies


async def test_what_was_said_is_sent_if_asked_for_but_no_secret(
    world, chat, model, collector, monkeypatch
):
    monkeypatch.setenv(CAPTURE, "SPAN_ONLY")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "desk")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=k1")
    await world.start()
    model.script(calls("whoami"), says("You are Ben."))
    await world.dm(world.ben, f"who has {chat.token}")
    await flush(world)
    [turn], [tool] = collector.named("invoke_agent"), collector.named("execute_tool")
    [asked] = json.loads(turn.attributes["gen_ai.input.messages"])
    assert asked["role"] == "user" and asked["parts"][0]["content"].startswith("who has")
    [answer] = json.loads(turn.attributes["gen_ai.output.messages"])
    assert answer["parts"] == [{"type": "text", "content": "You are Ben."}]
    assert tool.attributes["gen_ai.tool.call.arguments"] == "{}"
    assert tool.attributes["gen_ai.tool.call.result"]
    assert chat.token.encode() not in collector.bodies
    assert (turn.resource["service.name"], collector.headers["x-key"]) == ("desk", "k1")


async def test_what_goes_wrong_is_marked_by_its_kind_alone(world, chat, model, collector):
    await world.start()
    model.script(raw_call("tell Ana about the walnut", "{}"), fails(400, "No walnut, please"))
    await world.dm(world.ben, "go")
    await flush(world)
    errors = {s.name: s.attributes["error.type"] for s in collector.spans if s.failed}
    assert errors == {"invoke_agent worker": "failed", "execute_tool unknown": "invalid"}
    assert b"walnut" not in collector.bodies


async def test_a_run_is_traced_from_its_receipt_to_each_of_its_places(
    world, chat, model, collector
):
    await world.start(webhooks={"held": hook(max_concurrent=0)})
    gone = chat.new_thread()
    chat.delete_thread(gone)
    run = await submit(
        world,
        chat.room,
        f"telegram:{gone.chat}/{gone.thread}",
        prompt="Look",
        pool=webhook_pool("held"),
    )
    world.clock.skip(300)
    await world.start(webhooks={"held": hook()})
    await result(world, run)
    await flush(world)
    [turn], [queue] = collector.named("invoke_agent"), collector.named(QUEUE)
    assert turn.attributes["kt.run.source"] == "webhook:alerts"
    assert queue.start == turn.start and queue.end - queue.start >= 300
    deliveries = {(span.parent, span.failed) for span in collector.named(DELIVER)}
    assert deliveries == {(turn.id, False), (turn.id, True)}


async def test_a_message_that_waits_behind_another_is_traced_from_its_receipt(
    world, chat, model, collector
):
    await world.start()
    model.script(world.work.call)
    await chat.say(world.ben, chat.room, "first", mention=True)
    await world.work.begun()
    await chat.say(world.cleo, chat.room, "second", mention=True)
    await world.command(world.owner, chat.dm(world.owner), "status")
    world.clock.skip(30)
    world.work.finish()
    await world.shows(chat.room, "re second")
    await flush(world)
    first, second = collector.named(QUEUE)
    assert first.trace != second.trace and second.end - second.start >= 30
    assert len(collector.named(DELIVER)) == 2 and not collector.orphans()


async def test_a_background_job_is_under_the_call_that_began_it(world, chat, model, collector):
    tool = {"name": "whoami", "module": f"{WORKER}/tools.py", "background": True}
    await world.start(creatures=world.creature(tools=[tool]))
    model.script(calls("whoami", background=True), says("Begun."), says("It has ended."))
    await chat.say(world.ben, dm := chat.dm(world.ben), "go")
    await until(lambda: len(model.requests) > 1)
    await flush(world)
    [job] = collector.named("invoke_agent worker/&")
    assert collector.outline(job.id) == [QUEUE, "execute_tool whoami"] and chat.seen(dm)
    assert job.parent in {span.id for span in collector.named("execute_tool")}
    assert not collector.orphans()


async def test_an_outage_is_a_wait_within_the_turn(world, chat, model, collector, chat_span):
    await world.start()
    model.respond = lambda request: fails(503)
    await world.dm(world.ben, "hello")
    model.respond = lambda request: says("Back.")
    await world.clock.skip_until(lambda: "Back." in chat.texts(chat.dm(world.ben)), 5)
    await flush(world)
    [call], waits = collector.named("chat"), collector.named("wait for model")
    assert call.start < waits[0].start < waits[-1].end == call.end


async def test_a_team_s_members_are_in_the_trace_of_the_message(world, model, collector):
    recipe = "creatures: [{name: writer, output_wiring: [reviewer]}, {name: reviewer}]"
    (world.folder / "terrarium.yaml").write_text(f"name: desk\n{recipe}")
    await world.start(creatures={"worker": "terrarium.yaml"})
    cast(model)
    assert await world.dm(world.ben, "A haiku") == "by reviewer"
    await flush(world)
    assert len(collector.named("chat")) == 2 and len(collector.named(DELIVER)) == 1
    assert len({span.trace for span in collector.spans}) == 1 and not collector.orphans()


async def test_a_trace_that_is_not_sampled_sends_no_span_at_all(world, collector, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_traceidratio")
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", "0")
    await world.start()
    await world.dm(world.ben, "hello")
    await flush(world)
    assert collector.spans == []


async def test_a_collector_that_hangs_holds_up_no_turn_and_no_stop(world, collector, monkeypatch):
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "1")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "600")
    monkeypatch.setattr(tracer, "_CLOSING_SECONDS", 0.05)
    collector.answers.clear()
    await world.start()
    await world.dm(world.ben, "one")
    await until(lambda: collector.headers)
    assert await world.dm(world.ben, "two") == "re two"
    await flush(world)
    [sender] = [thread for thread in threading.enumerate() if thread.name.startswith("OtelBatch")]
    collector.answers.set()
    await until(lambda: not sender.is_alive())


async def test_the_collector_is_reached_by_the_proxy_rule(world, collector, monkeypatch):
    async with Proxy() as proxy:
        monkeypatch.setenv("HTTP_PROXY", f"http://{proxy.address}")
        for host, is_proxied in {"127.0.0.1": False, "collector.test": True}.items():
            monkeypatch.setenv(ENDPOINT, f"http://{host}:{collector.port}")
            await world.start()
            await world.dm(world.ben, "hello")
            await flush(world)
            assert bool(proxy.heads) == is_proxied
    assert len(collector.named("invoke_agent")) == 2


@pytest.mark.parametrize(
    "variables",
    [
        {},
        {"OTEL_SERVICE_NAME": "desk", "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"},
        {ENDPOINT: "http://127.0.0.1:4318", "OTEL_SDK_DISABLED": "TRUE"},
        {ENDPOINT: "http://127.0.0.1:4318", "OTEL_TRACES_EXPORTER": "none"},
    ],
)
def test_it_is_off_unless_asked_for(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert tracing_settings() is None


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc", "PROTOCOL=http/protobuf"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "must be `otlp` or `none`"),
        (ENDPOINT, "localhost:4318", "such as http://localhost:4318"),
    ],
)
def test_a_variable_that_cannot_work_names_the_fix(name, value, fix, monkeypatch):
    monkeypatch.setenv(ENDPOINT, "http://127.0.0.1:4318")
    monkeypatch.setenv(name, value)
    with pytest.raises(ConfigError, match=fix):
        tracing_settings()


async def test_without_the_extra_the_error_names_it(world, collector, monkeypatch):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    with pytest.raises(ConfigError, match="its `otel` extra"):
        await world.start()


@pytest.mark.slow
async def test_a_turn_that_a_kill_cuts_off_is_one_trace_and_off_imports_nothing(
    world, chat, model, collector, chat_span
):
    world.configure()
    model.script(world.work.call, says("Back."))
    async with Process(world.folder, env={ENDPOINT: "", "PYTHONPROFILEIMPORTTIME": "1"}) as gateway:
        await chat.say(world.ben, dm := chat.dm(world.ben), "go")
        await world.work.begun()
        assert "tracing.settings" in gateway.output and "opentelemetry.sdk" not in gateway.output
    async with Process(world.folder, env={"OTEL_BSP_SCHEDULE_DELAY": "1"}):
        await world.shows(dm, "Back.")
        await until(lambda: collector.named(DELIVER)[1:] and collector.named("chat")[1:])
    [(name, within)] = collector.outline()
    assert within == [QUEUE, chat_span, "execute_tool work", chat_span, DELIVER, DELIVER]
    assert collector.named(name)[0].attributes["kt.turn.recoveries"] == 1
