"""/api and /metrics."""

import asyncio
import io
import re

import jsonschema
import pytest
from openapi_spec_validator import validate
from prometheus_client.parser import text_string_to_metric_families

from kt_engine.errors import NotFoundError
from kt_engine.session.outputs import Output
from kt_engine.session.parties import Audience, Principal
from kt_engine.store.database import Statement
from kt_gateway.db.addresses import address_of
from kt_gateway.web.api import runs, sessions
from kt_gateway.web.api.call import ApiCall, Feeds
from kt_gateway.web.api.route import LARGEST_BODY
from kt_gateway.web.api.routes import ROUTES
from kt_gateway.web.server.caller import Caller
from tests.emulators.models import dead, fails, says
from tests.waiting import until
from tests.world import heard, relay

RARE = {"cron": "0 0 29 2 *", "prompt": "Say cheese"}


def filled(path, value):
    return re.sub(r"\{\w+\}", value, path)


@pytest.mark.slow
async def test_the_document_is_valid_and_the_answers_keep_to_it(api):
    await api.start(schedules={"rare": RARE})
    validate(document := await api.get("/api/openapi.json"))
    assert "The last page's `next`" in str(document["paths"]["/api/sessions"])
    run = await api.send("hello")
    await api.post("/api/schedules/rare/run?wait=20", 202)
    names = {"creature": "worker", "model": "worker", "schedule": "rare"}
    names |= {"session": run["session"], "run": run["id"]}
    assert sum(map(len, document["paths"].values())) == len(ROUTES)
    for path in (r.path for r in ROUTES if r.method == "GET" and "events" not in r.path):
        answer = await api.get(path.format(**names), **{"q": "hello"} if "search" in path else {})
        content = document["paths"][path]["get"]["responses"]["200"]["content"]
        jsonschema.validate(answer, document | content["application/json"]["schema"])


async def test_every_route_needs_the_token_and_the_metrics_token_opens_one(api):
    await api.start(http={"metrics_token": "only-for-scraping", "mcp": True})
    others = [("GET", "/api/openapi.json"), ("POST", "/mcp"), ("GET", "/")]
    for method, path in [*((r.method, filled(r.path, "1")) for r in ROUTES), *others]:
        for token in ("", "Bearer only-for-scraping"):
            async with api.request(method, path, {"Authorization": token}) as response:
                assert response.status == 401, path
    for token, status in [("Bearer", 401), ("Bearer only-for-scraping", 200)]:
        async with api.request("GET", "/metrics", {"Authorization": token}) as response:
            assert response.status == status


async def test_bad_input_is_refused_with_its_cause_and_starts_nothing(api, model):
    await api.start()
    for route in (route for route in ROUTES if "{" in route.path):
        for name in ("nothing", "%FF%00", "9" * 30):
            body = {"verdict": "once"} if "approvals" in route.path else {"text": "hello"}
            body = {"rating": "up"} if "feedback" in route.path else body
            await api.call(route.method, filled(route.path, name), 404, json=body)
    send = "/api/creatures/worker/messages"
    for method, path, body, status, cause in [
        ("POST", send, b"{", 400, "not JSON"),
        ("POST", send, b"\xff\xfe\xff", 400, "not JSON"),
        ("POST", send, b"[" * 100_000, 400, "not JSON"),
        ("POST", send, b"[]", 400, "JSON object"),
        ("POST", send, b"", 400, "not blank"),
        ("POST", send, b'{"text": 4}', 400, "`text`"),
        ("POST", send, b'{"txet": "a"}', 400, "Did you mean `text`"),
        ("POST", send, b'{"\\ud800": "a"}', 400, ""),
        ("POST", f"{send}?wait=nan", b'{"text": "a"}', 400, "`wait`"),
        ("POST", send, io.BytesIO(b" " * (LARGEST_BODY + 1)), 413, "32 MB"),
        ("GET", "/api/sessions?limit=0", None, 400, "`limit`"),
        ("GET", "/api/sessions?cursor=é", None, 400, "`next`"),
        ("GET", "/api/outbox?cursor=" + "OTk5" * 10, None, 400, "`next`"),
        ("GET", "/api/search", None, 400, "`q`"),
        ("GET", "/v1/embeddings", None, 404, "openapi.json"),
        ("PUT", "/api/sessions", None, 405, "openapi.json"),
        ("POST", "/mcp", None, 404, "http.mcp"),
    ]:
        assert cause in (await api.call(method, path, status, data=body))["error"]["message"]
    await api.call("POST", send, 400, data=b"plain", headers={"Content-Encoding": "gzip"})
    assert (model.requests, await api.every("/api/sessions")) == ([], [])
    untidy = b'\xef\xbb\xbf{"text": "half \\ud83d", "session_name": " \\ud83d"}\r\n'
    assert (await api.call("POST", f"{send}?wait=20", 202, data=untidy))["reply"] == "re \ufffd"


@pytest.mark.sqlite
async def test_a_database_that_cannot_be_written_is_a_503(api, world):
    await api.start()
    refuse = "CREATE TRIGGER full BEFORE INSERT ON runs BEGIN SELECT RAISE(ABORT, 'no room'); END"
    await world.store.database.commit(Statement(refuse))
    error = (await api.post("/api/creatures/worker/messages", 503, text="hello"))["error"]
    assert (error["code"], "no room" in error["message"]) == ("store_unavailable", True)


async def test_sessions_of_chats_and_callers_are_paged_searched_and_written_to(api, world, model):
    await api.start()
    await world.dm(world.ben, "my cat is Miso")
    for number in range(4):
        await api.send(f"cat number {number}")
    listed = await api.every("/api/sessions", limit=2)
    titles = [*(f"cat number {number}" for number in (3, 2, 1, 0)), "my cat is Miso"]
    assert [session["title"] for session in listed] == titles
    assert await api.every("/api/sessions", creature="other") == []
    hits = await api.every("/api/search", q="cat", limit=2)
    assert sorted(hit["text"] for hit in hits) == sorted(titles)

    assert (await api.send("its name", session=listed[-1]["id"]))["reply"] == "re name"
    assert "Miso" in heard(model.requests[-1])
    await world.settled()
    assert [post.text for post in world.chat.seen(world.chat.dm(world.ben))] == ["re Miso"]


async def test_a_fork_answers_while_its_parent_works_and_a_stop_ends_all_that_waits(
    api, world, model
):
    await api.start()
    model.script(world.work.call)
    first, second = [await api.send(text, wait=0, session_name="s") for text in ("dig", "more")]
    await world.work.begun()
    path = f"/api/sessions/{first['session']}"
    fork = (await api.post(f"{path}/fork", 201))["id"]
    assert (await api.send("how far", session=fork))["reply"] == "re far"
    assert "dig" in heard(model.requests[-1])
    assert [s["id"] for s in await api.every("/api/sessions", parent=first["session"])] == [fork]
    assert [s["state"] for s in await api.every("/api/sessions")] == ["running"]

    assert await api.post(f"{path}/stop") == {"stopping": True}
    assert [(await api.ended(run["id"]))["status"] for run in (first, second)] == ["stopped"] * 2
    await world.settled()
    assert await api.post(f"{path}/stop") == {"stopping": False}


async def test_a_stop_says_so_when_only_a_summary_was_under_way(api, world, chat, model):
    await api.start()
    for word in ("one", "two"):
        await world.dm(world.owner, word)
    [session] = await api.every("/api/sessions")
    model.script(says("They said") + dead())
    await chat.command(world.owner, chat.dm(world.owner), "compact")
    await until(lambda: len(model.requests) == 3)
    assert await api.post(f"/api/sessions/{session['id']}/stop") == {"stopping": True}
    await world.shows(chat.dm(world.owner), "The summary was stopped")


async def test_a_session_that_cannot_go_on_here_says_why(api, world):
    await api.start(creatures=world.creature(fork_enabled=False))
    for id, creature, host in [("t", "worker", "terminal"), ("g", "gone", "gateway")]:
        create = world.store.sessions.create(id, creature, host, Audience("service", "x"))
        await world.store.database.commit(create)
        await api.post(f"/api/sessions/{id}/messages", 409, text="hello")
    refusal = await api.post(f"/api/sessions/{(await api.send('hello'))['session']}/fork", 409)
    assert "fork_enabled" in refusal["error"]["message"]


async def test_a_caller_with_an_audience_reaches_only_its_own(api, world):
    await api.start()
    theirs = await api.send("the secret word", session_name="same")
    member = Caller(Principal("caller", "caller:ana", "Ana"), Audience("person", "ana"))
    call = ApiCall(world.gateway.services, Feeds(world.store), member)
    message = runs.AddressedMessage(text="my own word", session_name="same")
    own = await runs.send_to_creature(call, "worker", runs.Waiting(wait=20), runs.Keyed(), message)
    listed = await sessions.list_sessions(call, sessions.SessionQuery())
    hits = await sessions.search_sessions(call, sessions.SearchQuery(q="word"))
    assert {s.id for s in listed.items} == {hit.session for hit in hits.items} == {own.session}
    with pytest.raises(NotFoundError):
        await sessions.get_session(call, theirs["session"])
    with pytest.raises(NotFoundError):
        await runs.get_run(call, theirs["id"], runs.Waiting())


async def test_an_approval_is_shown_exactly_and_answered_once(api, world, model):
    await api.start(creatures=world.creature(require_approval="work"))
    model.respond = lambda request: relay(request) if request.messages[1:] else world.work.call
    world.work.finish()
    sent = [await api.send("go", wait=0) for _ in range(2)]

    async def both():
        waiting = await api.every("/api/approvals", limit=1)
        return len(waiting) == 2 and {wait["session"]: wait for wait in waiting}

    allowed, denied = map((await until(both)).get, [run["session"] for run in sent])
    assert (allowed["action"], str(world.folder) in allowed["arguments"]) == ("work", True)
    path = f"/api/approvals/{allowed['ticket']}"
    twice = [api.request("POST", path, json={"verdict": "once"}) for _ in range(2)]
    assert sorted(response.status for response in await asyncio.gather(*twice)) == [200, 404]
    await api.post(f"/api/approvals/{denied['ticket']}", verdict="deny", reason="once")
    replies = [(await api.ended(run["id"]))["reply"] for run in sent]
    assert (replies[0], "they said: once" in replies[1]) == ("got finished", True)
    assert world.work.runs == 1


async def test_a_failed_reply_is_listed_and_sent_again(api, world, chat):
    await api.start()
    outbox, room = world.store.outbox, address_of("telegram", chat.room)
    await world.store.database.commit(
        *(outbox.post(room, Output(text)) for text in ("one", "two")),
        *(outbox.give_up(row, "failed", "kicked") for row in (1, 2)),
    )
    listed = await api.every("/api/outbox", limit=1, state="failed")
    assert [(row["text"], row["reason"]) for row in listed] == [
        ("one", "kicked"),
        ("two", "kicked"),
    ]
    assert (await metrics(api))["kt_outbox", "telegram", "failed"] == 2
    await api.post("/api/outbox/2/retry")
    await world.shows(chat.room, "two")
    await api.post("/api/outbox/2/retry", 404)
    await world.settled()
    assert [row["id"] for row in await api.every("/api/outbox")] == [1]


async def test_schedules_are_listed_run_paused_and_resumed(api):
    await api.start(schedules={"a": RARE, "b": RARE})
    assert [s["id"] for s in await api.every("/api/schedules", limit=1)] == ["a", "b"]
    assert (await api.post("/api/schedules/a/pause"))["next_at"] is None
    made = [await api.post("/api/schedules/a/run?wait=20", 202) for _ in range(2)]
    assert [run["reply"] for run in made] == ["re cheese"] * 2
    assert await api.every("/api/schedules/a/runs", limit=1) == made[::-1]
    assert (await api.post("/api/schedules/a/resume"))["next_at"].endswith("Z")
    await api.call("DELETE", "/api/schedules/a", 409)


async def metrics(api):
    async with api.request("GET", "/metrics") as response:
        families = text_string_to_metric_families(await response.text())
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


async def test_the_metrics_count_turns_tokens_queues_and_links(api, world, model):
    await api.start()
    done = await api.send("hello")
    model.script(fails(400), world.work.call)
    await world.dm(world.ben, "hello")
    for text in ("first", "second"):
        await api.send(text, wait=0, session_name="s")
    await world.work.begun()
    found = await metrics(api)
    assert (
        found.items()
        >= {
            ("kt_turns_total", "caller", "done"): 1,
            ("kt_turns_total", "person", "failed"): 1,
            ("kt_turns_total", "webhook", "failed"): 0,
            ("kt_turn_seconds_count", "caller"): 1,
            ("kt_turns_running",): 1,
            ("kt_runs_queued", "callers"): 1,
            ("kt_link_up", "telegram"): 1,
        }.items()
    )
    assert 1 < found["kt_tasks",] < 100
    spent = sum(
        run.tokens for run in await world.gateway.services.runs.table.history(done["source"], 9)
    )
    assert sum(n for key, n in found.items() if key[0] == "kt_tokens_total") == spent > 0
