"""Reading what was said while no session was open. Discord delivers none of it again."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial

import discord

from kt_adapters.discord.api import PAGE, patiently, snowflake
from kt_adapters.discord.incoming import chat_of
from kt_adapters.discord.progress import Progress
from kt_adapters.discord.queues import ChatQueues

Room = discord.TextChannel | discord.VoiceChannel | discord.StageChannel | discord.Thread
Parent = discord.TextChannel | discord.ForumChannel

_SOONEST_ARCHIVAL = 3600
_READS_AT_ONCE = 4


def rooms(server: discord.Guild) -> list[Room]:
    return [room for room in (*server.channels, *server.threads) if isinstance(room, Room)]


class Backfill:
    """Queues each read in its chat's lane at once, so that live messages come after it."""

    def __init__(
        self,
        client: discord.Client,
        queues: ChatQueues,
        progress: Progress,
        take: Callable[[discord.Message], Awaitable[None]],
        *,
        needs_roles: bool,
    ) -> None:
        self._client = client
        self._queues = queues
        self._progress = progress
        self._take = take
        self._needs_roles = needs_roles
        self._slots = asyncio.Semaphore(_READS_AT_ONCE)
        self.taken: set[int] = set()
        """What history has supplied. The newest of it may also arrive live."""

    def dms(self, chats_with_sessions: Iterable[int]) -> None:
        for chat in self._progress.dms():
            dm = self._client.get_partial_messageable(chat, type=discord.ChannelType.private)
            self._queues.add(chat, partial(self._read, dm))
        # The bot may have opened a DM while it was not listening, which leaves no cursor.
        for chat in chats_with_sessions:
            if self._progress.position(chat) is None:
                self._queues.add(chat, partial(self._read_if_dm, chat))

    def server(self, server: discord.Guild, now: float) -> None:
        """A session begins with each room's latest id, so a quiet room costs no request."""
        for room in rooms(server):
            if self._has_news(room) and _readable(room):
                self._queues.add(chat_of(room), partial(self._read, room))
        if self._progress.mark < snowflake(now - _SOONEST_ARCHIVAL):
            for parent in server.channels:
                if isinstance(parent, Parent) and parent.last_message_id and _readable(parent):
                    self._queues.add(parent.id, partial(self._read_archived, parent))

    def _start(self, channel: Room | discord.DMChannel | discord.PartialMessageable) -> int:
        joined = channel.guild.me.joined_at if channel.guild else None
        # A server's past from before the invitation is not ours to answer.
        invited = discord.utils.time_snowflake(joined) if joined else 0
        return max(self._progress.start(channel.id), invited)

    def _has_news(self, room: Room) -> bool:
        return (room.last_message_id or 0) > self._start(room)

    async def _read_if_dm(self, chat: int) -> None:
        async with self._slots:
            channel = self._client.get_channel(chat) or await patiently(
                partial(self._client.fetch_channel, chat)
            )
        if isinstance(channel, discord.DMChannel):
            await self._read(channel)

    async def _read_archived(self, parent: Parent) -> None:
        """Threads that were written in and then fell asleep are not among a session's rooms."""

        async def archived_lately() -> list[discord.Thread]:
            threads = []
            async with self._slots:
                async for thread in parent.archived_threads(limit=None):
                    if snowflake(thread.archive_timestamp.timestamp()) < self._progress.mark:
                        break
                    threads.append(thread)
            return threads

        threads = {thread.id: thread for thread in await patiently(archived_lately) or ()}
        # One that has woken since the session began has left that list.
        threads |= {thread.id: thread for thread in parent.threads}
        for thread in threads.values():
            if self._has_news(thread):
                await self._read(thread)

    async def _read(self, channel: Room | discord.DMChannel | discord.PartialMessageable) -> None:
        members: dict[int, discord.Member | None] = {}
        async for message in self._history(channel, self._start(channel)):
            # History names a message's author, but not their roles.
            if self._needs_roles and message.guild and not message.webhook_id:
                user = message.author.id
                if user not in members:
                    members[user] = await patiently(partial(message.guild.fetch_member, user))
                message.author = members[user] or message.author
            await self._take(message)
            self.taken.add(message.id)

    async def _history(
        self, channel: discord.abc.Messageable, after: int
    ) -> AsyncIterator[discord.Message]:
        async def next_page() -> list[discord.Message]:
            async with self._slots:
                return [m async for m in channel.history(limit=PAGE, after=discord.Object(after))]

        while page := await patiently(next_page):
            for message in page:
                yield message
            if len(page) < PAGE:
                return
            after = page[-1].id


def _readable(room: Room | Parent) -> bool:
    """Asked beforehand, because Discord bans an address that collects too many refusals."""
    channel = room.parent if isinstance(room, discord.Thread) else room
    if channel is None:
        return False
    allowed = channel.permissions_for(channel.guild.me)
    return allowed.view_channel and allowed.read_message_history
