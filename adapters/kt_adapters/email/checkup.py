"""Checks both logins and `authserv_id`. It sends nothing, and changes nothing."""

from collections.abc import AsyncIterator
from fnmatch import fnmatchcase

from kt_adapters.contract import Credential, Finding, Guide
from kt_adapters.email.identity import verdict_on
from kt_adapters.email.mailbox import Mailbox, WrongSetting
from kt_adapters.email.outgoing import logged_in
from kt_adapters.email.settings import EmailSettings
from kt_adapters.errors import Unreachable

_SAMPLE = 10
_SERVER_NAME = "the first word of Authentication-Results in a mail to it, such as mx.google.com"
GUIDE = Guide(
    (
        Credential("address", "EMAIL_ADDRESS", "a mailbox for the bot alone", secret=False),
        Credential("password", "EMAIL_PASSWORD", "its password, or an app password"),
        Credential("imap", "EMAIL_IMAP", "its IMAP server, such as imap.gmail.com", secret=False),
        Credential("smtp", "EMAIL_SMTP", "its SMTP server, such as smtp.gmail.com", secret=False),
        Credential("authserv_id", "EMAIL_AUTHSERV_ID", _SERVER_NAME, secret=False),
    ),
    own_id="your own mail address",
)


async def checkup(settings: EmailSettings) -> AsyncIterator[Finding]:
    key = "imap"
    try:
        async with Mailbox.opened(settings) as mailbox:
            yield Finding("ok", f"{settings.folder} of {settings.address} can be read, with IDLE")
            yield await _verdicts(mailbox, settings.authserv_id)
        key = "smtp"
        async with logged_in(settings):
            yield Finding("ok", "the SMTP server lets the bot in")
    except WrongSetting as error:
        yield Finding("fault", error.cause, error.fix, key=error.key)
    except Unreachable as error:
        yield Finding("fault", str(error), f"Check `{key}`. STARTTLS is {key}://host:port", key)


async def _verdicts(mailbox: Mailbox, authserv_id: str) -> Finding:
    mails = [await mailbox.summary(uid) for uid in (await mailbox.uids_after(0))[-_SAMPLE:]]
    verdicts = [verdict for mail in mails if mail and (verdict := verdict_on(mail.head))]
    if any(fnmatchcase(verdict.server, authserv_id) for verdict in verdicts):
        return Finding("ok", f"{authserv_id} checks who sent each mail")
    if verdicts:
        cause = f"the latest mail was checked by {verdicts[-1].server[:80]!r}, not {authserv_id}"
        fix = "If that is your own receiving server, make it the `authserv_id`"
        return Finding("fault", f"{cause}, so none is answered", fix, key="authserv_id")
    cause = "no recent mail has Authentication-Results, and none without them is answered"
    fix = "Write to the bot from another provider. If this stays, have your server check DMARC"
    return Finding("warning", cause, fix)
