"""System messages, channel updates and reactions, passed to the sink as `RoomEvent`s."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress

import discord

from kt_adapters.contract import Sink
from kt_adapters.discord.incoming import author_of, is_secluded, place_of
from kt_adapters.discord.text import text_of
from kt_adapters.errors import AdapterError
from kt_adapters.messages import MessageId, RoomEvent

log = logging.getLogger(__name__)

_PATIENCE = 2.0  # the chat's messages wait behind a look-up


class Notices:
    """Private threads are left out: the rest of the room must not learn what happens there."""

    def __init__(self, sink: Sink, bot: int) -> None:
        self._sink = sink
        self._bot = bot

    async def message(self, message: discord.Message) -> None:
        if message.guild and message.author.id != self._bot and not is_secluded(message.channel):
            await self._pass_on(_announced(message))

    async def update(
        self, before: discord.abc.GuildChannel, after: discord.abc.GuildChannel
    ) -> None:
        await self._pass_on(_new_topic(before, after))

    async def reaction(
        self, channel: discord.abc.Snowflake, added: discord.RawReactionActionEvent
    ) -> None:
        if added.user_id != self._bot and not is_secluded(channel):
            await self._pass_on(_reaction(channel, added))

    async def _pass_on(self, reading: Awaitable[RoomEvent | None]) -> None:
        try:
            if event := await reading:
                await self._sink.perceive(event)
        except Exception as error:  # it would end the session, and the messages matter more
            log.warning("Skipped a room event: %r", error)


async def _announced(message: discord.Message) -> RoomEvent | None:
    place, author = place_of(message.channel), author_of(message.author)
    match message.type:
        case discord.MessageType.new_member:
            return RoomEvent("join", place, author)
        case discord.MessageType.pins_add:
            return RoomEvent("pin", place, author, await _pinned_text(message))
    return None


async def _pinned_text(notice: discord.Message) -> str:
    if notice.reference and notice.reference.message_id:
        with suppress(AdapterError, TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                return text_of(await notice.channel.fetch_message(notice.reference.message_id))
    return ""


async def _new_topic(
    before: discord.abc.GuildChannel, after: discord.abc.GuildChannel
) -> RoomEvent | None:
    old, new = (getattr(channel, "topic", None) or "" for channel in (before, after))
    # Updates also come for channels that the bot may not see, and never say who made them.
    if new == old or not after.permissions_for(after.guild.me).view_channel:
        return None
    return RoomEvent("topic", place_of(after), None, new)


async def _reaction(
    channel: discord.abc.Snowflake, added: discord.RawReactionActionEvent
) -> RoomEvent:
    emoji = added.emoji.name if added.emoji.is_unicode_emoji() else f":{added.emoji.name}:"
    author = author_of(added.member) if added.member else None
    return RoomEvent("reaction", place_of(channel), author, emoji, MessageId(str(added.message_id)))
