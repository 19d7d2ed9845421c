"""Writes a mail, and hands it to the SMTP server."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from email import policy
from email.message import EmailMessage
from email.utils import formatdate

from aiosmtplib import SMTP, SMTPAuthenticationError, SMTPException, SMTPResponseException

from kt_adapters.email.headers import new_id
from kt_adapters.email.mailbox import WrongSetting
from kt_adapters.email.settings import ADDRESS, EmailSettings, Endpoint
from kt_adapters.errors import Refused, Uncertain, Unreachable
from kt_adapters.messages import Outgoing
from kt_adapters.util import printable

_POLICY = policy.SMTP.clone(cte_type="7bit")
# A header's line may be long, or a long Message-ID would be encoded and so break the thread.
_HEADER_POLICY = _POLICY.clone(max_line_length=900)


def compose(message: Outgoing, address: str) -> EmailMessage:
    """It goes to the chat's address alone, whatever the Reply-To or Cc of the mail it answers."""
    if not re.fullmatch(ADDRESS, message.place.chat):
        raise Refused(f"{message.place.chat} is not a mail address")
    mail, chunk = EmailMessage(_POLICY), message.chunk
    mail.set_content(chunk.plain)
    if not message.plain:
        mail.add_alternative(f"<!DOCTYPE html><html><body>{chunk.text}</body></html>", "html")
    for file in message.files:
        is_plain = re.fullmatch(r"(?!multipart/|message/)[\w.+-]+/[\w.+-]+", file.mime)
        kind, _, subtype = (file.mime if is_plain else "application/octet-stream").partition("/")
        name = printable(file.name).replace("=?", "= ?")  # That would begin an encoded word.
        mail.add_attachment(file.path.read_bytes(), kind, subtype, filename=name)
    mail.policy = _HEADER_POLICY
    subject, references = json.loads(message.reply_handle or "[null, []]")
    if subject is None:
        first = " ".join(chunk.plain.strip().partition("\n")[0].split())
        subject = first if len(first) <= 78 else f"{first[:77].rstrip()}…"
    elif not subject.lower().startswith("re:"):
        subject = f"Re: {subject}"
    mail["From"], mail["To"], mail["Date"] = address, message.place.chat, formatdate()
    mail["Subject"] = printable(subject).replace("=?", "= ?")
    mail["Message-ID"] = new_id(message.key, message.place.thread, address)
    if references:
        mail["In-Reply-To"], mail["References"] = references[-1], " ".join(references)
    # These two keep an out-of-office reply, or another bot, from answering.
    mail["Auto-Submitted"] = "auto-replied" if message.reply_handle else "auto-generated"
    mail["X-Auto-Response-Suppress"] = "All"
    return mail


@asynccontextmanager
async def logged_in(settings: EmailSettings) -> AsyncIterator[SMTP]:
    server = Endpoint.parse(settings.smtp, "smtp")
    client = SMTP(
        hostname=server.host,
        port=server.port,
        use_tls=server.security == "tls",
        start_tls=server.security == "starttls",
        local_hostname=settings.address.partition("@")[2],
    )
    try:
        await client.connect()
        await client.ehlo()
        if client.supports_extension("auth"):  # A local relay may ask for no login.
            user = settings.username or settings.address
            await client.login(user, settings.password.get_secret_value())
        yield client
    except (OSError, SMTPException) as error:
        if isinstance(error, SMTPAuthenticationError) and error.code >= 500:
            raise WrongSetting("password", f"{server.host} rejected the login") from error
        raise Unreachable(f"no link to the SMTP server {server.host}: {error}") from error
    finally:
        client.close()


async def submit(mail: bytes, to: str, settings: EmailSettings) -> None:
    async with logged_in(settings) as client:
        if_cut_off: type[Unreachable | Uncertain] = Unreachable
        try:
            await client.mail(settings.address)
            await client.rcpt(to)
            if_cut_off = Uncertain
            await client.data(mail, timeout=300)
        except (OSError, SMTPException) as error:
            code = error.code if isinstance(error, SMTPResponseException) else 0
            kind = Refused if code >= 500 else Unreachable if code >= 400 else if_cut_off
            raise kind(f"the SMTP server did not accept a mail: {error}") from error
