"""A session's events, in pages and as a stream."""

import asyncio
import json

import pytest

from kt_engine.session.events import LogEntry, Noted
from kt_engine.session.inputs import Note
from kt_gateway.config.load import load_config
from kt_gateway.db.storage import open_store
from tests.emulators.models import cut, says, thinks


async def append_notes(store, session, count):
    """As a worker does, but with no word to this process's engine."""
    claim = await store.log.claim(session)
    head = claim.session.head
    entries = [LogEntry(head + n, 1.0, Noted(Note("a\u2028b"))) for n in range(1, count + 1)]
    await store.log.append(claim.session, entries, after=head, turn=None)
    return head + count


def ids(events):
    return [int(event["id"]) for event in events if event["id"]]


async def test_a_stream_shows_text_live_and_resumes_with_no_gap_or_repeat(api, model):
    await api.start()
    model.script(thinks("privately") + says("Half", go_on := asyncio.Event(), " and whole"))
    session = (await api.send("hello", wait=0))["session"]
    async with api.events(session) as stream:
        first = await stream.until("text")
    assert (first[-1]["id"], first[-1]["data"]) == (None, {"text": "Half"})
    async with api.events(session, {"Last-Event-ID": str(ids(first)[-1])}) as stream:
        assert [event["data"] for event in await stream.until("text")] == [{"text": "Half"}]
        go_on.set()
        second = await stream.until("turn_finished")
    log = await api.every(f"/api/sessions/{session}/log", limit=2)
    assert ids(first + second) == [event["position"] for event in log] == [1, 2, 3, 4, 5]
    assert log[3]["data"]["message"] == {"text": "Half and whole", "calls": []}
    assert '"ref"' not in json.dumps(log)


async def test_text_is_taken_back_when_the_model_begins_again(api, model):
    await api.start()
    seen = asyncio.Event()
    model.script(says("Wrong", seen) + cut(), says("Right", " [SIL", asyncio.Event()))
    async with api.events((await api.send("hello", wait=0))["session"]) as stream:
        await stream.until("text")
        seen.set()
        events = [(event["kind"], event["data"]) for event in await stream.until("text")]
    assert events == [("restart", {}), ("text", {"text": "Right"})]


@pytest.mark.slow
async def test_another_process_s_events_arrive_and_a_forks_log_begins_in_its_parents(api, world):
    await api.start()
    session = (await api.send("hello"))["session"]
    config = load_config(world.folder / "gateway.yaml")
    async with api.events(session) as stream, open_store(config) as other:
        events = await stream.until("turn_finished")
        head = await append_notes(other, session, 250)
        while len(ids(events)) < head:
            events += await stream.until("noted")
    assert ids(events) == list(range(1, head + 1))

    child = (await api.post(f"/api/sessions/{session}/fork", 201))["id"]
    await append_notes(world.store, session, 3)
    grandchild = (await api.post(f"/api/sessions/{child}/fork", 201))["id"]
    log = await api.every(f"/api/sessions/{grandchild}/log", after=head - 2, limit=3)
    assert [(e["position"] - head, e["kind"]) for e in log] == [
        *((-1, "noted"), (0, "noted"), (1, "forked"), (2, "forked"))
    ]


async def test_an_idle_stream_has_heartbeats_and_ends_with_the_gateway(api, world):
    await api.start()
    session = (await api.send("hello"))["session"]
    async with api.events(session) as stream:
        await stream.until("turn_finished")
        beat = asyncio.create_task(stream.response.content.readuntil(b"\n\n"))
        await world.clock.skip_until(beat.done)
        assert beat.result() == b":\n\n"
        await world.stop()
        assert (await stream.response.read()).strip(b":\n") == b""  # and it was not cut off


async def test_a_position_that_the_log_does_not_have_is_refused(api):
    await api.start()
    path = f"/api/sessions/{(await api.send('hello'))['session']}/events"
    for given in ("6", "-1", "soon", "9" * 30):
        await api.call("GET", path, 400, headers={"Last-Event-ID": given})
