"""A server with sessions, on streamable HTTP."""

import asyncio
import ssl
import uuid
from unittest.mock import patch

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer as Site

from kt_engine.tools.tool import ToolError
from kt_engine.util.tls import certificates
from tests.emulators.mcp_server import Toy
from tests.waiting import until

HEADERS = {"Authorization": "Bearer the-right-token"}


class Remote:
    def __init__(self, folder):
        self.toy = Toy(folder)
        self.sessions = set()
        self.expired_status = 404
        self.reachable = True

    async def post(self, request):
        message, session = await request.json(), request.headers.get("Mcp-Session-Id")
        if not self.reachable or message.get("params", {}).get("arguments") == {"drop": True}:
            self.toy.answer(message)
            request.transport.abort()
            return web.Response()
        if request.headers.get("Authorization") != HEADERS["Authorization"]:
            return web.Response(status=401)
        if message["method"] == "initialize":
            self.sessions.add(session := uuid.uuid4().hex)
        if session not in self.sessions:
            return web.Response(status=self.expired_status if session else 400)
        if response := self.toy.answer(message):
            return web.json_response(response, headers={"Mcp-Session-Id": session})
        if "id" in message:
            await asyncio.Event().wait()
        return web.Response(status=202)


@pytest.fixture
async def remote(rig):
    remote, app = Remote(rig.folder), web.Application()
    app.router.add_post("/mcp", remote.post)
    async with Site(app) as site:
        remote.url = str(site.make_url("/mcp"))
        yield remote
        await rig.stop()


async def test_a_refused_token_is_reported_by_its_status(rig, remote):
    server = await rig.start(url=remote.url, headers={"Authorization": "Bearer a-wrong-token"})
    assert "HTTP 401 Unauthorized" in server.status


@pytest.mark.parametrize("status", [404, 400])
async def test_the_first_call_after_a_session_expired_succeeds(rig, remote, status):
    await rig.start(url=remote.url, headers=HEADERS)
    remote.sessions.clear()
    remote.expired_status = status
    assert (await rig.call("delete")).output == "delete {}"
    assert rig.calls() == ["delete"]


async def test_a_session_that_expires_under_a_call_is_replaced(rig, remote):
    await rig.start(url=remote.url, headers=HEADERS)
    hung = asyncio.create_task(rig.call("hang"))
    await until(rig.calls)
    remote.sessions.clear()
    with pytest.raises(ToolError, match="did not run the call: its session expired"):
        await rig.call("delete")
    await rig.call("look")
    with pytest.raises(ToolError, match="cut off"):
        await hung
    assert rig.calls() == ["hang", "look"]


async def test_a_request_that_breaks_fails_alone_and_is_not_sent_again(rig, remote):
    await rig.start(url=remote.url, headers=HEADERS)
    hung = asyncio.create_task(rig.call("hang"))
    await until(rig.calls)
    with pytest.raises(ToolError, match="may or may not"):
        await rig.call("delete", drop=True)
    await rig.call("look")
    assert not hung.done()
    hung.cancel()
    assert rig.calls() == ["hang", "delete", "look"]


async def test_an_unreachable_server_joins_later(rig, remote):
    remote.reachable = False
    server = await rig.start(url=remote.url, headers=HEADERS)
    assert server.status.startswith("down: ")
    remote.reachable = True
    await rig.clock.skip_until(lambda: server.connected)


async def test_connections_share_their_certificates(rig, remote):
    certificates()
    with patch.object(ssl.SSLContext, "load_verify_locations") as load:
        await rig.start(url=remote.url, headers=HEADERS)
        assert (await rig.call("delete")).output == "delete {}"
    assert not load.called
