"""The check of traffic can fail, in each way that it claims to."""

import json
from dataclasses import replace

import aiohttp
import pytest
from aiohttp import web

from tests.emulators import traffic
from tests.emulators.server import Server
from tests.specs import slack_manifest
from tests.specs.__main__ import main, passes
from tests.specs.openapi import OpenApi
from tests.specs.service import Allowed, Service

NOTE = {"schema": {"$ref": "#/components/schemas/Note"}}
SPEC = {
    "components": {
        "schemas": {"Note": {"required": ["id"], "properties": {"id": {"type": "string"}}}}
    },
    "paths": {
        "/notes/{book}": {
            "parameters": [{"name": "book", "in": "path", "schema": {"type": "integer"}}],
            "post": {
                "requestBody": {"required": True, "content": {"application/json": NOTE}},
                "responses": {
                    "200": {"content": {"application/json": NOTE, "text/event-stream": NOTE}}
                },
            },
        }
    },
}
SERVICE = Service("notes.json", "", lambda spec, seen: OpenApi(spec).check(seen), selects=bool)
GOOD = traffic.Exchange(
    ["Server"], "test_one", "POST", "/notes/1", {}, "application/json", {"id": "1"},
    200, "application/json", '{"id": "2"}',
)  # fmt: skip
BAD = replace(GOOD, request={"id": 1})


@pytest.mark.parametrize(
    ("change", "failure"),
    [
        ({"request": {"id": 1}}, "request $.id: 1 is not of type 'string'"),
        ({"request_type": ""}, "request: has no body"),
        ({"path": "/other"}, "POST /other: is not in the spec"),
        ({"path": "/notes/one"}, "parameter book $: 'one' is not of type 'integer'"),
        ({"query": {"page": "1"}}, "parameter page: is not in the spec"),
        ({"answer": "{}"}, "answer 200 $: 'id' is a required property"),
        ({"status": 201}, "the status is not in the spec"),
        ({"answer_type": "text/html"}, "text/html is not in the spec"),
        ({"answer_type": "text/event-stream", "answer": "data: {}\n\n"}, "'id' is a required"),
        ({"malformed": True, "answer": "{}", "request": {}}, "request $: 'id' is a required"),
    ],
)
def test_a_mismatch_fails(change, failure):
    [line] = SERVICE.failures(SPEC, [GOOD, replace(GOOD, **change)])
    assert failure in line


def test_no_traffic_fails():
    assert SERVICE.failures(SPEC, []) == ["No traffic was recorded."]


def test_an_exception_covers_only_its_tests_and_must_be_needed():
    service = replace(SERVICE, exceptions=(Allowed(r"\$\.id", "A reason.", test="one"),))
    assert service.failures(SPEC, [BAD]) == []
    assert len(service.failures(SPEC, [BAD, replace(BAD, test="test_two")])) == 1
    assert service.failures(SPEC, [GOOD]) == [r"Nothing needs the exception \$\.id"]


def test_one_of_can_be_taken_as_any_of():
    both = {"oneOf": [{"type": "integer"}, {"type": "number"}]}
    lenient = OpenApi(SPEC, one_of_as_any_of=True)
    assert any(OpenApi(SPEC).problems(both, 1, ""))
    assert not any(lenient.problems(both, 1, "")) and any(lenient.problems(both, "1", ""))


@pytest.mark.slow
def test_failing_suites_fail(tmp_path, capsys):
    (tmp_path / "notes.json").write_text(json.dumps(SPEC))
    (suite := tmp_path / "test_no.py").write_text("def test_no():\n    assert False\n")
    assert not passes("notes", replace(SERVICE, suites=(str(suite),)), tmp_path)
    assert "Its suites failed." in capsys.readouterr().out


def test_the_manifest_is_held_to_the_schema(tmp_path, capsys):
    (tmp_path / slack_manifest.SERVICE.file).write_text('{"required": ["absent"]}')
    assert main(["--specs", str(tmp_path), "slack_manifest"]) == 1
    assert "'absent' is a required property" in capsys.readouterr().out


def test_without_specs_it_says_where_they_are_published(capsys):
    assert main(["--specs", "", "discord"]) == 2
    assert "discord.json, from https://github.com/discord/" in capsys.readouterr().err


async def test_a_stream_is_recorded_with_its_request(tmp_path, monkeypatch):
    async def stream(request):
        traffic.mark_malformed(request)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        await response.write(b"data: " + await request.read() + b"\n\n")
        return response

    monkeypatch.delenv(traffic.VARIABLE, raising=False)
    assert not Server().app.middlewares
    monkeypatch.setenv(traffic.VARIABLE, str(path := tmp_path / "traffic"))
    server = Server()
    server.app.router.add_post("/notes", stream)
    async with server, aiohttp.ClientSession() as http:
        await (await http.post(f"{server.url}/notes", json={"id": 1})).read()
    [seen] = traffic.read(path)
    assert (seen.request, seen.events(), seen.malformed) == ({"id": 1}, ['{"id": 1}'], True)
    assert seen.test.endswith("test_a_stream_is_recorded_with_its_request")
