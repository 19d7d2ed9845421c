"""A running gateway answers any command, search or request, and logs no crash (see `world`)."""

import asyncio
import io
import json
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kt_engine.util.text import well_formed
from kt_gateway.chat.commands.registry import COMMANDS
from kt_gateway.web.api.routes import ROUTES
from tests.fuzz.making import cases, json_of, spoilt, text_of

SEARCH = ["walrus", " AND ", " NOT ", "NEAR(", '"', "*", "^", "terms:", "(", "_", "'; --", "ｗ"]
ARGUMENTS = ["off", "delete ", "pause ", "revoke ", "default", "Europe/", "../", "0badcafe ", "1 "]
BODIES = {
    "/v1/chat/completions": {
        "model": "worker",
        "user": "u",
        "messages": [
            {"role": "system", "content": "Be brief"},
            {"role": "user", "content": [{"type": "text", "text": "hi"}]},
        ],
    },
    "/api/creatures/{creature}/messages": {"text": "hi", "session_name": "s", "user": "u"},
    "/api/sessions/{session}/messages": {"text": "hi", "images": []},
    "/api/sessions/{session}/fork": {"position": 1},
    "/api/approvals/{ticket}": {"decision": "deny", "reason": "no"},
}


@pytest.mark.slow
async def test_any_command_is_answered_and_none_reaches_the_model(world, model, on_loop):
    await world.start()
    await world.dm(world.owner, "walrus")
    names = sorted(set(COMMANDS) - {"btw", "retry", "compact"})  # these are for the model

    @cases(50)
    @given(name=st.sampled_from(names), argument=text_of(*ARGUMENTS, *SEARCH, most=3))
    def check(name, argument):
        text = f"{'/' if name == 'start' else '!'}{name} {argument}"  # `!start` is plain text.
        assert on_loop(world.dm(world.owner, well_formed(text)[:4000])).strip()

    await asyncio.to_thread(check)
    assert len(model.requests) == 1


@pytest.mark.slow
async def test_no_query_is_syntax_and_punctuation_hides_no_word(api, on_loop):
    await api.start()
    await api.send("the walrus sleeps")

    @cases(20)
    @given(query=text_of(*SEARCH, most=5), marks=st.text("*^():-+'\"\\\0", max_size=4))
    def check(query, marks):
        on_loop(api.get("/api/search", q=f"x {well_formed(query)}"[:600]))
        assert on_loop(api.get("/api/search", q=f"{marks} Walrus{marks}"))["items"]

    await asyncio.to_thread(check)


async def test_a_huge_message_is_found_by_its_first_200_000_characters(api, model):
    await api.start(models={"default": model.config(context_window=1_000_000)})
    await api.send(f"{'a ' * 99_990} walrus {'a ' * 100} narwhal end")
    assert (await api.get("/api/search", q="walrus"))["items"]
    assert not (await api.get("/api/search", q="narwhal"))["items"]


@pytest.mark.slow
async def test_any_request_is_served_or_refused_with_a_reason(api, on_loop):
    await api.start()
    run = await api.send("hi")
    known = {"creature": "worker", "model": "worker", "session": run["session"], "run": run["id"]}
    words = text_of("worker", "W10", "WzEsICJhIl0", most=2)  # the last two are cursors

    async def ask(route, path, query, body):
        async with api.request(route.method, path, params=query, data=json.dumps(body)) as answer:
            assert answer.status < 500
            if not answer.ok:
                assert (await answer.json())["error"]["message"]

    @cases(50)
    @given(data=st.data())
    def check(data):
        with_bodies = [route for route in ROUTES if "body" in route.takes]
        route = data.draw(st.sampled_from(ROUTES) | st.sampled_from(with_bodies))
        odd = "x" * data.draw(st.booleans()) + quote(well_formed(data.draw(words))[:500], safe="")
        ids = dict.fromkeys([*known, "schedule", "ticket", "id", "user"], odd or "0")
        path = route.path.format(**ids | (known if data.draw(st.integers(0, 3)) else {}))
        keys = (
            sorted(set(route.takes["query"].model_fields) - {"wait"})
            if "query" in route.takes
            else []
        )
        values = words.map(lambda word: well_formed(word)[:500])
        query = data.draw(st.dictionaries(st.sampled_from(keys), values)) if keys else {}
        body = data.draw(
            spoilt(BODIES.get(route.path, {}), json_of("text", "images", "data:;base64,"))
        )
        on_loop(ask(route, path, query, body))

    await asyncio.to_thread(check)


async def test_a_body_beyond_a_limit_is_told_the_limit_and_starts_nothing(api, model):
    await api.start()
    for body, status, limit in [
        ("[" * 65 + "]" * 65, 400, "64 deep"),
        ("[" * 100_000, 400, "64 deep"),
        (json.dumps({"images": [0] * 50_001}), 413, "50,000 values"),
        ("[" + "[]," * 5_000_000, 413, "250,000 commas"),
        (json.dumps({"text": "a" * 4_000_001}), 413, "4,000,000 characters"),
    ]:
        data = io.BytesIO(body.encode())
        answer = await api.call("POST", "/api/creatures/worker/messages", status, data=data)
        assert limit in answer["error"]["message"]
    assert not model.requests
