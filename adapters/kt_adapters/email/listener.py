"""Passes on each mail that comes after the first start, in order."""

import asyncio
import json
import logging
import time
from dataclasses import astuple, dataclass, replace

from kt_adapters.contract import Sink
from kt_adapters.email.identity import IgnoredError, sender_of
from kt_adapters.email.incoming import envelope, with_body
from kt_adapters.email.mailbox import Mailbox, Summary
from kt_adapters.email.settings import EmailSettings
from kt_adapters.errors import Refused
from kt_adapters.messages import Cursor, Incoming
from kt_adapters.spec import Setup
from kt_adapters.unreadable import stand_in
from kt_adapters.util import backoff

log = logging.getLogger(__name__)

_LARGEST_MAIL = 50 * 2**20
_CLOCK_SKEW = 300


@dataclass(frozen=True, slots=True)
class Position:
    """How far a folder has been read. It is stored as the cursor."""

    validity: int
    uid: int
    since: float
    """Mail that the server received before this is old, even if it has a new UID."""
    latest: float
    """When the server received the newest mail that has been read."""


class Listener:
    """Reads one open mailbox until it is cancelled, or the link drops."""

    def __init__(self, mailbox: Mailbox, setup: Setup[EmailSettings], sink: Sink) -> None:
        self._mailbox = mailbox
        self._setup = setup
        self._sink = sink
        self._name = f"{setup.settings.address}/{setup.settings.folder}"

    async def run(self) -> None:
        position, quiet_rounds = await self._start(), 0
        while True:
            self._sink.alive()
            for uid in await self._mailbox.uids_after(position.uid):
                position, quiet_rounds = await self._read(uid, position), 0
                self._sink.alive()
            # IDLE does not tell of mail that came just before it, so the first waits are short.
            await self._mailbox.idle(backoff(quiet_rounds, 0.25, 30))
            quiet_rounds += 1

    async def _start(self) -> Position:
        validity, now = self._mailbox.validity, time.time()
        if stored := (await self._sink.cursors()).get(self._name):
            old = Position(*json.loads(stored))
            renumbered = Position(validity, 0, since=old.latest, latest=old.latest)
            return old if old.validity == validity else renumbered
        last = max(await self._mailbox.uids_after(0), default=0)
        position = Position(validity, last, now - _CLOCK_SKEW, now)
        await self._sink.advance(self._cursor(position))
        return position

    async def _read(self, uid: int, position: Position) -> Position:
        position, message = replace(position, uid=uid), None
        if (mail := await self._mailbox.summary(uid)) and mail.received_at >= position.since:
            latest = max(position.latest, min(mail.received_at, time.time()))
            position, message = replace(position, latest=latest), await self._translate(uid, mail)
        if message:
            await self._sink.receive(replace(message, cursor=self._cursor(position)))
        else:
            await self._sink.advance(self._cursor(position))
        return position

    async def _translate(self, uid: int, mail: Summary) -> Incoming | None:
        settings, message = self._setup.settings, None
        try:
            author = await asyncio.to_thread(sender_of, mail.head, settings)
            message = envelope(mail.head, author, settings.address, mail.received_at)
            if mail.size > _LARGEST_MAIL:
                raise Refused(f"it is over {_LARGEST_MAIL // 2**20} MB")
            if not (raw := await self._mailbox.whole(uid)):
                return None
            return await asyncio.to_thread(with_body, message, raw, uid, self._setup.commands)
        except IgnoredError as why:
            log.info("Ignored mail %d of %s: %s", uid, self._name, why)
            return None
        except Exception as error:
            return stand_in(error, lambda: message)

    def _cursor(self, position: Position) -> Cursor:
        return Cursor(self._name, json.dumps(astuple(position)))
