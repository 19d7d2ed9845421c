"""`response_format`, on /v1 and /api."""

import json

import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import BaseModel

from kt_engine.tools import json_schema
from tests.emulators.models import calls, dead, says, truncated
from tests.gateway.web.api.client import create, reply, rest, user
from tests.waiting import until
from tests.world import heard

COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
ANY = {"type": "json_object"}


def fitting(schema):
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}


class Pet(BaseModel):
    name: str
    legs: int | None


class Home(BaseModel):
    pets: list[Pet]


async def test_the_clients_parse_gets_its_type_after_a_correction(api, model):
    await api.start()
    fenced = 'Sorry.\n```json\n{"pets": [{"name": "[SILENT]", "legs": 4}]}\n```'
    model.script(says('{"pets": [{"name": "Miso"}]}'), says(fenced))
    completion = await api.openai.chat.completions.parse(
        model="worker", messages=[user("go")], response_format=Home
    )
    assert completion.choices[0].message.parsed == Home(pets=[Pet(name="[SILENT]", legs=4)])
    first, second = model.requests
    assert '{"pets": [{"name": <string>, "legs": <integer> or <null>}, ...]}' in heard(first)
    assert "$.pets[0]: 'legs' is a required property" in heard(second)
    assert heard(second).count("JSON Schema") == 1


async def test_a_stream_holds_the_valid_json_and_nothing_else(api, model):
    await api.start()
    model.script(says("Let me see.") + calls("whoami"), says('{"n": ', '"4"}'), says('{"n": 4}'))
    stream = await create(api, "go", stream=True, response_format=fitting(COUNT))
    assert await rest(stream) == '{"n": 4}'


async def test_three_bad_answers_are_an_error_and_none_is_passed_on(api, model):
    await api.start()
    bad = [says("[1]"), says('{"n": NaN}'), says('{"a": {"n": 1}, "b') + truncated()]
    model.script(*bad * 3)
    with pytest.raises(openai.InternalServerError, match="in 3 tries: it is not JSON"):
        await create(api, "go", response_format=ANY)
    stream = await create(api, "go", response_format=ANY, stream=True)
    assert (await anext(stream)).choices[0].delta.content == ""
    with pytest.raises(openai.APIError, match="in 3 tries"):
        await anext(stream)
    run = await api.send("go", response_format=ANY)
    assert (run["status"], run["reply"], len(model.requests)) == ("failed", "", 9)


async def test_a_run_keeps_its_format_across_a_restart_and_the_next_has_none(api, model):
    await api.start()
    model.script(says("Four."), dead(), says('It is {"n": 4}.'))
    run = await api.send("count", wait=0, response_format=fitting(COUNT))
    await until(lambda: len(model.requests) == 2)
    await api.start()
    assert (await api.ended(run["id"]))["reply"] == '{"n": 4}'
    assert (await api.send("thanks", session=run["session"]))["reply"] == "re thanks"


async def test_no_background_job_can_answer_in_place_of_the_json(api, world, model):
    await api.start(creatures=world.creature(subagents=[{"name": "aide", "type": "custom"}]))
    model.script(says("Hello."), says("{}"))
    await reply(api, "go")
    await reply(api, "go", response_format=ANY)
    assert ['"background"' in json.dumps(r.body["tools"]) for r in model.requests] == [True, False]


async def test_a_bad_schema_is_refused_and_no_reference_is_fetched(api, model, tmp_path):
    fetched, app = [], web.Application()

    async def serve(request):
        fetched.append(request.path)
        return web.json_response(COUNT)

    app.router.add_get("/{name}", serve)
    (file := tmp_path / "count.json").write_text(json.dumps(COUNT))
    await api.start()
    async with TestServer(app) as server:
        url = str(server.make_url("/count.json"))
        for wanted, fault in [
            (fitting({"properties": {"a": {"$ref": url}}}), "Nothing is fetched"),
            (fitting({"$id": url, "items": {"$ref": "other.json"}}), "Nothing is fetched"),
            (fitting({"$ref": file.as_uri()}), "Nothing is fetched"),
            (fitting({"$ref": "#/$defs/gone"}), "not in it"),
            (fitting({"type": "thing"}), "no valid JSON Schema"),
            (fitting({"pattern": "("}), "no valid JSON Schema"),
            ({"type": "json_schema"}, "give `json_schema`"),
            ({"type": "yaml"}, "response_format.type"),
        ]:
            with pytest.raises(openai.BadRequestError, match=fault):
                await create(api, "go", response_format=wanted)
        with pytest.raises(ValueError, match="Unresolvable"):
            await json_schema.json_in('{"n": 1}', {"$schema": url, "$ref": url})
    assert (fetched, model.requests) == ([], [])


@pytest.mark.slow
async def test_a_pattern_that_would_take_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr(json_schema, "_SECONDS", 2)
    with pytest.raises(ValueError, match="longer than the limit"):
        await json_schema.json_in(json.dumps("a" * 60 + "!"), {"pattern": "^(a+)+$"})
