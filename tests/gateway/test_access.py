import asyncio
from contextlib import AsyncExitStack

import pytest
from aiohttp import DummyCookieJar, WSServerHandshakeError, web
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from kt_gateway.http.access import Access, add_security_headers
from tests.waiting import SkippingClock

TOKEN = "the-gateways-tökén"
BEARER = {"Authorization": f"Bearer {TOKEN}"}


async def anything(request):
    if "Upgrade" in request.headers:
        await (socket := web.WebSocketResponse()).prepare(request)
        return socket
    if request.path == "/missing":
        raise web.HTTPNotFound
    return web.Response(text="inside")


@pytest.fixture
def clock():
    return SkippingClock()


@pytest.fixture
async def serve(clock):
    async def serve(token=TOKEN, public_url=None, on_prepare=()):
        access = Access(token, public_url, clock)
        app = web.Application(middlewares=[access.middleware])
        app.on_response_prepare.extend(on_prepare)
        app.add_routes([*access.routes(), web.route("*", "/{path:.*}", anything)])
        client = TestClient(TestServer(app), cookie_jar=DummyCookieJar())
        return access, await stack.enter_async_context(client)

    async with AsyncExitStack() as stack:
        yield serve


async def sign_in(access, client):
    response = await client.get(access.sign_in_path(), allow_redirects=False)
    [cookie] = response.cookies.values()
    return cookie


def sending(cookie, **headers):
    return {"Cookie": f"{cookie.key}={cookie.value}", **headers}


async def test_only_the_listed_paths_are_open(serve):
    _, client = await serve()
    for path in ("/healthz", "/readyz", "/login", "/login.css", "/platforms/my-bot"):
        assert (await client.get(path)).status == 200, path
    closed = ["/", "/chat/socket", "/healthz/", "/healthz%0A", "/loginx", "/platforms/"]
    for path in [*closed, "/platforms/a/b", "/platforms%2Fa", "/platforms/../api"]:
        response = await client.session.get(URL(f"{client.make_url('')}{path}", encoded=True))
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer"), path


async def test_the_token_opens_everything_from_any_origin(serve):
    _, client = await serve()
    response = await client.post("/api", headers=BEARER | {"Origin": "http://other.test"})
    assert await response.text() == "inside"


@pytest.mark.parametrize("given", ["Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN])
async def test_anything_but_the_token_is_refused(serve, given):
    _, client = await serve()
    assert (await client.get("/", headers={"Authorization": given})).status == 401


async def test_bytes_that_are_not_text_are_refused_like_any_wrong_secret(serve):
    access, client = await serve()
    name = (await sign_in(access, client)).key.encode()
    for header in (b"Authorization: Bearer \xff\xfe", b"Cookie: %s=\xff\xfe" % name):
        reader, writer = await asyncio.open_connection(client.host, client.port)
        writer.write(b"GET / HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n" % header)
        assert b" 401 " in await reader.readline()
        writer.close()
    assert (await client.get("/login?code=%FF%C3%A9")).status == 401
    assert (await client.post("/login", data=b"token=\xff%FF")).status == 401


def test_a_blank_token_is_not_accepted_as_one(clock):
    with pytest.raises(ValueError, match="blank"):
        Access(" ", None, clock)


async def test_the_link_holds_no_token_and_signs_in_for_an_hour(serve, clock):
    access, client = await serve("plain-token")
    path = access.sign_in_path()
    assert "plain-token" not in path
    clock.skip(3000)
    response = await client.get(path, allow_redirects=False)
    [cookie] = response.cookies.values()
    assert (response.status, response.headers["Location"]) == (303, "./")
    assert await (await client.get("/", headers=sending(cookie))).text() == "inside"

    clock.skip(601)
    response = await client.get(path)
    assert (response.status, len(response.cookies)) == (401, 0)
    assert "expired" in await response.text()
    assert await (await client.get(path, headers=sending(cookie))).text() == "inside"


async def test_a_browser_gets_a_form_that_says_where_the_token_is(serve):
    _, client = await serve()
    response = await client.get("/chat/files/1", headers={"Accept": "text/html,*/*"})
    page = await response.text()
    assert response.status == 401
    assert 'action="../../login"' in page
    assert "http.token" in page
    assert "data folder" in page


async def test_the_form_takes_the_token_as_pasted_and_nothing_else(serve):
    _, client = await serve()
    for fields in ({"token": "wrong"}, {"token": ""}, {}):
        response = await client.post("/login", data=fields)
        assert (response.status, len(response.cookies)) == (401, 0)
    response = await client.post("/login", data={"token": f" {TOKEN}\n"}, allow_redirects=False)
    [cookie] = response.cookies.values()
    assert (await client.get("/", headers=sending(cookie))).status == 200


async def test_the_cookie_outlives_a_restart_and_belongs_to_one_token(serve):
    cookie = await sign_in(*await serve("plain-token"))
    assert "plain-token" not in cookie.OutputString()
    _, restarted = await serve("plain-token")
    assert (await restarted.get("/", headers=sending(cookie))).status == 200
    as_token = {"Authorization": f"Bearer {cookie.value}"}
    assert (await restarted.get("/", headers=as_token)).status == 401

    access, other = await serve("another-token")
    name = (await sign_in(access, other)).key
    assert name != cookie.key
    assert (await other.get("/", headers={"Cookie": f"{name}={cookie.value}"})).status == 401


@pytest.mark.parametrize(("public_url", "secure"), [(None, False), ("https://bot.test", True)])
async def test_the_cookie_is_kept_from_scripts_and_other_sites(serve, public_url, secure):
    cookie = await sign_in(*await serve(public_url=public_url))
    assert (cookie["httponly"], cookie["samesite"], bool(cookie["secure"])) == (True, "Lax", secure)


async def test_a_cookie_acts_only_for_our_own_pages(serve):
    access, client = await serve(public_url="https://Bot.test:443/kt")
    cookie = await sign_in(access, client)
    for origin in (f"http://{client.host}:{client.port}", "https://bot.test"):
        headers = sending(cookie, Origin=origin)
        assert (await client.post("/api", headers=headers)).status == 200
        await (await client.ws_connect("/socket", headers=headers)).close()
    others = [f"http://{client.host}:1", "http://bot.test", "https://bot.test.other.test", "null"]
    for headers in [sending(cookie), *(sending(cookie, Origin=origin) for origin in others)]:
        assert (await client.post("/api", headers=headers)).status == 403
        with pytest.raises(WSServerHandshakeError, match="403"):
            await client.ws_connect("/socket", headers=headers)


async def test_answers_refusals_and_errors_all_carry_the_security_headers(serve):
    _, client = await serve()
    for path, headers in [("/", BEARER), ("/", {}), ("/missing", BEARER), ("/login.css", {})]:
        response = await client.get(path, headers=headers)
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert "unsafe" not in response.headers["Content-Security-Policy"]
        assert response.headers["X-Content-Type-Options"] == "nosniff"


async def test_the_hook_gives_the_headers_to_a_response_that_begins_in_its_handler(serve):
    _, client = await serve(on_prepare=[add_security_headers])
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    async with client.get("/socket", headers=BEARER | upgrade) as response:
        assert (response.status, response.headers["X-Frame-Options"]) == (101, "DENY")
