"""The email adapter. Each person's address is a private chat, with a session for each thread."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import replace
from email import message_from_bytes, policy
from html import escape

from kt_adapters.contract import Finding, Limits, Rate, Sink
from kt_adapters.email.checkup import GUIDE, checkup
from kt_adapters.email.headers import id_of
from kt_adapters.email.incoming import content_of, parts_of
from kt_adapters.email.listener import Listener
from kt_adapters.email.mailbox import Mailbox
from kt_adapters.email.outgoing import compose, submit
from kt_adapters.email.settings import EmailSettings
from kt_adapters.errors import Refused
from kt_adapters.markup import html
from kt_adapters.messages import Attachment, Chunk, MessageId, Outgoing, Upload
from kt_adapters.spec import Setup


class EmailAdapter:
    guide = GUIDE
    limits = Limits(
        text=200_000,
        dialect=html,
        per_dm=Rate(10, 60),
        overall=Rate(30, 60),
        upload=15 * 2**20,  # In base64, this stays under the usual limit of 25 MB for a mail.
        command_mark="!",
        answers_strangers=False,
        whole_turns=True,
    )

    def __init__(self, setup: Setup[EmailSettings]) -> None:
        self._setup = setup
        self._settings = setup.settings

    async def listen(self, sink: Sink) -> None:
        async with Mailbox.opened(self._settings) as mailbox:
            await Listener(mailbox, self._setup, sink).run()

    async def send(self, message: Outgoing) -> MessageId:
        settings = self._settings
        mail = await asyncio.to_thread(lambda: compose(message, settings.address).as_bytes())
        await submit(mail, message.place.chat, settings)
        return MessageId(message.key)

    async def upload(self, file: Upload) -> MessageId:
        text = f"{file.name} {file.caption}".strip()
        message = Outgoing(file.key, file.place, Chunk(escape(text), text), files=(file,))
        return await self.send(replace(message, reply_handle=file.reply_handle))

    async def download(self, attachment: Attachment) -> AsyncGenerator[bytes, None]:
        uid, id, index = json.loads(attachment.handle)
        async with Mailbox.opened(self._settings) as mailbox:
            summary = await mailbox.summary(uid)
            # After a change of mailbox, the same UID may be someone else's mail.
            raw = await mailbox.whole(uid) if summary and id_of(summary.head) == id else None
        if not raw:
            raise Refused("its mail is no longer in the mailbox")
        mail = await asyncio.to_thread(message_from_bytes, raw, policy=policy.default)
        yield await asyncio.to_thread(lambda: content_of(list(parts_of(mail))[index]))

    def check(self) -> AsyncIterator[Finding]:
        return checkup(self._settings)

    async def close(self) -> None:
        """No connection outlives the call that opened it."""
