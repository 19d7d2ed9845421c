"""The Slack adapter: every ability of the contract, each handed to the module that does it."""

import warnings
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress

from aiohttp import web

from kt_adapters.contract import Finding, Limits, Rate, Sink
from kt_adapters.errors import NeedsOperator, Refused
from kt_adapters.markup import slack_markdown
from kt_adapters.messages import (
    Attachment,
    Attempt,
    ChatId,
    MessageId,
    Outgoing,
    Place,
    Room,
    ThreadId,
    Upload,
    UserId,
)
from kt_adapters.slack import files
from kt_adapters.slack.api import Api
from kt_adapters.slack.checkup import GUIDE, checkup
from kt_adapters.slack.emoji import name_of
from kt_adapters.slack.failures import ignoring, posting, reading
from kt_adapters.slack.listener import Listener
from kt_adapters.slack.lookups import Directory
from kt_adapters.slack.settings import SlackSettings
from kt_adapters.slack.survey import survey
from kt_adapters.slack.writer import Writer
from kt_adapters.spec import Setup

# Its successor serves only apps that are declared as agents. Should it go, `typing` goes quiet.
warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")


class SlackAdapter:
    guide = GUIDE
    limits = Limits(
        text=3900,
        dialect=slack_markdown,
        per_dm=Rate(3, 3.0),
        per_room=Rate(3, 3.0),
        preview_every=1.5,  # a workspace gets about 50 `chat.update`s a minute
        typing_every=30.0,
        ping=r"<@[UW]\w+|<!(subteam\^|channel|here|everyone)",
        thread_link="[a thread](https://slack.com/archives/{chat}/p{digits}?thread_ts={thread})",
        role_ping="<!subteam^{}>",
        dm_threads=True,
        replies=False,
        command_mark="!",
        upload=100 * 2**20,
    )

    def __init__(self, setup: Setup[SlackSettings]) -> None:
        self._setup = setup
        self._api = Api(setup.settings)
        self._directory = Directory(self._api, setup.roles)
        self._listener = Listener(self._api, setup, self._directory)
        self._writer = Writer(self._api)

    async def listen(self, sink: Sink) -> None:
        await self._listener.listen(sink)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        return await self._listener.handle(request)

    async def close(self) -> None:
        await self._api.close()

    async def send(self, message: Outgoing) -> MessageId:
        return await self._writer.send(message)

    async def edit(self, sent: MessageId, message: Outgoing) -> None:
        await self._writer.edit(sent, message)

    async def delete(self, place: Place, sent: MessageId) -> None:
        await self._writer.delete(place, sent)

    async def find(self, attempt: Attempt) -> MessageId | None:
        return await self._writer.find(attempt)

    def download(self, attachment: Attachment) -> AsyncGenerator[bytes, None]:
        return files.download(self._api, attachment)

    async def upload(self, file: Upload) -> MessageId:
        return await files.upload(self._api, file)

    async def open_thread(self, chat: ChatId, under: MessageId, title: str) -> Place:
        return Place(chat, ThreadId(under))

    def check(self) -> AsyncIterator[Finding]:
        return checkup(self._api, self._setup)

    async def survey(self, chat: ChatId) -> Room:
        return await survey(self._api, self._directory, chat)

    async def dm(self, user: UserId) -> Place:
        with reading():
            answer = await self._api.client.conversations_open(users=user)
        return Place(answer["channel"]["id"])

    async def react(self, place: Place, message: MessageId, emoji: str) -> None:
        if not (name := name_of(emoji)):
            raise Refused(f"Slack takes emoji by name, and none is known for {emoji}")
        with posting(), ignoring("already_reacted"):
            await self._api.client.reactions_add(channel=place.chat, timestamp=message, name=name)

    async def typing(self, place: Place, active: bool) -> None:
        """Bots have no typing indicator, but a thread can show a status line."""
        if place.thread:
            with suppress(Refused, NeedsOperator), reading():
                await self._api.client.assistant_threads_setStatus(
                    channel_id=place.chat,
                    thread_ts=place.thread,
                    status="is thinking…" if active else "",
                )
