"""Invitations, passwords, tokens, the admin password and the audit log."""

import asyncio
import json
import re

import aiohttp
import pytest

from kt_engine.session.parties import Audience
from kt_engine.store.notes import Notes
from kt_gateway.members import admin_password, passwords
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.roster import Roster
from tests.end_to_end.process import Process
from tests.visitors import PASSWORD


async def logged(site):
    return [(r.who, r.action, r.outcome) for r in await AuditLog(site.world.store).latest(100)]


async def test_an_invitation_works_once_and_within_a_week(site):
    await site.start()
    operator = await site.operator()
    codes = [
        json.loads((await operator.act("/members", name=name)).text)["link"].partition(
            "/join?code="
        )[2]
        for name in (" Ana ", "ben")
    ]
    assert 'value="ana"' in (await site.stranger().get(f"/join?code={codes[0]}")).text
    short = await site.stranger().post("/join", code=codes[0], password="short")
    assert (short.status, "from 10 to" in short.text) == (400, True)
    both = [site.stranger().post("/join", code=codes[0], password=PASSWORD) for _ in range(2)]
    assert sorted(answer.status for answer in await asyncio.gather(*both)) == [303, 404]
    site.world.clock.skip(7 * 86400)
    assert (await site.stranger().post("/join", code=codes[1], password=PASSWORD)).status == 404

    [member] = await Roster(site.world.store).members()
    assert (member.name, member.password_hash[:10]) == ("ana", "$argon2id$")
    assert ("operator", "POST /members", "invited ana") in await logged(site)
    typed_otherwise = PASSWORD.replace("é", "e\u0301") + " "
    assert (
        await site.stranger().post("/login", name="ANA", password=typed_otherwise)
    ).status == 303


async def test_a_name_is_plain_and_never_passes_to_someone_else_unasked(site):
    await site.start()
    operator, before = await site.operator(), await site.member("ana")
    for name in ("", "operator", "a@worker", "<b>", "chat:ana", "a" * 33):
        assert (await operator.act("/members", name=name)).status == 400, name
    assert "joined before" in (await operator.act("/members", name="ana")).text
    after = await site.member("ana", again=True)
    assert [(await each.get("/chat")).status for each in (before, after)] == [401, 200]
    await operator.post("/members/ana/remove")
    assert "joined before" in (await operator.act("/members", name="ana")).text
    assert (await site.stranger().post("/login", name="ana", password=PASSWORD)).status == 401


async def test_guessing_a_password_is_limited_by_the_address_that_the_proxy_gives(site):
    await site.start(http={"public_url": "http://bot.test"})
    await site.member("ana")

    async def sign_in(forwarded, password):
        headers = {"X-Forwarded-For": forwarded}
        return (await site.stranger().post("/login", headers, name="ana", password=password)).status

    burst = await asyncio.gather(*(sign_in(f"10.0.0.{n}, 192.0.2.1", "wrong") for n in range(12)))
    assert sorted(burst) == [401] * 10 + [429] * 2
    assert [await sign_in(f"192.0.2.{n}", PASSWORD) for n in (1, 2)] == [429, 303]
    site.world.clock.skip(600)
    assert await sign_in("192.0.2.1", PASSWORD) == 303


async def test_an_address_is_refused_only_after_wrong_passwords_for_many_names(site, monkeypatch):
    await site.start()
    await site.member("ana")
    monkeypatch.setattr(passwords, "_hash", lambda password: "")  # It is slow on purpose.

    async def sign_in(name, password="wrong"):
        return (await site.stranger().post("/login", name=name, password=password)).status

    assert [await sign_in("ben") for _ in range(11)] == [401] * 10 + [429]
    assert await sign_in("ana", PASSWORD) == 303
    assert {await sign_in(f"user{n}") for n in range(40)} == {401}
    assert await sign_in("ana", PASSWORD) == 429


async def test_erasing_a_removed_member_takes_all_of_theirs_and_nothing_of_anothers(site):
    await site.start()
    store, folder, audiences = site.world.store, site.world.gateway.services.folder, []
    for name in ("ana", "ben"):
        await (await (await site.member(name)).chat()).ask(f"from-{name}", f"re from-{name}")
        audiences.append(audience := Audience("person", (await Roster(store).member(name)).person))
        folder.workspace(audience).mkdir(parents=True, exist_ok=True)
        await Notes(store).put(audience, "worker", "drink", "Tea", 10)
    refused = await site.script().post("/members/ana/erase")
    assert (refused.status, "removed first" in refused.text) == (404, True)
    for step in ("remove", "erase"):
        assert (await site.script().post(f"/members/ana/{step}")).status == 200
    for audience, is_kept in zip(audiences, (False, True), strict=True):
        assert await store.sessions.any_of(audience) is is_kept
        assert bool(await Notes(store).read((audience,))) is is_kept
        assert folder.workspace(audience).exists() is is_kept
    assert await Roster(store).removed() == []
    assert "from-ana" not in str((await (await site.member("ana", again=True)).chat()).hello)
    await site.script().post("/members/ana/remove")
    assert [member.name for member in await Roster(store).removed()] == ["ana"]


async def test_a_new_password_needs_the_old_one_and_signs_out_other_browsers(site):
    await site.start()
    ana, phone = await site.member("ana"), site.stranger()
    await phone.post("/login", name="ana", password=PASSWORD)
    assert (await ana.act("/account/password", current="wrong", new="a" * 10)).status == 400
    assert (await phone.get("/chat")).status == 200
    assert (await ana.act("/account/password", current=PASSWORD, new="a" * 10)).status == 200
    assert [(await each.get("/chat")).status for each in (ana, phone)] == [200, 401]
    assert (await phone.post("/login", name="ana", password="a" * 10)).status == 303


async def test_a_token_chats_as_its_member_makes_no_other_and_ends_when_revoked(site):
    await site.start()
    ana = await site.member("ana")
    made = await ana.act("/account/tokens", label="<b>script</b>")
    script, page = site.script(token := json.loads(made.text)["token"]), await ana.get("/account")
    assert "<b>script" not in page.text and token not in page.text
    run = json.loads((await script.send("hello")).text)
    assert run["reply"] == "re hello"
    assert (await ana.get(f"/api/sessions/{run['session']}")).status == 200
    assert (await script.act("/account/tokens", label="more")).status == 403

    async with script.open("GET", f"/api/sessions/{run['session']}/events") as stream:
        await ana.post("/" + re.search(r"account/sign-ins/\w+/revoke", page.text)[0])
        assert (await script.get("/api/sessions")).status == 401
        rest = asyncio.create_task(stream.read())
        await site.world.clock.skip_until(rest.done)
        with pytest.raises(aiohttp.ClientPayloadError):
            await rest


async def test_removing_a_member_closes_their_socket_and_no_one_elses(site):
    await site.start()
    ana, ben = [await (await site.member(name)).chat() for name in ("ana", "ben")]
    await site.script().post("/members/ana/remove")
    last = asyncio.create_task(ana.raw.receive())
    await site.world.clock.skip_until(last.done)
    assert last.result().type in (aiohttp.WSMsgType.CLOSED, aiohttp.WSMsgType.ERROR)
    await ben.ask("still here", "re here")


async def test_the_admin_password_unlocks_one_browser_for_a_while(site):
    await site.start()
    await admin_password.change(site.world.store.database, PASSWORD)
    browser, other = await site.operator(), await site.operator()
    assert 'href="./unlock?then=members"' in (await browser.get("/members")).text
    assert 'name="then" value="members"' in (await browser.get("/unlock?then=members")).text
    assert (await browser.post("/unlock", password="wrong")).status == 403
    unlocked = await browser.post("/unlock", password=PASSWORD, then="members")
    assert unlocked.headers["Location"] == "./members"
    assert [(await b.act("/members", name="ana")).status for b in (browser, other)] == [200, 403]
    site.world.clock.skip(15 * 60)
    assert (await browser.act("/members", name="ana")).status == 403
    await browser.post("/unlock", password=PASSWORD)
    await admin_password.change(site.world.store.database, "another password")
    assert (await browser.act("/members", name="ana")).status == 403
    assert ("operator", "give the admin password", "refused") in await logged(site)


@pytest.mark.slow
async def test_a_script_gives_the_admin_password_in_a_header_and_chats_without_it(site):
    await site.start()
    await admin_password.change(site.world.store.database, PASSWORD)
    assert json.loads((await site.script().send("hello")).text)["reply"] == "re hello"

    async def invite(visitor, password):
        return (await visitor.act("/members", {"X-Admin-Password": password}, name="ana")).status

    assert {await invite(site.stranger(), "wrong") for _ in range(11)} == {401}
    assert await invite(site.script(), PASSWORD) == 200
    assert [await invite(site.script(), "wrong") for _ in range(11)] == [403] * 10 + [429]


async def test_the_audit_log_keeps_a_requests_text_to_one_line_and_off_the_page(site):
    await site.start()
    await site.script().post("/members/%3Cb%3Ex%0Ay%1B/remove?secret=1")
    assert await logged(site) == [
        ("operator", r"POST /members/<b>x\ny\x1b/remove", "refused (404)")
    ]
    assert "<b>x" not in (await site.script().get("/members")).text


@pytest.mark.slow
async def test_the_command_line_manages_all_this_while_the_gateway_runs(site):
    await site.start(routes=[{"platform": "telegram", "creature": "worker"}])
    run = Process(site.world.folder).run
    invited = (await run("members", "invite", "ana")).output
    assert "{platform: web, who: ana, creature: worker}" in invited
    code = re.search(r"/join\?code=(\S+)", invited)[1]
    await (ana := site.stranger()).post("/join", code=code, password=PASSWORD)
    script = site.script((await run("members", "tokens", "ana", "--add", "cron")).output.strip())
    assert (await script.get("/api/sessions")).status == 200
    await run("members", "invite", "ana", "--again")
    assert [(await run("members", "withdraw", "ana")).code == 0 for _ in range(2)] == [True, False]
    assert (await script.get("/api/sessions")).status == 200
    assert (await run("members", "remove", "ana")).code == 0
    assert "web:ana are erased" in (await run("members", "erase", "ana", "--yes")).output
    assert [(await each.get("/api/sessions")).status for each in (ana, script)] == [401, 401]
    actions = [record["action"] for record in json.loads((await run("audit", "--json")).output)]
    assert (actions[0], actions[-1]) == ("invite ana", "erase ana")


async def test_a_sign_in_under_way_does_not_outlast_a_new_password(site, monkeypatch):
    await site.start()
    ana, matches = await site.member("ana"), passwords.matches

    async def as_it_is_changed(*given):
        await Roster(site.world.store).change_password("ana", "another long one", keeping="")
        return await matches(*given)

    monkeypatch.setattr(passwords, "matches", as_it_is_changed)
    assert (await ana.post("/login", name="ana", password=PASSWORD)).status == 401
    assert (await ana.get("/api/sessions")).status == 401
