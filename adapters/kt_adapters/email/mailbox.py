"""The mailbox, over IMAP. It is only read: no mail is marked, moved or deleted."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from email.parser import BytesHeaderParser
from typing import Any, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError

from kt_adapters.email.settings import EmailSettings, Endpoint
from kt_adapters.errors import NeedsOperator, Unreachable

T = TypeVar("T")


class WrongSetting(NeedsOperator):
    def __init__(self, key: str, cause: str) -> None:
        self.key, self.cause, self.fix = key, cause, f"Check `{key}`"
        super().__init__(f"{cause}. {self.fix}")


@dataclass(frozen=True, slots=True)
class Summary:
    """What is known of a mail before its body is fetched."""

    head: Message
    size: int
    received_at: float


class Mailbox:
    """One connection. Its client blocks, so it has a thread of its own."""

    validity: int
    """The folder's UIDVALIDITY. When that changes, its mails have been given new UIDs."""

    def __init__(self, settings: EmailSettings) -> None:
        self._settings = settings
        self._server = Endpoint.parse(settings.imap, "imap")
        self._thread = ThreadPoolExecutor(1, "imap")
        self._client: Any = None

    @classmethod
    @asynccontextmanager
    async def opened(cls, settings: EmailSettings) -> AsyncIterator["Mailbox"]:
        mailbox = cls(settings)
        try:
            await mailbox._call(mailbox._open)
            yield mailbox
        finally:
            mailbox._close()

    async def uids_after(self, last: int) -> list[int]:
        found = await self._call(self._client.search, ["UID", f"{last + 1}:*"])
        return sorted(uid for uid in found if uid > last)  # `*` matches the last mail in any case.

    async def summary(self, uid: int) -> Summary | None:
        """None if the mail has been deleted."""
        items = ["BODY.PEEK[HEADER]", "RFC822.SIZE", "INTERNALDATE"]
        found = (await self._call(self._client.fetch, [uid], items)).get(uid, {})
        if not found.get(b"BODY[HEADER]"):
            return None
        head = await self._call(BytesHeaderParser().parsebytes, found[b"BODY[HEADER]"])
        return Summary(head, found[b"RFC822.SIZE"], found[b"INTERNALDATE"].timestamp())

    async def whole(self, uid: int) -> bytes | None:
        found = await self._call(self._client.fetch, [uid], ["BODY.PEEK[]"])
        return found.get(uid, {}).get(b"BODY[]") or None

    async def idle(self, seconds: float) -> None:
        """Returns when the server has news, or after that long."""
        await self._call(self._client.idle)
        await self._call(self._client.idle_check, seconds)
        await self._call(self._client.idle_done)  # It raises if the news was a dropped link.

    async def _call(self, function: Callable[..., T], *arguments: object) -> T:
        loop = asyncio.get_running_loop()
        try:
            return await loop.run_in_executor(self._thread, function, *arguments)
        except (OSError, IMAPClientError) as error:
            raise Unreachable(f"no link to the IMAP server {self._server.host}: {error}") from error

    def _open(self) -> None:
        settings, server, tls = self._settings, self._server, ssl.create_default_context()
        link = {"ssl": server.security == "tls", "ssl_context": tls, "timeout": 30}
        client = self._client = IMAPClient(server.host, server.port, **link)
        client.normalise_times = False
        if server.security == "starttls":
            client.starttls(tls)
        user, password = settings.username or settings.address, settings.password.get_secret_value()
        try:
            (client.login if (user + password).isascii() else client.plain_login)(user, password)
        except IMAPClientError as error:
            if "AUTHENTICATIONFAILED" in str(error):  # Any other failure may pass by itself.
                raise WrongSetting("password", f"{server.host} rejected the login") from error
            raise
        if not client.has_capability("IDLE"):
            raise WrongSetting("imap", f"{server.host} does not offer IDLE")
        try:
            self.validity = client.select_folder(settings.folder, readonly=True)[b"UIDVALIDITY"]
        except IMAPClientError as error:
            if isinstance(error, IMAPClientAbortError) or client.folder_exists(settings.folder):
                raise
            raise WrongSetting("folder", f"there is no folder `{settings.folder}`") from error

    def _close(self) -> None:
        if self._client:
            with suppress(OSError):  # This ends any call that the thread is waiting in.
                socket.socket.shutdown(self._client.socket(), socket.SHUT_RDWR)
        self._thread.submit(lambda: self._client and self._client.shutdown())
        self._thread.shutdown(wait=False)
