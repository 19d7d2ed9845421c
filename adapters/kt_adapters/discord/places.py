"""Discord's channels: finding one, who may read and post there, and its history.

It asks by REST and keeps no cache of rights, since a cluster's workers have no socket.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import discord

from kt_adapters.discord.api import PAGE, Api
from kt_adapters.discord.failures import Code, Rejected
from kt_adapters.discord.incoming import is_notice, is_secluded, past_message, place_of
from kt_adapters.discord.outgoing import channel_of
from kt_adapters.discord.session import GatewaySession
from kt_adapters.discord.settings import DiscordSettings
from kt_adapters.errors import Refused
from kt_adapters.messages import (
    ChatId,
    Link,
    MessageId,
    Page,
    PageRequest,
    Place,
    PlaceInfo,
    Rights,
    UserId,
)
from kt_adapters.spec import Setup
from kt_adapters.util import BoundedDict, unless_refused

_ID_OR_LINK = re.compile(r"(?:/channels/[^/]+/|<#|^#?)(\d{15,20})(?:/(\d{15,20}))?")
_MOST_SERVERS = 20  # in which a name that is said in a DM is looked for
_ROLES_SECONDS = 300
_HIDDEN = "Read Message History is withheld there, from the bot or from some who see the channel"


@dataclass(frozen=True, slots=True)
class _Room:
    """A server's channel or thread, with the server's roles loaded."""

    channel: discord.abc.GuildChannel | discord.Thread
    parent: discord.abc.GuildChannel
    """The channel whose permissions hold there."""

    @property
    def hides_past(self) -> bool:
        """An overwrite counts even if its role or person sees the channel only by another."""
        allowed = map(self.parent.permissions_for, self.parent.guild.roles)
        return any(each.view_channel and not each.read_message_history for each in allowed) or any(
            each.read_message_history is False and each.view_channel is not False
            for each in self.parent.overwrites.values()
        )

    @property
    def needed_to_read(self) -> discord.Permissions:
        """A voice channel's messages are only for those who may join it."""
        is_voice = isinstance(self.parent, discord.VoiceChannel | discord.StageChannel)
        return discord.Permissions(view_channel=True, read_message_history=True, connect=is_voice)

    @property
    def is_for_adults(self) -> bool:
        """Discord tells no bot a person's age."""
        return getattr(self.parent, "nsfw", False)


class Places:
    """Implements `ReadsHistory` and `KnowsPlaces`."""

    _api: Api
    _setup: Setup[DiscordSettings]

    @cached_property
    def _client(self) -> discord.Client:
        """It never connects. It only builds the SDK's objects, which work out permissions."""
        return GatewaySession(self._api, lambda *event: None)

    @cached_property
    def _authors(self) -> BoundedDict[tuple[int, int, float], discord.Member | None]:
        return BoundedDict(2000)

    async def history(self, request: PageRequest) -> Page:
        channel = await self._channel(channel_of(request.place))
        room = await self._room(channel)
        if not isinstance(channel, discord.abc.Messageable):
            raise Refused("it holds only posts or channels. Give the link or the thread of one")
        if room and room.hides_past:
            raise Refused(_HIDDEN)
        before = request.cursor or (request.last and _number(request.last) + 1)
        limit, start = min(request.limit, PAGE), discord.Object(before) if before else None
        page = [message async for message in channel.history(limit=limit, before=start)]
        if not page and await self._is_history_hidden(str(channel.id)):
            raise Refused(_HIDDEN)
        cursor = str(page[-1].id) if len(page) == limit else None
        if room and not cursor:
            page += await _root_in_parent(room)
        bot = await self._api.bot_id()
        messages = [
            past_message(await self._with_roles(message), bot, is_root=message.id == channel.id)
            for message in page
            if not is_notice(message)
        ]
        return Page(tuple(messages), cursor)

    async def locate(self, name: str, here: ChatId, known: Sequence[ChatId]) -> Sequence[Link]:
        if found := _ID_OR_LINK.search(name):
            message = MessageId(found[2]) if found[2] else None
            return [Link(place_of(await self._channel(found[1])), message)]
        home: Any = await self._api.get_channel(here)
        if "guild_id" in home:
            servers = [home["guild_id"]]
        else:
            servers = [each["id"] for each in await self._api.get_guilds(_MOST_SERVERS)]
        return [
            Link(Place(ChatId(str(channel["id"]))))
            for server in servers
            for channel in await self._api.get_all_guild_channels(server)
            if channel["name"].lower() == name.removeprefix("#").lower()
            and channel["type"] != discord.ChannelType.category.value
        ]

    async def describe(self, place: Place) -> PlaceInfo:
        channel = await self._channel(channel_of(place))
        if isinstance(channel, discord.abc.PrivateChannel):
            return PlaceInfo(place_of(channel), is_dm=True)
        server = str(channel.guild.id)
        return PlaceInfo(place_of(channel), channel.name, False, is_secluded(channel), server)

    async def is_public(self, place: Place, to: ChatId) -> bool:
        """That takes a channel which @everyone may read, and no role, person or age may not."""
        room = await self._room(await self._channel(channel_of(place)))
        if not room or is_secluded(room.channel) or room.is_for_adults:
            return False
        server, overwrites = room.parent.guild, room.parent.overwrites.values()
        everyone = room.parent.permissions_for(server.default_role)
        home: Any = await self._api.get_channel(to)
        return (
            home.get("guild_id") == str(server.id)
            and everyone >= room.needed_to_read
            and not any((each.pair()[1] & room.needed_to_read).value for each in overwrites)
        )

    async def rights(self, user: UserId, place: Place) -> Rights:
        room = await self._room(await self._channel(channel_of(place)))
        if not room or not (member := await _member(room.parent.guild, _number(user))):
            return Rights()
        allowed = room.parent.permissions_for(member)
        sees = allowed.view_channel and (allowed.connect or not room.needed_to_read.connect)
        writes = allowed.send_messages
        if isinstance(thread := room.channel, discord.Thread):
            writes = allowed.send_messages_in_threads and not thread.locked
            if sees and thread.is_private() and not allowed.manage_threads:
                sees = bool(await unless_refused(thread.fetch_member(member.id)))
        takes_messages = isinstance(room.channel, discord.abc.Messageable)
        reads = allowed >= room.needed_to_read and not room.is_for_adults
        return Rights(sees and reads, sees and writes and takes_messages)

    async def _is_history_hidden(self, channel: str) -> bool:
        """Without the permission, history is empty instead of refused."""
        if await self._api.logs_from(channel, 1):
            return False
        details = await self._api.get_channel(channel)
        return "guild_id" in details and details.get("last_message_id") is not None

    async def _channel(
        self, id: str
    ) -> discord.abc.GuildChannel | discord.Thread | discord.abc.PrivateChannel:
        try:
            return await self._client.fetch_channel(_number(id))
        except discord.InvalidData as error:
            raise Refused(str(error)) from None

    async def _room(self, channel: object) -> _Room | None:
        """None for a DM."""
        if not isinstance(channel, discord.abc.GuildChannel | discord.Thread):
            return None
        is_thread = isinstance(channel, discord.Thread)
        parent = await self._channel(place_of(channel).chat) if is_thread else channel
        assert isinstance(parent, discord.abc.GuildChannel)
        server = await self._client.fetch_guild(channel.guild.id)
        channel.guild = parent.guild = server  # type: ignore[misc]  # Each subclass has the slot.
        return _Room(channel, parent)

    async def _with_roles(self, message: discord.Message) -> discord.Message:
        """History names an author and not their roles, by which they may be blocked."""
        if self._setup.roles and message.guild and not message.webhook_id:
            key = message.guild.id, message.author.id, time.monotonic() // _ROLES_SECONDS
            if key not in self._authors:
                self._authors[key] = await _member(message.guild, message.author.id)
            message.author = self._authors[key] or message.author
        return message


async def _root_in_parent(room: _Room) -> list[discord.Message]:
    """A thread has the id of its root, which is in the parent channel, except in a forum."""
    if room.channel is room.parent or not isinstance(room.parent, discord.TextChannel):
        return []
    root = await unless_refused(room.parent.fetch_message(room.channel.id))
    return [root] if root else []


async def _member(server: discord.Guild, user: int) -> discord.Member | None:
    try:
        return await server.fetch_member(user)
    except Rejected as refusal:
        if refusal.code not in (Code.UNKNOWN_MEMBER, Code.UNKNOWN_USER):
            raise
        return None


def _number(id: str) -> int:
    if not re.fullmatch(r"[0-9]{1,20}", id):
        raise Refused("an id on Discord is a number")
    return int(id)
