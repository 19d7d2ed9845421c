"""Each person's browser chats: whom they reach, what they keep apart, and the files in them."""

import json

import pytest
from aiohttp import WSServerHandshakeError

from kt_engine.store.database import Statement
from kt_gateway.chat.commands.registry import COMMANDS, Command
from kt_gateway.config.destinations import parse_destination
from kt_gateway.members import admin_password
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.roster import Roster
from tests.emulators.models import calls
from tests.visitors import PASSWORD
from tests.world import heard, relay


def texts(chat):
    return [entry["text"] for entry in chat.hello["entries"]]


async def test_the_operator_has_a_chat_with_each_creature_and_keeps_the_one_from_before(
    site, model
):
    await site.start()
    body = json.dumps({"id": "0" * 24, "author": "bot", "at": 1, "text": "from before"})
    sql = "INSERT INTO browser_messages (id, thread, author, body) VALUES (?, '', 'bot', ?)"
    await site.world.store.database.commit(Statement(sql, ["0" * 24, body]))
    operator = await site.operator()
    await (await operator.chat()).ask("one", "re one")
    await (await operator.chat("?creature=other")).ask("two", "re two")
    assert "one" not in heard(model.requests[-1]).split()
    assert texts(await operator.chat("?creature=worker"))[:2] == ["from before", "one"]
    assert texts(await operator.chat("?creature=other"))[0] == "two"
    sessions = json.loads((await operator.get("/api/sessions")).text)["items"]
    assert [session["creature"] for session in sessions] == ["other", "worker"]
    assert (await operator.get("/chat/nobody")).status == 404


async def test_a_member_reaches_only_the_creatures_of_their_route(site):
    await site.start(routes=[{"platform": "web", "who": "ana", "creature": "other"}])
    ana, ben = await site.member("ana"), await site.member("ben")
    await (await ana.chat()).ask("/help", "I am other")
    assert [(await ana.send("hi", name)).status for name in ("other", "worker")] == [202, 404]
    for path in ("/chat", "/v1/models", "/api/creatures"):
        assert "worker" not in (await ana.get(path)).text
    assert (await ana.upload([("a.txt", b"a")], query="?creature=worker")).status == 404
    with pytest.raises(WSServerHandshakeError, match="404"):
        await ana.chat("?creature=worker")

    assert "No one to talk to" in (await ben.get("/chat")).text
    assert (await ben.send("hi")).status == 404
    with pytest.raises(WSServerHandshakeError, match="403"):
        await ben.chat()
    await (await (await site.operator()).chat()).ask("/help", "I am worker")


async def test_a_member_cannot_write_into_or_draw_from_anothers_chat(site):
    await site.start()
    ana, ben = await site.member("ana"), await site.member("ben")
    hers, his = await ana.chat(), await ben.chat()
    await hers.ask("marzipan", "re marzipan")
    root = await hers.say("/btw why")
    await hers.hears("re why")

    await his.say("mine", id=root)
    assert await his.raw.receive_json() == {
        "type": "error",
        "id": root,
        "reason": "That id is taken. Send the message again.",
    }
    assert (await ben.upload([("a.txt", b"a")], id=root)).status == 400
    assert (await ana.get(f"/chat/files/{root}/0")).status == 404
    await his.say("mine", thread=root)
    await his.hears("no such side thread")
    await his.raw.send_json({"type": "earlier", "thread": root})
    await his.hears("no such side thread")
    await his.ask("/sessions", "no conversations yet")
    with pytest.raises(WSServerHandshakeError, match="403"):
        await ben.chat("?user=ana")  # a page that was left open when someone else signed in


async def test_a_members_gated_call_waits_for_the_operator_and_their_admin_password(site, model):
    await site.start(creatures=site.world.creature(require_approval=["whoami"]))
    await admin_password.change(site.world.store.database, PASSWORD)
    operator = await site.operator()
    ana, desk = await (await site.member("ana")).chat(), await operator.chat()
    model.script(calls("whoami"))
    model.respond = relay
    await ana.ask("go", "I need approval")
    allow = (await desk.hears("May I run"))["entry"]["buttons"][0]["command"]
    await ana.ask(allow, "Only an approver")
    await ana.ask("/pair", "You may not")
    for spelling in (allow, f" !APPROVE\n{allow.split()[1]}"):
        await desk.ask(spelling, "needs the admin password")
    await operator.post("/unlock", password=PASSWORD)
    await desk.say(allow)
    await ana.hears("got ")
    [verdict, record] = await AuditLog(site.world.store).latest(2)
    assert (record.who, record.action, record.outcome) == ("operator", allow, "passed on")
    assert (verdict.who, verdict.outcome) == ("operator", "allowed once: whoami for web:ana")


@pytest.mark.parametrize("text", ["/erase yes", "/link", "/link ABCDEFGH yes", "/brandnew"])
async def test_a_locked_operators_command_changes_nothing_and_is_audited(site, text, monkeypatch):
    monkeypatch.setitem(COMMANDS, "brandnew", Command("It names no policy", COMMANDS["new"].run))
    await site.start()
    await admin_password.change(site.world.store.database, PASSWORD)
    page = await (await site.operator()).chat()
    await page.ask("one", "re one")
    await page.ask(text, "needs the admin password")
    [record] = await AuditLog(site.world.store).latest(1)
    assert (record.action, record.outcome) == (text, "refused")
    await page.ask("/sessions", "one")


async def test_the_chat_and_the_api_draw_on_one_budget_which_is_the_members_own(site):
    await site.start(budgets={"per_user": {"tokens_per_day": 1}})
    ana, ben = await site.member("ana"), await site.member("ben")
    await (await ana.chat()).ask("one", "re one")
    assert "budget" in json.loads((await ana.send("two")).text)["error"]
    assert json.loads((await ben.send("one")).text)["reply"] == "re one"
    await (await ben.chat()).ask("two", "budget")


async def test_files_go_with_their_message_and_come_back_only_as_attachments(site, model):
    await site.start()
    chat = await (ana := await site.member("ana")).chat()
    files = [("notes.txt", b"the first"), ('../é "<b>"\n.html', b"<script>the second")]
    for _ in range(2):
        assert (await ana.upload(files, "Read\r\nthese", id="a" * 32)).status == 204
    entry = (await chat.hears("attached"))["entry"]
    assert [file["name"] for file in entry["attached"]] == ["notes.txt", '../é "<b>".html']
    await chat.hears("re second")
    [request] = model.requests
    assert all(part in heard(request) for part in ("Read\nthese", "the first", "the second"))
    assert len(list(site.world.folder.glob("data/workspaces/*/files/*/*"))) == 2
    answer = await ana.get(f"/chat/files/{entry['id']}/1")
    assert (answer.text, answer.headers["Content-Type"]) == (
        "<script>the second",
        "application/octet-stream",
    )
    assert answer.headers["Content-Disposition"].startswith("attachment;")


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_an_upload_that_is_too_much_or_malformed_is_explained_and_not_kept(site):
    await site.start()
    operator, half = await site.operator(), b"x" * 10 * 2**20
    for files in ([("a", half), ("b", half + b"x")], [("a", b"")] * 11):
        answer = await operator.upload(files)
        assert (answer.status, "10 files, of 20 MB" in answer.text) == (413, True)
    for kind in ("text/plain", "multipart/form-data", "multipart/form-data; boundary=b"):
        for body in (b"", b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\ncut'):
            headers = {"Content-Type": kind}
            answer = await operator.request("POST", "/chat/files", headers=headers, data=body)
            assert answer.status == 400
    assert (await operator.upload([("a", b"a")], id="short")).status == 400
    assert texts(await operator.chat()) == []


@pytest.mark.slow
async def test_erasing_takes_a_persons_chats_and_uploads_and_no_one_elses(site):
    await site.start(route={"creature": ["worker", "other"]})
    people = {name: await site.member(name) for name in ("an", "ana")}
    people["operator"] = await site.operator()
    for name, person in people.items():
        for query in ("", "?creature=other"):
            chat = await person.chat(query)
            await person.upload([("a.txt", f"of-{name}".encode())], query=query)
            await chat.hears(f"re of-{name}")
    database = site.world.store.database
    for name, uploads_left in [("an", 4), ("operator", 2)]:
        await (await people[name].chat()).ask("/erase yes", "It is done")
        assert texts(await people[name].chat("?creature=other")) == []
        assert "re of-" not in str(texts(await people[name].chat()))
        assert await database.query("SELECT COUNT(*) FROM browser_uploads") == [(uploads_left,)]
        for query in ("", "?creature=other"):
            assert "re of-ana" in texts(await people["ana"].chat(query))[-1]


async def test_a_run_for_a_members_chat_has_their_memory_and_not_the_operators(site):
    await site.start()
    await site.member("ana")
    chats = map(parse_destination, ["web:ana", "web:ana@worker"])
    targets = await site.world.gateway.services.targets.resolve(chats)
    ana = await Roster(site.world.store).member("ana")
    assert {target.audience.id for target in targets} == {ana.person}


async def test_a_member_is_held_to_a_rate(site):
    await site.start()
    chat = await (await site.member("ana")).chat()
    for _ in range(31):
        await chat.say("/help")
    await chat.hears("Too many messages")


async def test_a_message_cut_off_on_its_way_to_a_creature_that_has_gone_holds_up_no_other(site):
    await site.start()
    entry = {"id": "0" * 32, "author": "operator", "at": 1, "text": "hi", "chat": "operator@gone"}
    sql = "INSERT INTO browser_messages (id, thread, author, body) VALUES (?, '', 'operator', ?)"
    await site.world.store.database.commit(Statement(sql, [entry["id"], json.dumps(entry)]))
    await site.start()
    await (await (await site.operator()).chat()).ask("hello", "re hello")


async def test_an_erasure_does_not_have_anothers_old_message_answered_again(site, world, model):
    await site.start()
    ben, ana = await site.member("ben"), await site.member("ana")
    await (await ben.chat()).ask("please deploy", "re deploy")
    await (hers := await ana.chat()).ask("hello", "re hello")
    await hers.ask("/erase yes", "It is done")
    await site.start(route={"creature": "other"})
    await world.at_rest()
    assert len(model.requests) == 2
