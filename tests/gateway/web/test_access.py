"""The host token, the printed link, cookies, origins and hosts."""

import asyncio

import pytest
from aiohttp import WSServerHandshakeError

from tests.visitors import PAGE, PASSWORD, TOKEN, visiting


@pytest.fixture
async def site(world):
    async with visiting(world) as site:
        yield site


async def test_only_the_listed_paths_are_open(site):
    await site.start()
    for path in ("/healthz", "/readyz", "/login", "/static/studio.css"):
        assert (await site.stranger().get(path)).status == 200, path
    closed = ["/", "/chat/socket", "/healthz/", "/healthz%0A", "/loginx", "/platforms/"]
    for path in [*closed, "/platforms/a/b", "/platforms%2Fa", "/platforms/../api"]:
        answer = await site.stranger().get(path)
        assert (answer.status, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), path


@pytest.mark.parametrize("http", [{}, {"host": " ", "token": " "}])
async def test_a_fresh_gateway_is_on_loopback_and_has_no_secret_but_its_own(site, http):
    await site.world.start(http={"port": 0, **http})
    assert site.world.gateway.services.settings.http.host == "127.0.0.1"
    token = (site.world.folder / "data/token").read_text()
    assert len(token) > 40
    assert (await site.script(token).get("/api/sessions")).status == 200
    assert (await site.script("").get("/api/sessions")).status == 401
    for fields in [
        {},
        {"token": " "},
        {"name": "operator"},
        {"name": "admin", "password": "admin"},
    ]:
        answer = await site.stranger().post("/login", **fields)
        assert (answer.status, len(answer.cookies)) == (401, 0)


async def test_the_token_and_nothing_else_opens_everything_from_any_origin(site):
    await site.start()
    elsewhere = {"Origin": "http://other.test", "Host": "bot.example.test"}
    assert (await site.script().act("/members", elsewhere, name="ana")).status == 200
    for given in ["Bearer", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}", TOKEN, "Bearer ktm_"]:
        assert (await site.stranger(Authorization=given).get("/chat")).status == 401


async def test_bytes_that_are_not_text_are_refused_like_any_wrong_secret(site):
    await site.start()
    name = (await site.operator()).headers["Cookie"].partition("=")[0].encode()
    for header in (b"Authorization: Bearer ktm_\xff\xfe", b"Cookie: %s=\xff\xfe" % name):
        reader, writer = await asyncio.open_connection(*site.url[7:].split(":"))
        writer.write(b"GET / HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n" % header)
        assert b" 401 " in await reader.readline()
        writer.close()
    assert (await site.stranger().get("/login?code=%FF%C3%A9")).status == 401
    assert (await site.stranger().get("/join?code=%FF%00")).status == 404
    for body in (b"token=\xff%FF", b"name=\xff%00&password=%FF"):
        assert (await site.stranger().request("POST", "/login", data=body)).status == 401


async def test_the_link_holds_no_token_and_leads_to_the_chat_for_an_hour(site):
    await site.start(http={"token": "plain-token"})
    assert "plain-token" not in site.link
    site.world.clock.skip(3000)
    answer = await (browser := site.stranger()).get(site.link)
    assert (answer.status, answer.headers["Location"]) == (303, "./chat")
    assert (await browser.get("/chat")).status == 200

    site.world.clock.skip(601)
    answer = await site.stranger().get(site.link)
    assert (answer.status, len(answer.cookies)) == (401, 0)
    assert "expired" in answer.text
    assert (await browser.get(site.link)).status == 303


async def test_the_form_says_where_the_token_is_takes_it_as_pasted_and_leads_back(site):
    await site.start()
    form = await (browser := site.stranger()).get("/chat/files/1?a=b", PAGE)
    assert form.status == 401
    for part in ('action="../../login"', 'value="chat/files/1?a=b"', "http.token", "data folder"):
        assert part in form.text
    for then, location in [("sessions?q=a", "./sessions?q=a"), ("//other.test", ".///other.test")]:
        answer = await browser.post("/login", token=f" {TOKEN}\n", then=then)
        assert answer.headers["Location"] == location
    assert (await browser.post("/login", token=TOKEN, then="a\r\nb")).headers["Location"] == "./"
    assert (await browser.get("/chat")).status == 200


async def test_wrong_tokens_are_limited_and_shut_out_neither_the_token_nor_the_link(site):
    await site.start()
    answers = [await site.stranger().post("/login", token="wrong") for _ in range(11)]
    assert [answer.status for answer in answers] == [401] * 10 + [429]
    assert 0 < int(answers[-1].headers["Retry-After"]) <= 600
    assert (await site.stranger().get("/join?code=wrong")).status == 429
    assert (await site.stranger().post("/login", token=TOKEN)).status == 303
    await site.operator()


async def test_the_cookie_outlives_a_restart_and_belongs_to_one_token(site):
    await site.start()
    browser = await site.operator()
    name, _, value = browser.headers["Cookie"].partition("=")
    await site.start()
    assert (await browser.get("/chat")).status == 200
    assert (await site.script(value).get("/chat")).status == 401
    assert value not in str(await site.world.store.database.query("SELECT * FROM sign_ins"))

    await site.start(http={"token": "another-token"})
    other_name = (await site.operator()).headers["Cookie"].partition("=")[0]
    assert other_name != name
    assert (await site.stranger(Cookie=f"{other_name}={value}").get("/chat")).status == 401


async def test_a_cookie_ends_with_signing_out_or_after_a_year(site):
    await site.start()
    leaving, staying = await site.operator(), await site.operator()
    copy = site.stranger(**leaving.headers)
    await leaving.post("/logout")
    assert [(await each.get("/chat")).status for each in (copy, staying)] == [401, 200]
    site.world.clock.skip(366 * 86400)
    assert (await staying.get("/chat")).status == 401


@pytest.mark.parametrize(("public_url", "secure"), [(None, False), ("https://bot.test", True)])
async def test_the_cookie_is_kept_from_scripts_and_other_sites(site, public_url, secure):
    await site.start(http={"public_url": public_url})
    [cookie] = (await site.stranger().get(site.link)).cookies.values()
    assert (cookie["httponly"], cookie["samesite"], bool(cookie["secure"])) == (True, "Lax", secure)


async def test_a_cookie_acts_only_for_our_own_pages(site):
    await site.start(http={"public_url": "https://Bot.test:443/kt"})
    browser = await site.operator()
    for origin in (site.url, "https://bot.test"):
        assert (await browser.act("/members", {"Origin": origin}, name="ana")).status == 200
        await browser.chat(headers={"Origin": origin})
    others = ["http://127.0.0.1:1", "http://bot.test", "https://bot.test.other.test", "null"]
    for origin in (None, *others):
        assert (await browser.act("/members", {"Origin": origin}, name="ana")).status == 403
        with pytest.raises(WSServerHandshakeError, match="403"):
            await browser.chat(headers={"Origin": origin})
    assert (await site.stranger(Origin=others[0]).post("/login", token=TOKEN)).status == 403


async def test_under_an_unknown_name_only_the_token_gets_in(site):
    await site.start(http={"public_url": "https://bot.test"}, studio={"hosts": " Nas.Test:80"})
    ana, operator = await site.member("ana"), await site.operator()
    for host in ("bot.test", "NAS.test.:8750", "192.168.1.5:8750", "[::1]:1", "pi", "pi.local"):
        assert (await ana.get("/chat", {"Host": host})).status == 200, host

    rebound = {"Host": "other.test:8750", "Origin": "http://other.test:8750"}
    for browser in (ana, operator):
        assert (await browser.get("/chat", rebound)).status == 403
        with pytest.raises(WSServerHandshakeError, match="403"):
            await browser.chat(headers=rebound)
    refused = await site.stranger(**rebound).post("/login", name="ana", password=PASSWORD)
    assert (refused.status, "studio.hosts" in refused.text) == (403, True)
    assert (await site.stranger(**rebound).get("/join?code=a")).status == 403
    await (await site.operator(**rebound)).chat()  # as behind a proxy that the config leaves out


async def test_answers_refusals_errors_and_sockets_all_carry_the_security_headers(site):
    await site.start()
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "A" * 22 + "==",
    }
    for visitor, path, headers, status in [
        (site.script(), "/chat", {}, 200),
        (site.stranger(), "/chat", {}, 401),
        (site.script(), "/missing", {}, 404),
        (site.stranger(), "/static/studio.css", {}, 200),
        (site.script(), "/chat/socket", upgrade, 101),
    ]:
        async with visitor.open("GET", path, headers) as response:
            assert response.status == status
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            assert "unsafe" not in response.headers["Content-Security-Policy"]
            assert response.headers["X-Content-Type-Options"] == "nosniff"
            assert response.headers["X-Frame-Options"] == "DENY"
