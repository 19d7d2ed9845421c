"""The SDK's messages, as the contract's."""

from typing import Any

import discord

from kt_adapters.discord.api import patiently
from kt_adapters.discord.files import attachments_of
from kt_adapters.discord.text import text_of
from kt_adapters.messages import (
    Author,
    ChatId,
    Cursor,
    Incoming,
    MessageId,
    Place,
    Quote,
    ThreadId,
    UserId,
)

_SPOKEN = (
    discord.MessageType.default,
    discord.MessageType.reply,
    discord.MessageType.chat_input_command,  # another bot's answer to a command
    discord.MessageType.context_menu_command,
)
_ROOTS_KEPT = 512


def chat_of(channel: discord.abc.Snowflake) -> int:
    return channel.parent_id if isinstance(channel, discord.Thread) else channel.id


def place_of(channel: discord.abc.Snowflake) -> Place:
    thread = ThreadId(str(channel.id)) if isinstance(channel, discord.Thread) else None
    return Place(ChatId(str(chat_of(channel))), thread)


def is_dm(channel: Any) -> bool:
    return channel.type is discord.ChannelType.private


def is_secluded(channel: object) -> bool:
    return isinstance(channel, discord.Thread) and channel.is_private()


def author_of(user: discord.User | discord.Member) -> Author:
    roles = user.roles if isinstance(user, discord.Member) else []
    return Author(
        id=UserId(str(user.id)),
        name=user.display_name,
        is_bot=user.bot,
        roles=frozenset(str(role.id) for role in roles if not role.is_default()),
    )


class Translator:
    def __init__(self, bot: int) -> None:
        self._bot = bot
        self._roots: dict[int, Quote | None] = {}

    def is_input(self, message: discord.Message) -> bool:
        return message.type in _SPOKEN and message.author.id != self._bot

    async def incoming(self, message: discord.Message, cursor: Cursor) -> Incoming:
        channel, server = message.channel, message.guild
        # Typing the bot's name offers its role too, and people pick either.
        ours = {self._bot, server.self_role.id} if server and server.self_role else {self._bot}
        mentioned = {user.id for user in message.mentions} | {r.id for r in message.role_mentions}
        replied = _replied_to(message)
        return Incoming(
            id=MessageId(str(message.id)),
            bot=UserId(str(self._bot)),
            place=place_of(channel),
            author=author_of(message.author),
            text=text_of(message, without=ours),
            private=is_dm(channel),
            addressed=bool(ours & mentioned or (replied and replied.author.id == self._bot)),
            first_post=message.id == channel.id,
            secluded=is_secluded(channel),
            sent_at=message.created_at.timestamp(),
            server=str(server.id) if server else None,
            attachments=attachments_of(message),
            reply_to=_reply_id(message),
            quote=_quote(replied) if replied else None,
            thread_root=await self._root(message),
            cursor=cursor,
        )

    async def _root(self, message: discord.Message) -> Quote | None:
        thread = message.channel
        if not isinstance(thread, discord.Thread) or thread.is_private():
            return None
        if message.id == thread.id:  # a forum post hangs from nothing but its title
            return Quote(message.author.display_name, thread.name)
        if thread.id not in self._roots:
            self._roots[thread.id] = await patiently(lambda: _fetch_root(thread))
            if len(self._roots) > _ROOTS_KEPT:
                del self._roots[next(iter(self._roots))]
        return self._roots[thread.id]


async def _fetch_root(thread: discord.Thread) -> Quote:
    """A thread has the id of its root, which is in the parent channel, except in a forum."""
    if isinstance(thread.parent, discord.TextChannel):
        return _quote(await thread.parent.fetch_message(thread.id))
    return _quote(await thread.fetch_message(thread.id), title=thread.name)


def _reply_id(message: discord.Message) -> MessageId | None:
    """Known even when that message has been deleted. A forward has a reference too."""
    if message.type is not discord.MessageType.reply or not message.reference:
        return None
    return MessageId(str(message.reference.message_id))


def _replied_to(message: discord.Message) -> discord.Message | None:
    if message.type is not discord.MessageType.reply or not message.reference:
        return None
    target = message.reference.resolved
    return target if isinstance(target, discord.Message) else None


def _quote(message: discord.Message, title: str = "") -> Quote:
    text = f"{title}\n{text_of(message)}".strip()
    return Quote(message.author.display_name, text, attachments_of(message))
