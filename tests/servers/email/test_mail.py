"""What holds for mail alone, with a whole gateway on a real Dovecot."""

import asyncio
import logging
import re
import time
from dataclasses import replace

import pytest

from kt_adapters import Place, Setup
from kt_adapters.email import SPEC, EmailSettings
from kt_engine.session.parties import Principal
from tests.emulators.models import calls, says
from tests.end_to_end.process import Process
from tests.gateway.cli.test_init import wizard
from tests.gateway.running import submit
from tests.servers.email.dovecot import PASSWORD
from tests.servers.email.driver import Mail, stamp
from tests.waiting import until
from tests.world import heard, relay

REPORT = calls("report", name="März.csv", mime="text/csv", hex="612c62")


def raw(chat, user, text, *headers):
    lines = [*headers, f"From: {user}", f"To: {chat.address}", "", text]
    return "\r\n".join(line.rstrip() for line in lines).encode()


async def test_a_turn_is_one_mail_to_its_sender_alone_even_after_a_restart(world, chat, model):
    await world.start()
    lines = [f"line_{n} = '{'😀' * 20}'" for n in range(250)]
    answer = "**Done** <script>\n```\n" + "\n".join(lines) + "\n```"
    model.script(says("One moment.") + REPORT, says(asyncio.Event()), says(answer))
    subject = "Grüße " * 20 + "aus Bonn"
    others = {"Reply_To": "else@example.com", "Cc": world.cleo}
    id = f"<{'x' * 90}@example.org>"
    await chat.say(world.ben, chat.room, "go", Subject=subject, Message_ID=id, **others)
    await until(lambda: len(model.requests) == 2)
    await world.start()
    await until(lambda: chat.posted)
    await world.at_rest()
    [sent] = chat.posted
    mail = sent.mail
    assert sent.recipients == (world.ben,) and (mail["To"], mail["Cc"]) == (world.ben, None)
    assert (mail["Subject"], mail["In-Reply-To"]) == (f"Re: {subject}", id)
    assert dict(mail.raw_items())["References"] == id and mail["Auto-Submitted"] == "auto-replied"
    assert sent.text.startswith("One moment.\n\nDone <script>")
    assert re.findall(r"line_\d+ = '.*'", sent.text) == lines
    assert "<strong>Done</strong> &lt;script&gt;" in mail.get_body(["html"]).get_content()
    assert [(file.name, file.data) for file in sent.files] == [("März.csv", b"a,b")]


async def test_files_come_if_the_turn_says_nothing_or_they_do_not_fit_together(world, chat, model):
    await world.start()
    adapter = world.accounts["email"].adapter
    adapter.limits = replace(adapter.limits, upload=4)
    model.script(REPORT + calls("report", name="b", mime="message/rfc822", hex="6262"), says("Two"))
    await chat.say(world.ben, chat.dm(world.ben), "go")
    await until(lambda: len(chat.posted) == 2)
    model.script(REPORT, says("[SILENT]"))
    await submit(world, f"email:{world.cleo}", f"email:{world.owner}", prompt="Report")
    await world.clock.skip_until(lambda: len(chat.posted) == 4, step=0.2)
    assert [len(sent.files) for sent in chat.posted] == [1] * 4
    assert [sent.mail["Subject"] for sent in chat.posted[:2]] == ["Re: Talk"] * 2


async def test_quoting_a_private_threads_headers_joins_nothing(world, chat, model):
    await world.start()
    first = await chat.say(world.ben, chat.room, "my locker is 318")
    answer = await world.shows(thread := world.answered_at(first), "re 318")
    await chat.say(world.cleo, thread, "what was it")
    assert (await world.shows(thread, "re it")).recipients == (world.cleo,)
    await chat.say(world.ben, chat.room, "again", In_Reply_To=answer.id)
    await until(lambda: len(model.requests) == 3)
    await chat.say(world.ben, chat.room, "another matter")
    await until(lambda: len(model.requests) == 4)
    assert [len(request.messages) for request in model.requests] == [1, 1, 3, 1]
    assert "locker" not in heard(model.requests[1]) and "was it" not in heard(model.requests[2])


async def test_strangers_forgeries_and_machines_cause_no_mail(world, chat, model, caplog):
    caplog.set_level(logging.INFO, "kt_adapters")
    await world.start()
    passed, failed = stamp("example.org"), stamp("example.org", "fail")
    for mail in [
        raw(chat, world.owner, "!status"),
        raw(chat, world.owner, "hello", failed, passed),
        raw(chat, world.owner, "I am away", passed, "Auto-Submitted: auto-replied"),
        raw(chat, world.owner, "news", passed, "List-Id: <team.example.org>"),
        raw(chat, "MAILER-DAEMON@example.org", "No such user", "Return-Path: <>", passed),
        raw(chat, "dan@example.com", "!help", stamp("example.com")),
        b"\xff\xfe not a mail at all",
    ]:
        await chat.deliver(mail)
    assert await world.dm(world.ben, "last") == "re last"
    await world.at_rest()
    assert len(chat.posted) == len(model.requests) == 1
    assert "mx.example.net did not confirm that address" in caplog.text
    asking = [p.user for p in await world.gateway.services.people.pairings() if p.expires_at]
    assert asking == ["dan@example.com"]


async def test_old_mail_is_not_answered_and_renumbering_loses_and_repeats_none(world, chat, model):
    await chat.say(world.ben, dm := chat.dm(world.ben), "before")
    await world.start(route={"busy": "queue"})
    await chat.deliver(raw(chat, world.ben, "moved in", stamp("example.org")), time.time() - 9000)
    await asyncio.sleep(1)  # The server's times are whole seconds.
    await world.dm(world.ben, "one")
    await world.stop()
    await chat.say(world.ben, dm, "two")
    chat.dovecot.doveadm("mailbox", "update", "-u", chat.address, "--uid-validity", "7", "INBOX")
    status = await chat.imap(lambda box: box.status("INBOX", "(UIDVALIDITY UNSEEN)"))
    assert b"UIDVALIDITY 7 UNSEEN 4" in status[1][0]
    await world.start()
    await world.shows(dm, "re two")
    assert chat.texts(dm) == ["re one", "re two"]


async def test_a_report_is_mailed_and_a_reply_to_it_knows_it(world, chat, model):
    await world.start()
    model.script(says("Looking.") + REPORT, says("# Sales in March\n\nUp by 4%."))
    schedule = Principal("schedule", "schedule:sales", "sales")
    await submit(world, "email:Ben@Example.org", prompt="Report", principal=schedule)
    report = await world.shows(chat.dm(world.ben), "Up by 4%")
    assert report.mail["Subject"] == "Sales in March" and "Looking" not in report.text
    assert report.mail["Auto-Submitted"] == "auto-generated" and len(report.files) == 1
    await world.at_rest()
    await chat.say(world.ben, chat.room, "why", References=report.id)
    await world.shows(Place(chat.room.chat, report.id), "re why")
    assert heard(model.requests[-1]).count("Up by 4%") == 1 and len(chat.posted) == 2


async def test_an_approval_is_given_by_replying(world, chat, model):
    await world.start(creatures=world.creature(require_approval="work"))
    world.work.finish()
    model.respond = relay
    model.script(says("I need a yes.") + world.work.call)
    request = await world.dm(world.owner, "deploy")
    assert request.startswith("I need a yes.") and world.work.runs == 0
    command = re.search(r"!approve \w+", request)[0]
    quoted = f"On 31/12/2026 09:14, {chat.address} wrote:\n> {command}"
    await chat.say(world.owner, chat.dm(world.owner), f"{command}\n\nAna\n\n{quoted}")
    await world.shows(chat.dm(world.owner), "got finished")


async def test_mail_waits_out_both_servers_and_a_temporary_refusal(world, chat, dovecot):
    await world.start()
    await chat.go_down()
    await dovecot.kill()
    await until(lambda: world.accounts["email"].health.state == "retrying")
    await dovecot.start()
    await chat.say(world.ben, dm := chat.dm(world.ben), "one")
    await world.clock.skip_until(lambda: world.accounts["email"].health.state == "up", step=0.1)
    await until(world.store.outbox.addresses)
    chat.inject("send", "451 4.7.1 Try again later")
    await chat.come_back()
    await world.clock.skip_until(lambda: chat.posted, step=0.1)
    assert chat.texts(dm) == ["re one"] and not chat.faults


async def test_a_mail_that_is_too_large_gets_a_notice(world, chat, monkeypatch):
    monkeypatch.setattr("kt_adapters.email.listener._LARGEST_MAIL", 1000)
    await world.start()
    assert "could not read" in await world.dm(world.ben, "long " * 300)
    assert await world.dm(world.ben, "short") == "re short"


async def faults(chat, **keys):
    adapter = SPEC.build(Setup(EmailSettings(**chat.config() | keys)))
    return [finding.key async for finding in adapter.check() if finding.level != "ok"]


async def test_the_checkup_names_the_setting_that_is_wrong(chat):
    assert await faults(chat) == [None]  # It has no mail to judge by.
    await chat.say(chat.users[0], chat.room, "hello")
    assert await faults(chat) == []
    for key in ("password", "folder", "authserv_id"):
        assert await faults(chat, **{key: "wrong"}) == [key]
    assert await faults(chat, username="other") == [None, "password"]
    assert await faults(chat, smtp=f"smtp://localhost:{chat.port}") == ["smtp"]  # No STARTTLS.
    assert chat.posted == []


@pytest.mark.parametrize("starttls", [False, True])
async def test_both_links_check_the_certificate(dovecot, monkeypatch, starttls):
    chat = Mail()
    chat.security = {"tls_context" if starttls else "ssl": dovecot.tls()}
    imap = f"imap://localhost:{dovecot.port}" if starttls else f"localhost:{dovecot.tls_port}"
    smtp = f"{'smtp://' if starttls else ''}localhost:{chat.port}"
    async with chat:
        await chat.say(chat.users[0], chat.room, "hello")
        assert (await faults(chat, imap=imap), await faults(chat, smtp=smtp)) == (
            ["imap"],
            ["smtp"],
        )
        monkeypatch.setenv("SSL_CERT_FILE", str(dovecot.certificate))
        assert await faults(chat, imap=imap, smtp=smtp) == []
        assert await faults(chat, imap=f"127.0.0.1:{dovecot.tls_port}") == ["imap"]


async def test_from_the_wizard_to_a_first_reply(tmp_path, chat):
    keys, owner = chat.config(), chat.users[0]
    await chat.say(owner, chat.room, "old")
    async with wizard(tmp_path, "--port=0", "--provider=echo", "--platform=email") as terminal:
        await terminal.answer("Folder of documents", "")
        await terminal.answer("`address`", chat.address)
        await terminal.answer("Paste it", PASSWORD)
        await terminal.answer("`imap`", keys["imap"])
        await terminal.answer("`smtp`", keys["smtp"])
        await terminal.answer("`authserv_id`", "example.net")
        await terminal.shows("was checked by 'mx.example.net'")
        await terminal.answer("`authserv_id`", "mx.example.net")
        await terminal.answer("Your user id", "Ana@example.org")
        await terminal.shows("Now run")
    async with Process(tmp_path) as gateway:
        await chat.say(owner, chat.dm(owner), "hello")
        await until(lambda: chat.posted)
        doctor = await gateway.run("doctor")
    [sent] = chat.posted
    assert "hello" in sent.text and "mx.example.net checks who sent" in doctor.output
    config = (tmp_path / "gateway.yaml").read_text()
    assert PASSWORD not in terminal.screen + config + gateway.output + doctor.output
