"""The users for whom a front end or a program asks."""

import asyncio
import json
from urllib.request import ProxyHandler, Request, build_opener

import openai
import pytest

from kt_gateway.db.erasures import Erasures
from kt_gateway.maintenance.retention import apply_retention
from kt_gateway.members.sign_ins import SignIns
from tests.emulators.models import calls, dead, says
from tests.gateway.web.api.client import BEARER, create, reply
from tests.visitors import TOKEN, visiting
from tests.waiting import until
from tests.world import heard, relay

HEADER = "X-User"
ANA, BEN = {HEADER: "ana"}, {HEADER: "ben"}
TASK = {"X-KT-Task": "title"}
NOTE = calls("remember", key="allergy", text="Allergic to walnuts.")


@pytest.fixture
async def api(api, world):
    creatures = world.creature(tools=["remember", "search_memory"])
    budgets = {"per_user": {"tokens_per_day": 20_000}}
    await api.start(http={"user_header": HEADER}, creatures=creatures, budgets=budgets)
    return api


async def test_the_user_is_the_sender_and_the_header_outranks_the_body(api, model):
    model.respond = lambda r: relay(r) if r.messages[-1][0] == "tool" else calls("whoami")
    by_body = await reply(api, "who", user="ana")
    assert by_body.startswith("got ana ")
    assert (await api.send("who", user="ana"))["reply"] == by_body
    assert await reply(api, "who", headers=ANA, user="ben") == by_body


async def test_a_users_run_can_be_stopped(api, model):
    model.script(dead())
    run = await api.send("go", wait=0, user="ana")
    await until(lambda: model.requests)
    await api.post(f"/api/runs/{run['id']}/stop", 404, headers=BEN)
    await api.post(f"/api/runs/{run['id']}/stop", headers=ANA)
    assert (await api.send("on", session=run["session"]))["reply"] == "re on"


async def test_no_one_else_gets_a_users_session_notes_or_past(api, world, model):
    model.script(NOTE, says("Noted."))
    await reply(api, "My cat Miso eats marzipan", session="s", key="k", headers=ANA)
    [session] = await api.every("/api/sessions")
    question = "What does my cat Miso eat?"
    for other in ({"headers": BEN, "user": "ana", "key": "k"}, {}, {"headers": ANA | TASK}):
        await reply(api, question, session="s", **other)
        assert "marzipan" not in heard(model.requests[-1])
        assert "walnuts" not in heard(model.requests[-1])
    await reply(api, question, headers=ANA)
    assert "marzipan" in heard(model.requests[-1])
    assert "walnuts" in heard(model.requests[-1])

    for method, path, status in [
        ("GET", f"/api/sessions/{session['id']}/log", 404),
        ("POST", f"/api/sessions/{session['id']}/messages", 404),
        ("DELETE", "/api/users/ana", 403),
        ("GET", "/api/approvals", 403),
        ("GET", "/sessions", 403),
        ("GET", "/chat", 403),
    ]:
        async with api.request(method, path, BEN, json={"text": "hi"}) as response:
            assert response.status == status, path
    assert (await api.call("GET", "/api/search?q=marzipan", 200, headers=BEN))["items"] == []


async def test_a_name_in_latin_1_is_that_user_and_no_other(api):
    def sessions_of(name):
        request = Request(f"{api.url}/api/sessions", headers=BEARER | {HEADER: name})
        with build_opener(ProxyHandler({})).open(request) as response:
            return json.load(response)["items"]

    await api.send("hello", user="Möller")
    assert len(await asyncio.to_thread(sessions_of, "Möller")) == 1
    assert await asyncio.to_thread(sessions_of, "Müller") == []


async def test_a_user_cannot_take_the_id_of_a_person_on_a_platform(api, world, model):
    model.script(NOTE, says("Noted."))
    await world.dm(world.ben, "I am allergic")
    [session] = await api.every("/api/sessions")
    for name in (session["audience"]["id"], f"telegram:{world.ben}", world.ben):
        await reply(api, "Am I allergic?", headers={HEADER: name})
        assert "walnuts" not in heard(model.requests[-1])


async def test_the_header_counts_only_with_the_gateways_token_and_must_name_someone(world):
    async with visiting(world) as site:
        await site.start(http={"user_header": HEADER})
        await site.member("cleo")
        member = site.script(await SignIns(world.store).add_token("cleo", "a script"))
        path, body = "/api/creatures/worker/messages", {"text": "hi", "user": "ana"}
        sent = await member.request("POST", path, headers=ANA, json=body)
        assert '"source":"caller:member:cleo"' in sent.text
        assert (await site.stranger().request("POST", path, headers=ANA, json=body)).status == 401
        for names in ([" "], ["x" * 256], ["ana", "ben"]):
            headers = [("Authorization", f"Bearer {TOKEN}"), *((HEADER, name) for name in names)]
            async with site.http.get(f"{site.url}/v1/models", headers=headers) as response:
                assert response.status == 400


async def test_each_user_in_the_header_has_a_budget(api):
    for asker in ({"headers": ANA | TASK}, {"user": "cleo"}):
        await reply(api, "word " * 20_000, **asker)
    with pytest.raises(openai.APIStatusError, match=r"per_user\.tokens_per_day is used up"):
        await create(api, "go", headers=ANA)
    assert [await reply(api, "go", headers=BEN), await reply(api, "go", user="cleo")] == [
        "re go"
    ] * 2
    async with api.request("GET", "/people") as response:
        assert "caller:operator/user/ana" in await response.text()


@pytest.mark.slow
async def test_erasing_a_user_leaves_none_of_their_words_and_all_of_anothers(api, world, model):
    theirs = {HEADER: "a/n%a"}
    model.script(NOTE, says("Noted."))
    await reply(api, "marzipan", session="s", headers=theirs)
    await reply(api, "A title for: marzipan", headers=theirs | TASK)
    await reply(api, "nougat", session="s", headers=BEN)
    erased = await api.call("DELETE", "/api/users/a%2Fn%25a", 202, headers=theirs)
    assert erased == {"user": "a/n%a", "sessions": 2}
    assert [session["title"] for session in await api.every("/api/sessions")] == ["nougat"]

    async def is_done():
        return not await Erasures(world.store).any_under_way()

    await world.clock.skip_until(is_done)
    stored = str(await world.store.database.query("SELECT body FROM events"))
    assert ("marzipan" in stored, "nougat" in stored) == (False, True)
    await until(lambda: not any((world.folder / "data" / "workspaces").iterdir()))
    await api.call("DELETE", "/api/users/a%2Fn%25a", 404)
    await reply(api, "Am I allergic?", session="s", headers=theirs)
    assert "walnuts" not in heard(model.requests[-1])


async def test_a_front_ends_task_expires_as_a_one_off_run_and_its_users_chat_stays(api, world):
    await reply(api, "marzipan", headers=ANA)
    await reply(api, "A title for: marzipan", session="s", headers=ANA | TASK)
    world.clock.skip(400 * 86400)
    await apply_retention(world.store, world.gateway.services.config)
    assert [session["title"] for session in await api.every("/api/sessions")] == ["marzipan"]
