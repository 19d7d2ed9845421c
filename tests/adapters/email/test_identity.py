"""Whose mail counts, with headers in the forms in which servers and clients write them."""

from email.parser import BytesHeaderParser

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from kt_adapters.email import EmailSettings
from kt_adapters.email.headers import new_id, references, thread_of
from kt_adapters.email.identity import IgnoredError, sender_of
from kt_adapters.email.settings import Endpoint
from kt_gateway.config.destinations import parse_destination
from kt_gateway.config.schema import Policy

KEYS = {"address": "Bot@example.net", "password": "x", "imap": "localhost", "smtp": "localhost"}
AR = "Authentication-Results:"
OURS = f"{AR} mx.example.net;"
PASS = f"{OURS} dmarc=pass header.from=example.org"
ANA, TO = "From: Ana <ana@example.org>", "To: bot@example.net"


def head(*lines):
    return BytesHeaderParser().parsebytes("\n".join(lines).replace("\n", "\r\n").encode())


def sender(*lines, server="mx.example.net"):
    return sender_of(head(*lines), EmailSettings(**KEYS, authserv_id=server))


PROVEN = {
    "gmail": (
        "mx.google.com",
        f"""ARC-{AR} i=1; mx.google.com; dmarc=fail header.from=example.org
Received-SPF: pass (google.com: domain of ana@example.org designates 192.0.2.1 as permitted sender)
{AR} mx.google.com;
       dkim=pass header.i=@example.org header.s=20230601 header.b="Q/x+9z==";
       spf=pass (google.com: domain of ana@example.org designates 192.0.2.1 as permitted sender)
        smtp.mailfrom=ana@example.org;
       dmarc=pass (p=NONE sp=QUARANTINE dis=NONE) header.from=example.org""",
    ),
    "gmail, for a domain with no DMARC": (
        "mx.google.com",
        f"{AR} mx.google.com;\n  dkim=pass header.i=@example.org header.s=s1 header.b=Zm9v",
    ),
    "fastmail": (
        "*.messagingengine.com",
        f"""{AR} phl-mx-07.messagingengine.com;
    x-csa=none;
    x-ptr=pass smtp.helo=out.example.org policy.ptr=out.example.org
{AR} phl-mx-07.messagingengine.com;
    bimi=none (No BIMI records found)
{AR} phl-mx-07.messagingengine.com;
    dkim=none (no signatures found);
    dmarc=pass policy.published-domain-policy=none
      (p=none,d=none,d.eval=none) policy.policy-from=p
      header.from=example.org;
    iprev=pass smtp.remote-ip=192.0.2.1 (out.example.org)""",
    ),
    "yahoo": (
        "*.yahoo.com",
        f"{AR} a7.mail.yahoo.com;\n dmarc=pass(p=NONE) header.from=example.org;",
    ),
    "opendmarc over opendkim": (
        "mx.example.net",
        f"{OURS} dmarc=pass (p=none dis=none) header.from=example.org\n{OURS}\n\tdkim=fail",
    ),
    "opendkim": (
        "mx.example.net",
        f"{OURS}\n\tdkim=pass (2048-bit key; unprotected) header.d=example.org"
        ' header.i=@example.org header.b="a/b";\n\tdkim-atps=neutral',
    ),
    "rspamd": (
        "mx.example.net",
        f'{OURS}\n\tdkim=none;\n\tspf=pass (mx.example.net: domain of "ana@example.org"'
        ' designates 192.0.2.1 as permitted sender) smtp.mailfrom="ana@example.org";\n\tdmarc=none',
    ),
    "a login on the same server": (
        "mx.example.net",
        f"{OURS}\n\tauth=pass smtp.auth=ana@example.org smtp.mailfrom=ana@example.org",
    ),
    "versions, spaces and capitals": (
        "mx.example.net",
        f"{AR} MX.Example.NET 1 (a (nested) one); DKIM/1 = Pass header.d = Example.ORG",
    ),
}
UNPROVEN = {
    "no results": "X-Mailer: a",
    "no checks": f"{OURS} none\n{PASS}",
    "a pass below the server's failure": f"{OURS} dmarc=fail header.from=example.org\n{PASS}",
    "a pass below the server's shrug": f"{OURS} dkim=none; spf=none\n{PASS}",
    "a pass below a header that is damaged": f"{OURS} spf=fail (unclosed\n{PASS}",
    "a pass below a header with no name": f"{AR} spf=fail smtp.mailfrom=example.org\n{PASS}",
    "a pass below another server's": f"{AR} in.example.net; spf=none\n{PASS}",
    "another server's pass": PASS.replace("mx.example.net", "mx.example.net.example.com"),
    "an ARC header": f"ARC-{PASS}",
    "DMARC for another domain": f"{OURS} dmarc=pass header.from=example.com",
    "DMARC for no domain": f"{OURS} dmarc=pass",
    "DKIM for another domain": f"{OURS} dkim=pass header.d=notexample.org header.i=@example.org",
    "DKIM for a subdomain": f"{OURS} dkim=pass header.d=users.example.org",
    "DKIM, but DMARC failed": f"{OURS} dkim=pass header.d=example.org; dmarc=fail",
    "one signature's pass, another's domain": (
        f"{OURS} dkim=pass header.d=example.com; dkim=fail header.d=example.org"
    ),
    "SPF for a colleague": f"{OURS} spf=pass smtp.mailfrom=ben@example.org",
    "SPF for the greeting": f"{OURS} spf=pass smtp.helo=example.org",
    "a colleague's login": f"{OURS} auth=pass smtp.auth=ben@example.org",
    "a temporary error": f"{OURS} dmarc=temperror header.from=example.org",
    "a pass in a comment": f"{OURS} spf=none (a; dmarc=pass header.from=example.org )",
    "a pass in quotes": f'{OURS} spf=none smtp.mailfrom="; dmarc=pass header.from=example.org "@a',
    "a domain in quotes": f'{OURS} dkim=pass header.i="a header.d=example.org "@example.com',
    "a sender that closes the comment": (
        f'{OURS} spf=pass (domain of "a); dmarc=pass header.from=example.org ("@example.com)'
    ),
    "a pass in an encoded word": (
        f"{OURS} spf=none smtp.helo= =?utf-8?q?=3B_dmarc=3Dpass_header.from=3Dexample.org?="
    ),
}


@pytest.mark.parametrize("case", PROVEN)
def test_the_receiving_servers_pass_for_that_address_proves_it(case):
    server, results = PROVEN[case]
    assert sender(results, ANA, TO, server=server).id == "ana@example.org"
    with pytest.raises(IgnoredError, match="did not confirm"):
        sender(results, "From: ana@example.com", TO, server=server)


@pytest.mark.parametrize("case", UNPROVEN)
def test_nothing_else_does(case):
    with pytest.raises(IgnoredError, match=r"Authentication-Results|did not confirm"):
        sender(UNPROVEN[case], ANA, TO)


@given(st.text('ab=;()"\\ .@'))
def test_no_odd_header_of_the_servers_lets_one_below_it_count(noise):
    with pytest.raises(IgnoredError):
        sender(f"{OURS} spf=none {noise}", PASS, ANA, TO)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("ana@example.org", "ana@example.org"),
        ("<Ana@Example.ORG>", "Ana@Example.ORG"),
        ("ana@example.org (Ana Lima)", "Ana Lima"),
        ('"Lima, Ana \\"A\\""\n <ana@example.org>', 'Lima, Ana "A"'),
        ('"Lima, Ana" (ACME) <ana@example.org>', "Lima, Ana (ACME)"),
        ('Ana "Annie" Lima <ana@example.org>', "Ana Annie Lima"),
        ("Ana P. Lima (Sales) <ana@example.org>", "Ana P. Lima (Sales)"),
        ("=?UTF-8?B?QW7DoQ==?= Lima <ana@example.org>", "Aná Lima"),
        ("=?iso-8859-1?Q?An=E1=0A?= <ana@example.org>", "Aná"),
        ("Aná <ana@example.org>", "Aná"),
        ('"boss@example.org" <ana@example.org>', "boss@example.org"),
    ],
)
def test_the_address_is_the_id_and_the_name_only_a_name(line, name):
    author = sender(PASS, f"From: {line}", TO)
    assert (author.id, author.name) == ("ana@example.org", name)


@pytest.mark.parametrize(
    "line",
    [
        "Sender: ana@example.org",
        f"From: ben@example.org\n{ANA}",
        "From: ana@example.org, ben@example.org",
        "From: ben@example.org <ana@example.org>",
        "From: <ben@example.org> <ana@example.org>",
        'From: (") <ben@example.org> (") <ana@example.org>',
        'From: "ben@example.org", <ana@example.org>',
        "From: Team: ana@example.org;",
        "From: =?utf-8?q?ana=40example.org?=",
        "From: \u212aim@example.org",
    ],
)
def test_a_from_line_that_is_not_one_plain_address_is_refused(line):
    with pytest.raises(IgnoredError, match="not one plain address"):
        sender(PASS, line, TO)


@pytest.mark.parametrize(
    "lines",
    [
        f"{ANA}\nAuto-Submitted: auto-replied",
        f"{ANA}\nAuto-Submitted: auto-generated (failure)",
        f"{ANA}\nX-Auto-Response-Suppress: All",
        f"{ANA}\nX-Autoreply: yes",
        f"{ANA}\nPrecedence: Bulk",
        f"{ANA}\nList-Id: Team <team.example.org>",
        f"{ANA}\nList-Unsubscribe: <mailto:leave@example.org>",
        f"Return-Path: <>\n{ANA}",
        f"{ANA}\nContent-Type: multipart/report;\n report-type=disposition-notification",
        "From: MAILER-DAEMON@example.org (Mail Delivery System)",
        "From: no-reply@example.org",
        "From: bot@example.net",
    ],
)
def test_bounces_lists_and_automatic_replies_are_ignored(lines):
    with pytest.raises(IgnoredError, match="automatic"):
        sender(PASS, lines, TO)


def test_a_mail_must_have_been_written_to_the_bot():
    for to in ('To: "Bot, The" <BOT@example.net>,', "To: a@b.c\nCc: d@e.f,\n bot+x@example.net"):
        assert sender(PASS, ANA, to, "Auto-Submitted: no")
    for to in (
        "To: ben@example.org",
        f"{TO}\nTo: ben@example.org",
        'To: "bot@example.net" <a@b.c>',
    ):
        with pytest.raises(IgnoredError, match="neither To nor Cc"):
            sender(PASS, ANA, to)


def test_a_thread_is_known_by_any_of_its_headers():
    thread = thread_of(head("Message-ID: <1@a>"))
    ours = new_id("0f" * 12, thread, "bot@example.net")
    for lines in (
        f"References: <1@a>\n\t{ours}\nIn-Reply-To: {ours}",
        f"In-Reply-To: {ours} (The bot's message of Monday)",
        f"References: <7@a>,{ours},<8@a>",
        "References: <1@a> <rewritten@relay>",
        "In-Reply-To: <1@a>",
    ):
        assert thread_of(head("Message-ID: <9@a>", lines)) == thread
    assert thread_of(head("Message-ID: <2@a>", "Subject: Re: the same")) != thread
    assert thread_of(head("Subject: a")) != thread_of(head("Subject: b"))
    long = head("Message-ID: <50@a>", "References: " + " ".join(f"<{n}@a>" for n in range(50)))
    assert references(long) == ["<0@a>", *(f"<{n}@a>" for n in range(41, 51))]


def test_an_address_in_a_config_matches_in_any_case():
    assert Policy(block="Ana@Example.org").block == {"ana@example.org"}
    assert parse_destination("email:Ana@Example.org").place.chat == "ana@example.org"


def test_only_loopback_goes_without_tls():
    assert Endpoint.parse("mail.example.org", "imap") == Endpoint("mail.example.org", 993, "tls")
    assert Endpoint.parse("a.example:587", "smtp") == Endpoint("a.example", 587, "starttls")
    assert Endpoint.parse("imap://192.0.2.1", "imap") == Endpoint("192.0.2.1", 143, "starttls")
    assert Endpoint.parse("smtp://[::1]:1025", "smtp") == Endpoint("::1", 1025, "none")
    for wrong in ({"imap": "https://a.example"}, {"authserv_id": "*"}, {"address": "Bot <a@b.c>"}):
        with pytest.raises(ValidationError, match="write"):
            EmailSettings(**KEYS | {"authserv_id": "a"} | wrong)
