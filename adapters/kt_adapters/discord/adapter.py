"""The Discord adapter. Everything but `listen` is plain REST, and so works with no socket."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any

from discord import ChannelType

from kt_adapters.contract import Finding, Limits, Rate, Sink
from kt_adapters.discord import listener, outgoing
from kt_adapters.discord.api import PAGE, Api, snowflake
from kt_adapters.discord.checkup import GUIDE, checkup
from kt_adapters.discord.failures import Code, Rejected
from kt_adapters.discord.outgoing import channel_of
from kt_adapters.discord.places import Places
from kt_adapters.discord.settings import DiscordSettings
from kt_adapters.errors import MessageGone, Refused, Uncertain, Unreachable
from kt_adapters.markup import discord_markdown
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
from kt_adapters.spec import Setup
from kt_adapters.util import unless_refused

_TITLE_LIMIT = 100
_MOST_THREADS = 30
_PUBLIC_THREADS = (ChannelType.public_thread.value, ChannelType.news_thread.value)
_FIND_WINDOW = 600
"""Seconds to either side of an attempt, to allow for a slow request and for clocks that differ."""


class DiscordAdapter(Places):
    """Implements the adapter contract for one Discord bot."""

    guide = GUIDE
    limits = Limits(
        text=outgoing.TEXT_LIMIT,
        dialect=discord_markdown,
        per_dm=Rate(5, 5),
        per_room=Rate(5, 5),
        overall=Rate(45, 1),  # of 50, leaving some for reads
        rates_per_thread=True,
        ping=r"<@[!&]?\d+>|@everyone|@here",
        thread_link="<#{thread}>",
        role_ping="<@&{}>",
        mention=r"<@[!&]?(\d+)>",
        reads=Rate(10, 5),  # each is up to five requests
        connects=Rate(900, 86400),  # at 1,000 a day, Discord resets the token
        preview_every=1.2,
        typing_every=8,
    )

    def __init__(self, setup: Setup[DiscordSettings]) -> None:
        self._setup = setup
        self._api = Api(setup.settings, setup.through_proxy)

    async def listen(self, sink: Sink) -> None:
        await listener.listen(self._api, self._setup, sink)

    async def close(self) -> None:
        await self._api.close()

    async def send(self, message: Outgoing) -> MessageId:
        try:
            return await self._post(message, message.reply_to)
        except Rejected as refusal:
            if refusal.code != Code.REPLY_NEEDS_HISTORY:
                raise
        return await self._post(message, None)

    async def _post(self, message: Outgoing, reply_to: MessageId | None) -> MessageId:
        posted = await self._api.send_message(
            channel_of(message.place), params=outgoing.new_message(message, reply_to)
        )
        sent = MessageId(str(posted["id"]))
        same_text = posted["content"] == outgoing.content_of(message).strip()
        if not same_text or bool(posted.get("components")) != bool(message.buttons):
            # The nonce has brought back an earlier try, from before the text was complete.
            try:
                await self.edit(sent, message)
            except Unreachable as error:
                raise Uncertain(f"an earlier try was posted, but not updated: {error}") from None
        return sent

    async def edit(self, sent: MessageId, message: Outgoing) -> None:
        channel, params = channel_of(message.place), outgoing.edited_message(message)
        try:
            await self._api.edit_message(channel, sent, params=params)
        except Rejected as refusal:
            if refusal.code != Code.THREAD_ARCHIVED:
                raise
            await self._unarchive(channel)
            await self._api.edit_message(channel, sent, params=params)

    async def _unarchive(self, thread: str) -> None:
        try:
            await self._api.edit_channel(thread, archived=False)
        except Rejected as refusal:
            raise MessageGone(f"its thread cannot be reopened: {refusal}") from None

    async def delete(self, place: Place, sent: MessageId) -> None:
        with suppress(MessageGone):
            await self._api.delete_message(channel_of(place), sent)

    async def find(self, attempt: Attempt) -> MessageId | None:
        """History leaves out the nonce, so a send is recognised by author, time and text."""
        channel, bot = channel_of(attempt.place), await self._api.bot_id()
        earlier_sends = (sent for sent in map(int, attempt.known) if sent < snowflake(attempt.at))
        after = max([snowflake(attempt.at - _FIND_WINDOW), *earlier_sends])
        while after < snowflake(attempt.at + _FIND_WINDOW):
            page = await self._api.logs_from(channel, PAGE, after=after)
            if not page and await self._is_history_hidden(channel):
                raise Uncertain("the bot lacks the Read Message History permission in that channel")
            for message in reversed(page):
                if (
                    int(message["author"]["id"]) == bot
                    and message["id"] not in attempt.known
                    and message["content"] == attempt.text.strip()  # Discord trims it
                ):
                    return MessageId(str(message["id"]))
            if len(page) < PAGE:
                break
            after = int(page[0]["id"])
        return None

    async def typing(self, place: Place, active: bool) -> None:
        if active:  # it ends with the next message, or after ten seconds
            await self._api.send_typing(channel_of(place))

    async def open_thread(self, chat: ChatId, under: MessageId, title: str) -> Place:
        name = outgoing.clip(" ".join(title.split()), _TITLE_LIMIT) or "Conversation"
        try:
            await self._api.start_thread_with_message(
                chat, under, name=name, auto_archive_duration=1440
            )
        except Refused as refusal:
            # Never `ChatGone`: Discord may say "missing access" of a channel that still works.
            if not (isinstance(refusal, Rejected) and refusal.code == Code.THREAD_EXISTS):
                raise Refused(f"no thread (it needs Create Public Threads): {refusal}") from None
        return Place(chat, ThreadId(under))

    async def react(self, place: Place, message: MessageId, emoji: str) -> None:
        try:
            await self._api.add_reaction(channel_of(place), message, emoji)
        except MessageGone:
            if ThreadId(message) != place.thread:
                raise
            # A thread's root message is in its parent channel, except in a forum.
            await self._api.add_reaction(place.chat, message, emoji)

    def check(self) -> AsyncIterator[Finding]:
        return checkup(self._api)

    async def survey(self, chat: ChatId) -> Room:
        """Listing members takes a privileged intent, so none are named."""
        channel: Any = await unless_refused(self._api.get_channel(chat)) or {}
        if "guild_id" not in channel:
            return Room()
        server, active = await asyncio.gather(
            unless_refused(self._api.get_guild(channel["guild_id"], with_counts=True)),
            unless_refused(self._api.get_active_threads(channel["guild_id"])),
        )
        titles = [
            thread["name"]
            for thread in (active.get("threads", ()) if active else ())
            if thread["parent_id"] == chat and thread["type"] in _PUBLIC_THREADS
        ]
        counts: Any = server or {}
        return Room(
            name=channel["name"],
            topic=channel.get("topic") or "",
            member_count=counts.get("approximate_member_count"),
            threads=tuple(titles[:_MOST_THREADS]),
        )

    async def download(self, attachment: Attachment) -> AsyncGenerator[bytes, None]:
        async with aclosing(self._api.stream(await self._fresh_url(attachment))) as pieces:
            async for piece in pieces:
                yield piece

    async def _fresh_url(self, attachment: Attachment) -> str:
        channel, message_id, wanted = attachment.handle.split("/")
        message: Any = await self._api.get_message(channel, message_id)
        forwarded = [snapshot["message"] for snapshot in message.get("message_snapshots") or ()]
        for source in (message, *forwarded):
            for file in source["attachments"]:
                if file["id"] == wanted:
                    return str(file["url"])
        raise Refused("the file was removed from its message")

    async def upload(self, file: Upload) -> MessageId:
        try:
            params = outgoing.file_message(file)
        except OSError as error:
            raise Refused(f"{file.name} cannot be read: {error.strerror}") from None
        with params:
            posted = await self._api.send_message(channel_of(file.place), params=params)
        return MessageId(str(posted["id"]))

    async def send_voice(self, note: VoiceNote) -> MessageId:
        send = partial(self._api.send_message, channel_of(note.place))
        try:
            posted = await send(params=outgoing.voice_message(note))
        except Rejected:  # The bot may lack Send Voice Messages. An audio file has a player too.
            posted = await send(params=outgoing.voice_message(note, as_file=True))
        return MessageId(str(posted["id"]))

    async def dm(self, user: UserId) -> Place:
        return Place(ChatId(str((await self._api.start_private_message(user))["id"])))
