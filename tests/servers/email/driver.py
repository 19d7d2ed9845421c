"""People who write to a mailbox on Dovecot, and an SMTP server that takes the bot's mail.

For the conformance suite, a person's DM is one long thread of theirs. A mention in the room is a
new mail, which is answered in a thread of its own.
"""

import asyncio
from dataclasses import dataclass
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from secrets import token_hex

from aiosmtpd.smtp import SMTP, AuthResult

from kt_adapters import Place
from tests.emulators.platform import File, Hold, Posted
from tests.ports import free_port
from tests.servers.email.dovecot import PASSWORD

_DM = "<dm@example.org>"
NAMES = {"ana": "Ana", "ben": "Ben", "cleo": "Cleo"}


@dataclass
class Sent(Posted):
    mail: EmailMessage = None
    recipients: tuple[str, ...] = ()


def stamp(domain, outcome="pass"):
    return f"Authentication-Results: mx.example.net; dmarc={outcome} header.from={domain}\r\n"


class Mail:
    type = "email"
    users = tuple(f"{name}@example.org" for name in NAMES)
    room = Place("inbox")
    dovecot = None
    """Set by whoever starts it."""

    def __init__(self):
        self.address, self.port = f"bot-{token_hex(4)}@example.net", free_port()
        self.posted, self.faults, self.blocked = [], [], set()
        self.security = {}
        """For aiosmtpd: `tls_context` offers STARTTLS, and `ssl` is TLS from the start."""
        self._written, self._links = {}, []

    async def __aenter__(self):
        await self.come_back()
        return self

    async def __aexit__(self, *_):
        await self.go_down()

    def config(self):
        return {
            "address": self.address,
            "password": PASSWORD,
            "imap": f"imap://127.0.0.1:{self.dovecot.port}",
            "smtp": f"smtp://127.0.0.1:{self.port}",
            "authserv_id": "mx.example.net",
        }

    def dm(self, user):
        return Place(user)

    def new_thread(self):
        return Place(self.room.chat, make_msgid(domain="example.org"))

    def seen(self, place):
        return [post for post in self.posted if post.place == place]

    def texts(self, place):
        return [post.text for post in self.seen(place)]

    async def say(self, user, place, text, *, mention=False, files=(), bot=False, **headers):
        name, _, domain = user.partition("@")
        root = place.thread if place.chat == self.room.chat else _DM
        usual = {
            "From": f"{NAMES.get(name, name)} <{user}>",
            "To": self.address,
            "Date": formatdate(),
            "Subject": "Talk",
            "Message-ID": make_msgid(domain=domain),
            "References": root,
            "Auto-Submitted": "auto-generated" if bot else None,
        }
        if root and (answers := self.seen(place)):
            usual |= {"Subject": "Re: Talk", "In-Reply-To": answers[-1].id}
        mail = EmailMessage(policy.SMTP.clone(max_line_length=900))
        for key, value in (usual | {k.replace("_", "-"): v for k, v in headers.items()}).items():
            if value:
                mail[key] = value
        mail.set_content(text)
        for file in files:
            mail.add_attachment(file.data, *file.mime.split("/"), filename=file.name)
        id = str(mail["Message-ID"])
        self._written[id] = stamp(domain).encode() + mail.as_bytes()
        await self.redeliver(id)
        return id

    async def command(self, user, place, name, arguments=""):
        return await self.say(user, place, f"!{name} {arguments}\n\nSent from my phone")

    async def redeliver(self, message_id):
        await self.deliver(self._written[message_id])

    async def edit(self, message_id, text):
        """All that can change in a mail is its flags."""
        await self.imap(lambda box: (box.select(), box.store("1:*", "+FLAGS", r"\Flagged")))

    async def deliver(self, raw, received_at=None):
        status, _ = await self.imap(lambda box: box.append("INBOX", None, received_at, raw))
        assert status == "OK"

    async def imap(self, use):
        def run():
            with self.dovecot.login(self.address) as client:
                return use(client)

        return await asyncio.to_thread(run)

    @property
    def connected(self):
        return self.address in self.dovecot.doveadm("who")

    async def drop_link(self):
        await asyncio.to_thread(self.dovecot.doveadm, "kick", self.address)

    async def block(self, user):
        self.blocked.add(user)

    def inject(self, kind, *faults):
        """A fault is "cut", a `Hold`, or the answer to give to DATA."""
        assert kind == "send"
        self.faults += faults

    async def come_back(self):
        tls = self.security.get("tls_context")

        def connection():
            options = {"tls_context": tls, "auth_require_tls": bool(tls), "hostname": "example.net"}
            self._links.append(link := SMTP(self, authenticator=self._log_in, **options))
            return link

        self._server = await asyncio.get_running_loop().create_server(
            connection, "127.0.0.1", self.port, ssl=self.security.get("ssl")
        )

    async def go_down(self):
        self._server.close()
        for link in self._links:
            if link.transport:
                link.transport.abort()
        await asyncio.sleep(0)

    def _log_in(self, server, session, envelope, mechanism, given):
        is_right = (given.login.decode(), given.password.decode()) == (self.address, PASSWORD)
        return AuthResult(success=is_right, handled=False)

    async def handle_RCPT(self, server, session, envelope, address, options):
        if not session.authenticated or address in self.blocked:
            return "550 5.7.1 Recipient rejected"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        fault = self.faults.pop(0) if self.faults else None
        if isinstance(fault, str) and fault != "cut":
            return fault
        assert envelope.content.isascii()
        self.posted.append(self._as_read(envelope))
        if fault == "cut":
            server.transport.abort()
        elif isinstance(fault, Hold):
            fault.reached.set()
            await fault.release.wait()
        return "250 OK"

    def _as_read(self, envelope):
        mail = message_from_bytes(envelope.content, policy=policy.default)
        root = mail.get("References", _DM).split()[0]
        return Sent(
            str(mail["Message-ID"]),
            Place(envelope.rcpt_tos[0]) if root == _DM else Place(self.room.chat, root),
            mail.get_body(["plain"]).get_content().replace("\r\n", "\n").strip(),
            files=[
                File(part.get_filename(), part.get_content_type(), part.get_payload(decode=True))
                for part in mail.iter_attachments()
            ],
            mail=mail,
            recipients=tuple(envelope.rcpt_tos),
        )
