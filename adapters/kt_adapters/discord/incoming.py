"""The SDK's messages and events, as the contract's `Incoming`s and `RoomEvent`s."""

import asyncio
import logging
import mimetypes
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import discord

from kt_adapters.contract import Sink
from kt_adapters.discord.api import read_with_retries
from kt_adapters.discord.parsing import UnparsedMessage, data_of
from kt_adapters.discord.text import WRITTEN_TYPES, originals, text_of
from kt_adapters.errors import AdapterError
from kt_adapters.messages import (
    Attachment,
    Author,
    ChatId,
    Cursor,
    Incoming,
    MessageId,
    PastMessage,
    Place,
    Quote,
    Reaction,
    RoomEvent,
    ThreadId,
    UserId,
)
from kt_adapters.unreadable import UNREADABLE, stand_in
from kt_adapters.util import BoundedDict, calls_on, skipping_failed_room_event

log = logging.getLogger(__name__)

ReactionEvent = (
    discord.RawReactionActionEvent
    | discord.RawReactionClearEvent
    | discord.RawReactionClearEmojiEvent
)

_THREAD_MARKERS = (discord.MessageType.thread_created, discord.MessageType.thread_starter_message)
_PERSON_OR_ROLE = re.compile(r"<@[!&]?(\d+)>")
_ROOTS_KEPT = 512
_LOOKUP_TIMEOUT = 2.0  # the chat's messages wait behind a look-up


def chat_of(channel: discord.abc.Snowflake) -> int:
    return channel.parent_id if isinstance(channel, discord.Thread) else channel.id


def place_of(channel: discord.abc.Snowflake) -> Place:
    thread = ThreadId(str(channel.id)) if isinstance(channel, discord.Thread) else None
    return Place(ChatId(str(chat_of(channel))), thread)


def is_dm(channel: Any) -> bool:
    return channel.type is discord.ChannelType.private


def is_secluded(channel: object) -> bool:
    return isinstance(channel, discord.Thread) and channel.is_private()


def is_notice(message: discord.Message) -> bool:
    """Whether it calls for no answer. A type that the SDK does not know may be a person's words."""
    if message.guild is None:
        return message.type is discord.MessageType.pins_add
    return (
        message.type not in WRITTEN_TYPES and message.type.name in discord.MessageType.__members__
    )


def author_of(user: discord.User | discord.Member) -> Author:
    roles = user.roles if isinstance(user, discord.Member) else []
    return Author(
        id=UserId(str(user.id)),
        name=user.display_name,
        is_bot=user.bot,
        roles=frozenset(str(role.id) for role in roles if not role.is_default()),
    )


class Translator:
    """Turns the SDK's messages into `Incoming`s, and caches the roots of threads."""

    def __init__(self, bot: int) -> None:
        self._bot = bot
        self._roots: BoundedDict[int, Quote | None] = BoundedDict(_ROOTS_KEPT)

    def is_input(self, message: discord.Message) -> bool:
        return not is_notice(message) and message.author.id != self._bot

    async def incoming(self, message: discord.Message, cursor: Cursor) -> Incoming | None:
        envelope = partial(self._envelope, message, cursor)
        if isinstance(message, UnparsedMessage):
            return stand_in(message.error, envelope)
        try:
            replied, ours = _replied_to(message), self._our_ids(message)
            mentioned = bool(ours & set(map(int, _PERSON_OR_ROLE.findall(message.content))))
            return replace(
                envelope(),
                text=text_of(message, without=ours),
                attachments=attachments_of(message),
                quote=_quote(replied) if replied else None,
                thread_root=await self._root(message),
                forwarded=bool(originals(data_of(message))),
                mentioned=mentioned,
                for_others=not mentioned and _speaks_to_someone(message),
                room_name=_room_name(message.channel),
            )
        except Exception as error:
            return stand_in(error, envelope)

    def _envelope(self, message: discord.Message, cursor: Cursor) -> Incoming:
        """Who wrote a message and where, without what it says."""
        channel, server, reference = message.channel, message.guild, _reference(message)
        mentioned = {user.id for user in message.mentions} | {r.id for r in message.role_mentions}
        if replied := _replied_to(message):
            mentioned.add(replied.author.id)
        return Incoming(
            id=MessageId(str(message.id)),
            bot=UserId(str(self._bot)),
            place=place_of(channel),
            author=author_of(message.author),
            text="",
            private=is_dm(channel),
            addressed=bool(self._our_ids(message) & mentioned),
            first_post=message.id == channel.id,
            secluded=is_secluded(channel),
            sent_at=message.created_at.timestamp(),
            server=str(server.id) if server else None,
            reply_to=MessageId(str(reference.message_id)) if reference else None,
            cursor=cursor,
        )

    def _our_ids(self, message: discord.Message) -> set[int]:
        """Typing the bot's name offers its role too, and people pick either."""
        role = message.guild.self_role if message.guild else None
        return {self._bot, role.id} if role else {self._bot}

    def reaction(
        self, change: ReactionEvent, channel: discord.abc.Snowflake | None
    ) -> Reaction | None:
        """`channel` is from the SDK's cache, which a DM need not be in."""
        if change.guild_id and not channel:
            return None
        author, emoji, added = None, None, False
        if isinstance(change, discord.RawReactionActionEvent):
            if change.user_id == self._bot:
                return None
            user, added = UserId(str(change.user_id)), change.event_type == "REACTION_ADD"
            author = author_of(change.member) if change.member else Author(user, user)
        if not isinstance(change, discord.RawReactionClearEvent):
            emoji = (
                change.emoji.name if change.emoji.is_unicode_emoji() else f":{change.emoji.name}:"
            )
        return Reaction(
            place_of(channel or discord.Object(change.channel_id)),
            MessageId(str(change.message_id)),
            author,
            emoji,
            added,
            private=not change.guild_id,
            secluded=is_secluded(channel),
            server=str(change.guild_id) if change.guild_id else None,
        )

    def interaction(self, interaction: discord.Interaction) -> Incoming | None:
        """Translate a slash command or a press of a button. Other kinds give None."""
        data: Any = interaction.data
        if interaction.type is discord.InteractionType.component:
            text = data["custom_id"]
        elif interaction.type is discord.InteractionType.application_command:
            arguments = (str(option.get("value", "")) for option in data.get("options", ()))
            text = " ".join([f"/{data['name']}", *arguments])
        else:
            return None
        if interaction.channel is None:
            return None
        return Incoming(
            id=MessageId(str(interaction.id)),
            bot=UserId(str(self._bot)),
            place=place_of(interaction.channel),
            author=author_of(interaction.user),
            text=text,
            private=is_dm(interaction.channel),
            addressed=True,
            visible=False,
            secluded=is_secluded(interaction.channel),
            server=str(interaction.guild_id) if interaction.guild_id else None,
        )

    async def _root(self, message: discord.Message) -> Quote | None:
        thread = message.channel
        if not isinstance(thread, discord.Thread) or thread.is_private():
            return None
        if message.id == thread.id:  # a forum post has no root, only a title
            return Quote(message.author.display_name, thread.name)
        if thread.id not in self._roots:
            self._roots[thread.id] = await read_with_retries(lambda: _fetch_root(thread))
        return self._roots[thread.id]


def past_message(message: discord.Message, bot: int, *, is_root: bool) -> PastMessage:
    said = _quote(message)
    has_thread = message.flags.has_thread and not is_root
    return PastMessage(
        id=MessageId(str(message.id)),
        author=author_of(message.author),
        text=said.text,
        sent_at=message.created_at.timestamp(),
        attachments=said.attachments,
        ours=message.author.id == bot,
        is_root=is_root,
        thread=ThreadId(str(message.id)) if has_thread else None,
    )


def _speaks_to_someone(message: discord.Message) -> bool:
    replied = _replied_to(message)
    if replied and not replied.author.bot and replied.author.id != message.author.id:
        return True
    around = _PERSON_OR_ROLE.split(message.content, maxsplit=1)
    return len(around) > 1 and calls_on(around[0], around[-1])


def _room_name(channel: object) -> str:
    room = channel.parent if isinstance(channel, discord.Thread) else channel
    return getattr(room, "name", "")


async def _fetch_root(thread: discord.Thread) -> Quote:
    """A thread has the id of its root, which is in the parent channel, except in a forum."""
    if isinstance(thread.parent, discord.TextChannel):
        return _quote(await thread.parent.fetch_message(thread.id))
    return _quote(await thread.fetch_message(thread.id), title=thread.name)


def _reference(message: discord.Message) -> discord.MessageReference | None:
    """A forward has a reference too. A reply keeps its own even if the target was deleted."""
    return message.reference if message.type is discord.MessageType.reply else None


def _replied_to(message: discord.Message) -> discord.Message | None:
    target = reference.resolved if (reference := _reference(message)) else None
    return target if isinstance(target, discord.Message) else None


def _quote(message: discord.Message, title: str = "") -> Quote:
    try:
        text = f"{title}\n{text_of(message)}".strip()
        return Quote(message.author.display_name, text, attachments_of(message))
    except Exception as error:  # Or no message in a thread under it could be read.
        log.warning("Quoted message %s could not be read: %r", message.id, error)
        return Quote("", UNREADABLE)


def attachments_of(message: discord.Message) -> tuple[Attachment, ...]:
    """A file's URL expires within a day, so its handle names the message instead."""
    data = data_of(message)
    return tuple(
        Attachment(
            name=file["filename"],
            mime=_mime(file),
            size=int(file["size"]),
            handle=f"{message.channel.id}/{message.id}/{file['id']}",
        )
        for source in (data, *originals(data))
        for file in source.get("attachments") or ()
    )


def _mime(file: Any) -> str:
    mime = file.get("content_type") or mimetypes.guess_type(file["filename"])[0]
    return (mime or "application/octet-stream").partition(";")[0]


class RoomEvents:
    """Passes joins, pins, other notices and new topics to the sink.

    Private threads are left out: the rest of the room must not learn what happens there.
    """

    def __init__(self, sink: Sink, bot: int) -> None:
        self._sink = sink
        self._bot = bot

    async def message(self, message: discord.Message) -> None:
        if not message.guild or message.author.id == self._bot or is_secluded(message.channel):
            return
        with skipping_failed_room_event():
            place, author = place_of(message.channel), author_of(message.author)
            if message.type is discord.MessageType.new_member:
                await self._sink.perceive(RoomEvent("join", place, author))
            elif message.type is discord.MessageType.pins_add:
                text = await _pinned_text(message)
                await self._sink.perceive(RoomEvent("pin", place, author, text))
            elif is_notice(message) and message.type not in _THREAD_MARKERS:
                await self._sink.perceive(RoomEvent("notice", place, author, text_of(message)))

    async def update(
        self, before: discord.abc.GuildChannel, after: discord.abc.GuildChannel
    ) -> None:
        with skipping_failed_room_event():
            old, new = (getattr(channel, "topic", None) or "" for channel in (before, after))
            # Updates also come for channels that the bot may not see, and never name an author.
            if new != old and after.permissions_for(after.guild.me).view_channel:
                await self._sink.perceive(RoomEvent("topic", place_of(after), None, new))


async def _pinned_text(notice: discord.Message) -> str:
    if notice.reference and notice.reference.message_id:
        with suppress(AdapterError, TimeoutError):
            async with asyncio.timeout(_LOOKUP_TIMEOUT):
                return text_of(await notice.channel.fetch_message(notice.reference.message_id))
    return ""
