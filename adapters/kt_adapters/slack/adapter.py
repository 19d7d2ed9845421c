"""The Slack adapter."""

import asyncio
import warnings
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import suppress
from functools import partial
from io import BytesIO
from typing import Any, BinaryIO

from aiohttp import ClientResponse, web
from yarl import URL

from kt_adapters.contract import Finding, Limits, Rate, Sink
from kt_adapters.errors import NeedsOperator, RateLimited, Refused, Uncertain, Unreachable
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
    VoiceNote,
)
from kt_adapters.slack import outgoing, text
from kt_adapters.slack.api import Api, Read, read_once
from kt_adapters.slack.checkup import GUIDE, checkup
from kt_adapters.slack.failures import ignoring, lacks_scope, posting, reading, retry_after
from kt_adapters.slack.listener import Listener
from kt_adapters.slack.lookups import Directory
from kt_adapters.slack.places import Places
from kt_adapters.slack.settings import SlackSettings
from kt_adapters.spec import Setup

_MOST_NAMES = 30
_CLOCK_SKEW = 300.0
_PIECE = 2**16

# The successor of this method serves only apps that are declared as agents. If Slack removes the
# method, `typing` just shows nothing.
warnings.filterwarnings("ignore", "assistant.threads.setStatus is deprecated")


class SlackAdapter(Places):
    """Implements the adapter contract for one Slack app in one workspace."""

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
        mention=r"<(?:@|!subteam\^)(\w+)",
        reads=Rate(40, 60),  # of about 50 for each method, leaving some for catching up
        dm_threads=True,
        replies=False,
        command_mark="!",
        upload=100 * 2**20,
    )

    def __init__(self, setup: Setup[SlackSettings]) -> None:
        self._setup = setup
        self._api = Api(setup.settings, setup.through_proxy)
        self._directory = Directory(self._api, setup.roles)
        self._listener = Listener(self._api, setup, self._directory)
        self._streams = outgoing.Streams(self._api)

    async def listen(self, sink: Sink) -> None:
        await self._listener.listen(sink)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        return await self._listener.handle(request)

    async def close(self) -> None:
        await self._api.close()

    async def send(self, message: Outgoing) -> MessageId:
        place = message.place
        if sent := await self._streams.start(message):
            return sent
        with posting():
            answer = await self._api.client.chat_postMessage(
                channel=place.chat,
                thread_ts=place.thread,
                # Slack would fetch any URL that the model was talked into writing.
                unfurl_links=False,
                unfurl_media=False,
                **outgoing.content(message),
            )
        self._streams.mark_ordinary(place.chat, answer["ts"])
        return MessageId(answer["ts"])

    async def edit(self, sent: MessageId, message: Outgoing) -> None:
        if not await self._streams.extend(sent, message):
            await self._streams.stop(message.place, sent)
            with posting():
                await self._api.client.chat_update(
                    channel=message.place.chat, ts=sent, **outgoing.content(message)
                )

    async def delete(self, place: Place, sent: MessageId) -> None:
        await self._streams.stop(place, sent)
        with posting(), ignoring("message_not_found"):
            await self._api.client.chat_delete(channel=place.chat, ts=sent)

    async def find(self, attempt: Attempt) -> MessageId | None:
        me = await self._api.identity()
        since = f"{max(attempt.at - _CLOCK_SKEW, 0):.6f}"
        try:
            messages = await self._api.messages(read_once, attempt.place, since)
        except (Refused, NeedsOperator) as error:
            raise Uncertain(f"the history cannot be read: {error}") from None
        for message in filter(me.wrote, messages):
            if outgoing.key_of(message) == attempt.key:
                return MessageId(message["ts"])
        if attempt.streaming and attempt.place.thread:
            raise Uncertain("a stream carries no key until it ends")
        return None

    async def download(self, attachment: Attachment) -> AsyncGenerator[bytes, None]:
        client, url = self._api.client, attachment.handle
        # A file that is linked from another service has that service's URL.
        if not _is_slacks(url, client.base_url):
            raise Refused(f"{attachment.name} is not a file that Slack holds for this workspace")
        # aiohttp drops this header at a redirect to another origin.
        headers = {"Authorization": f"Bearer {client.token}"}
        with reading():
            async with self._api.session.get(url, headers=headers) as response:
                if _is_sign_in(response):
                    raise Refused(f"Slack did not hand over the file: {lacks_scope('files:read')}")
                _expect_success(response)
                async for piece in response.content.iter_chunked(_PIECE):
                    yield piece

    async def upload(self, file: Upload) -> MessageId:
        try:
            size, data = file.path.stat().st_size, file.path.open("rb")
        except OSError as error:
            raise Refused(f"cannot read {file.name}: {error.strerror}") from None
        return await self._share(file.place, file.name, data, size, file.caption)

    async def send_voice(self, note: VoiceNote) -> MessageId:
        """An app cannot post an audio clip, but Slack gives an audio file a player."""
        return await self._share(note.place, note.name, BytesIO(note.audio), len(note.audio))

    async def _share(
        self, place: Place, name: str, data: BinaryIO, size: int, caption: str = ""
    ) -> MessageId:
        """Returns the file's id: Slack makes the message later, and does not say which it is.

        The SDK's one-call helper would read the whole file on the event loop, and hide which of the
        three steps failed. Only the last can post anything.
        """
        client, session = self._api.client, self._api.session
        with data, reading():
            slot = await client.files_getUploadURLExternal(filename=name, length=size)
            async with session.post(slot["upload_url"], data=data) as response:
                _expect_success(response)
        with posting():
            await client.files_completeUploadExternal(
                files=[{"id": slot["file_id"], "title": name}],
                channel_id=place.chat,
                thread_ts=place.thread,
                initial_comment=text.escape(caption) or None,
            )
        return MessageId(slot["file_id"])

    async def open_thread(self, chat: ChatId, under: MessageId, title: str) -> Place:
        return Place(chat, ThreadId(under))

    def check(self) -> AsyncIterator[Finding]:
        return checkup(self._api, self._setup)

    async def survey(self, chat: ChatId) -> Room:
        """No threads are listed: Slack's have no titles, and are never closed."""
        info = partial(self._api.client.conversations_info, channel=chat, include_num_members=True)
        listing = partial(self._api.client.conversations_members, channel=chat, limit=_MOST_NAMES)
        channel, members = await asyncio.gather(
            _optional_field(info, "channel"), _optional_field(listing, "members")
        )
        channel = channel or {}
        names = await asyncio.gather(*map(self._directory.name, (members or [])[:_MOST_NAMES]))
        return Room(
            name=channel.get("name", ""),
            topic=text.readable(channel.get("topic", {}).get("value", ""), {}),
            member_count=channel.get("num_members"),
            members=tuple(filter(None, names)),
        )

    async def dm(self, user: UserId) -> Place:
        with reading():
            answer = await self._api.client.conversations_open(users=user)
        return Place(answer["channel"]["id"])

    async def react(self, place: Place, message: MessageId, emoji: str) -> None:
        if not (name := text.emoji_name(emoji)):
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


async def _optional_field(read: Read, field: str) -> Any:
    try:
        return (await read_once(read))[field]
    except (Refused, NeedsOperator):  # a missing scope is no reason to stop the account
        return None


def _is_slacks(address: str, api_url: str) -> bool:
    try:
        url, api = URL(address), URL(api_url)
        if (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port):
            return True
    except ValueError:
        return False
    return url.scheme == "https" and (url.host or "").endswith((".slack.com", ".slack-gov.com"))


def _is_sign_in(response: ClientResponse) -> bool:
    # A real HTML file is served as a download.
    is_page = response.content_type == "text/html" and response.content_disposition is None
    return response.status in (401, 403) or (response.status == 200 and is_page)


def _expect_success(response: ClientResponse) -> None:
    if response.status == 429:
        raise RateLimited(retry_after(response.headers))
    if response.status != 200:
        kind = Unreachable if response.status >= 500 else Refused
        raise kind(f"Slack's file server answered with HTTP {response.status}")
