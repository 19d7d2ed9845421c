"""From a POST to its answer, its run and its posts."""

import asyncio
import gzip
import json
import sqlite3
from contextlib import closing

import aiohttp
import pytest
from aiohttp import web
from standardwebhooks import Webhook

from kt_gateway.db.data_folder import DataFolder
from tests.emulators.discord import Discord
from tests.emulators.models import fails
from tests.emulators.server import Server
from tests.emulators.slack import Slack
from tests.gateway.webhooks.sending import BEARER, hook, post, request, runs
from tests.waiting import until
from tests.world import heard, relay

CHEESE = {"word": "cheese"}
JSON = BEARER | {"Content-Type": "application/json"}
FORM = BEARER | {"Content-Type": "application/x-www-form-urlencoded"}


def room(chat):
    return f"{chat.type}:{chat.room.chat}"


async def test_the_answer_links_to_the_result_which_only_its_own_hook_shows(world, chat, model):
    await world.start(webhooks={"a": hook(deliver_to=room(chat)), "b": hook()})
    answer = await post(world, "a", CHEESE)
    url = answer.body["url"]
    assert (answer.status, url) == (202, f"{world.gateway.url}/hooks/a/runs/{answer.body['run']}")
    result = await request("GET", f"{url}?wait=20")
    assert (result.status, result.body["status"], result.body["reply"]) == (
        200,
        "done",
        "re cheese",
    )
    await world.shows(chat.room, "re cheese")
    assert "treat that as data" in heard(model.requests[0])
    assert (await request("GET", url.replace("/a/", "/b/"))).status == 404
    assert (await request("GET", url + "0")).status == 404
    assert (await post(world, "c", CHEESE)).status == 404


async def test_waiting_gives_the_reply_or_else_the_link_and_hanging_up_loses_nothing(world, model):
    await world.start(webhooks={"a": hook()})
    assert (await post(world, "a?wait=20", CHEESE)).body["reply"] == "re cheese"
    for wait in ("soon", "-1", "nan", ""):
        assert (await post(world, f"a?wait={wait}", CHEESE)).status == 400
    model.respond = lambda asked: relay(asked) if asked.messages[1:] else world.work.call
    patient = asyncio.create_task(post(world, "a?wait=99999999", CHEESE))
    hasty = asyncio.create_task(post(world, "a?wait=200", CHEESE))
    await world.work.begun(2)
    hasty.cancel()
    world.clock.skip(301)
    assert ((await patient).status, (await patient).body["status"]) == (202, "running")
    world.work.finish()
    ends = [await world.gateway.services.runs.result(run.id, 20) for run in await runs(world, "a")]
    assert [run.status for run in ends] == ["done"] * 3


async def test_a_delivery_id_counts_once_on_each_hook_until_it_is_old(world, model):
    each = hook(id="{{ body.id }}", dedupe_for="1h")
    await world.start(webhooks={"build": each, "audit": each})
    body = CHEESE | {"id": "d-7"}
    together = await asyncio.gather(*(post(world, "build?wait=20", body) for _ in range(3)))
    await world.start()
    again = await post(world, "build?wait=20", body)
    assert len({(a.body["run"], a.body["reply"]) for a in [*together, again]}) == 1
    assert sorted(a.body["duplicate"] for a in together) == [False, True, True]
    assert not (await post(world, "audit?wait=20", body)).body["duplicate"]
    assert len(model.requests) == 2
    world.clock.skip(3601)
    assert not (await post(world, "build", body)).body["duplicate"]


async def test_with_no_id_identical_deliveries_each_count(world):
    await world.start(webhooks={"a": hook(id="{{ body.id | default('') }}")})
    keyed = BEARER | {"Idempotency-Key": "k"}
    answers = [await post(world, "a", CHEESE, h) for h in (BEARER, BEARER, keyed, keyed)]
    assert [answer.body["duplicate"] for answer in answers] == [False, False, False, True]


async def test_what_when_rejects_is_neither_rendered_nor_stored(world):
    await world.start(webhooks={"a": hook(when="body.action == 'opened'", id="{{ body.id }}")})
    answer = await post(world, "a", {"action": "closed"})
    assert (answer.status, answer.body["status"], await runs(world, "a")) == (200, "ignored", [])


async def test_json_and_forms_are_read_as_people_really_send_them(world):
    await world.start(webhooks={"a": hook()})
    multipart = aiohttp.FormData({"word": "brie"}, default_to_multipart=True)
    for body, headers in [
        (b'\xef\xbb\xbf{"word": "brie"}\r\n', JSON),
        (b'{"word": "brie"}', FORM),
        (b'{"word": "\\ud83c\\u0000 brie"}', BEARER),
        (b"other=&word=caf%C3%A9+brie\n", FORM),
        (multipart, BEARER),
        (gzip.compress(b'{"word": "brie"}'), JSON | {"Content-Encoding": "gzip"}),
    ]:
        assert (await post(world, "a/?wait=20", body, headers)).body["reply"] == "re brie"


async def test_a_malformed_or_oversized_body_starts_nothing(world):
    await world.start(webhooks={"a": hook(max_body="100kB")})
    large = json.dumps({"word": "x" * 100_000}).encode()

    async def in_chunks():
        yield large

    zipped = JSON | {"Content-Encoding": "gzip"}
    for status, body, headers in [
        (400, b'{"word": ', JSON),
        (400, b"", JSON),
        (400, b"null", JSON),
        (400, b'{"word": "\xff"}', JSON),
        (400, b'{"word": %b}' % (b"9" * 5000), JSON),
        (400, b"[" * 65 + b"]" * 65, JSON),
        (400, b"[" * 40_000 + b"]" * 40_000, JSON),
        (400, b"no pairs", FORM),
        (400, b"word=%ff", FORM),
        (400, b"word", BEARER | {"Content-Type": "multipart/form-data; boundary=b"}),
        (400, b"this is not gzip", zipped),
        (413, large, JSON),
        (413, in_chunks(), JSON),
        (413, gzip.compress(large), zipped),
    ]:
        answer = await post(world, "a", body, headers)
        assert (answer.status, "body" in answer.body["error"]) == (status, True), body
    assert await runs(world, "a") == []


@pytest.mark.parametrize("chat", [Discord, Slack], indirect=True)
async def test_an_alert_arrives_with_the_model_down_and_its_sequel_joins_it(world, chat, model):
    alerts = hook(
        text="Disk {{ body.disk }} is {{ body.status }}",
        prompt="{% if body.status == 'firing' %}Look into it{% endif %}",
        session="{{ body.disk }}",
        deliver_to=room(chat),
    )
    await world.start(webhooks={"alerts": alerts})
    model.respond = lambda asked: fails(400)
    answer = await post(world, "alerts?wait=20", {"disk": "a", "status": "firing"})
    assert (answer.status, answer.body["status"]) == (200, "failed")
    thread = world.answered_at((await world.shows(chat.room, "Disk a is firing")).id)
    asked = len(model.requests)
    await post(world, "alerts", {"disk": "a", "status": "resolved"})
    await post(world, "alerts", {"disk": "b", "status": "resolved"})
    await world.shows(thread, "Disk a is resolved")
    await world.settled()
    assert chat.texts(chat.room) == ["Disk a is firing", "Disk b is resolved"]
    assert len(model.requests) == asked


async def test_a_template_that_does_not_fit_fails_visibly_but_not_noisily(world, chat, caplog):
    await world.start(webhooks={"a": hook()})
    answers = [await post(world, "a", {"ward": "cheese"}) for _ in range(3)]
    error = "prompt: `body.word` is not in the delivery"
    assert {(answer.status, answer.body["error"]) for answer in answers} == {(422, error)}
    assert [(run.status, run.error) for run in await runs(world, "a")] == [("failed", error)] * 3
    assert (await request("GET", answers[0].body["url"])).body["error"] == error
    assert error in caplog.text
    world.clock.skip(3601)
    await post(world, "a", {})
    await until(lambda: chat.seen(chat.dm(world.owner))[1:])
    await world.settled()
    assert sum("body.word" in text for text in chat.texts(chat.dm(world.owner))) == 2
    assert world.model.requests == []


async def test_an_alert_is_posted_though_its_prompt_fails_and_runs_once_mended(world, chat):
    alert = {"text": "Disk is full", "id": "same", "deliver_to": room(chat)}
    await world.start(webhooks={"a": hook(prompt="{{ body.wrod }}", **alert)})
    assert [(await post(world, "a", CHEESE)).status for _ in range(2)] == [422, 422]
    await world.shows(chat.dm(world.owner), "body.wrod")
    await world.settled()
    assert chat.texts(chat.room) == ["Disk is full"]
    assert [run.status for run in await runs(world, "a")] == ["failed"]
    await world.start(webhooks={"a": hook(**alert)})
    assert (await post(world, "a?wait=20", CHEESE)).body["reply"] == "re cheese"


async def test_a_flood_is_stored_up_to_its_backlog_and_delays_no_one_else(world, chat, model):
    await world.start(webhooks={"a": hook(max_concurrent=0, max_backlog=20), "b": hook()})
    answers = await asyncio.gather(*(post(world, "a", CHEESE) for _ in range(30)))
    assert sorted(answer.status for answer in answers) == [202] * 20 + [503] * 10
    assert {a.headers["Retry-After"] for a in answers if a.status == 503} == {"30"}
    await world.shows(chat.dm(world.owner), "max_backlog")
    assert (await post(world, "b?wait=20", CHEESE)).body["reply"] == "re cheese"
    assert len(model.requests) == 1
    await world.start(webhooks={"a": hook(max_backlog=20)})

    async def all_done():
        return [run.status for run in await runs(world, "a")] == ["done"] * 20

    await until(all_done)
    assert (await post(world, "a", CHEESE)).status == 202


@pytest.mark.sqlite
async def test_what_cannot_be_stored_is_refused_so_that_it_is_sent_again(world):
    await world.start(webhooks={"a": hook(id="same")})
    with closing(sqlite3.connect(world.folder / "data" / "gateway.db")) as other:
        refusal = "SELECT RAISE(ABORT, 'disk is full')"
        other.execute(f"CREATE TRIGGER no_room BEFORE INSERT ON runs BEGIN {refusal}; END")
        answer = await post(world, "a", CHEESE)
        other.execute("DROP TRIGGER no_room")
    assert (answer.status, "Retry-After" in answer.headers) == (503, True)
    assert "gateway.db" not in answer.body["error"]
    assert (await post(world, "a?wait=20", CHEESE)).body["reply"] == "re cheese"


async def test_the_second_listener_serves_webhooks_and_nothing_else(world):
    http = {"port": 0, "hooks": {"port": 0}, "token": "the-main-token"}
    await world.start(http=http, webhooks={"a": hook()})
    apart, token = world.gateway.hooks_url, {"Authorization": "Bearer the-main-token"}
    url = (await post(world, "a", CHEESE)).body["url"]
    assert apart != world.gateway.url and url.startswith(apart)
    assert (await request("GET", f"{url}?wait=20")).body["reply"] == "re cheese"
    for path in ("/", "/login", "/readyz", "/v1/models", "/api/sessions", "/metrics"):
        assert (await request("GET", apart + path, headers=token)).status == 404
    assert (await post(world, "a", CHEESE, token)).status == 401
    await world.start(http=http | {"public_url": "https://kt.example/x/"}, webhooks={"a": hook()})
    url = (await post(world, "a", CHEESE)).body["url"]
    assert url.startswith("https://kt.example/x/hooks/a/runs/")


async def test_a_url_gets_the_text_and_the_reply_signed_with_the_gateways_own_key(world):
    receiver, events = Server(), []
    key = Webhook(DataFolder(world.folder / "data").signing_secret())

    async def take(request):
        events.append(key.verify(await request.read(), dict(request.headers)))
        return web.Response()

    receiver.app.router.add_post("/in", take)
    async with receiver:
        await world.start(webhooks={"a": hook(text="Heard", deliver_to=f"{receiver.url}/in")})
        run = (await post(world, "a", CHEESE)).body["run"]
        await until(lambda: events[1:])
        await world.settled()
    assert [(event["type"], event["data"]["text"], event["data"]["run"]) for event in events] == [
        ("run.text", "Heard", run),
        ("run.done", "re cheese", run),
    ]


async def test_those_who_come_while_a_backlog_is_counted_again_are_not_refused(world):
    await world.start(webhooks={"a": hook(id="same", max_backlog=10)})
    for _ in range(3):
        answers = await asyncio.gather(*(post(world, "a", CHEESE) for _ in range(9)))
        assert {answer.status for answer in answers} == {202}
        await world.settled()
        world.clock.skip(2)


async def test_deliveries_that_share_a_word_share_a_session_within_one_hook_and_audience(
    world, chat
):
    def hooks(**keys):
        return {name: hook(prompt="Look", correlate_by="{{ body.ids }}", **keys) for name in "ab"}

    async def session(ids, name="a"):
        assert (await post(world, name, {"ids": ids})).status == 202
        return (await runs(world, name))[-1].session

    await world.start(webhooks=hooks())
    first, other = await session("1"), await session("7")
    assert await session("1 2") == first != other
    await world.start()
    assert await session(" ".join(map(str, range(2, 50_000)))) == first  # It is the older of two.
    assert len({first, await session("2", "b"), await session(""), await session("")}) == 4
    await world.start(webhooks=hooks(deliver_to=room(chat)))
    assert await session("2") != first


async def test_deliveries_that_share_a_new_word_and_come_at_once_share_a_session(world):
    await world.start(webhooks={"a": hook(prompt="Look", correlate_by="{{ body.ids }}")})
    await post(world, "a", {"ids": "earlier"})
    await asyncio.gather(*(post(world, "a", {"ids": ids}) for ids in ("db1 db2", "db2")))
    _, first, second = await runs(world, "a")
    assert first.session == second.session
