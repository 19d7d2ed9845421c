"""Reads the messages that came while no session was open, and keeps them ahead of live ones."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from functools import partial

import discord

from kt_adapters.discord.api import PAGE, read_with_retries, snowflake
from kt_adapters.discord.incoming import chat_of
from kt_adapters.messages import Cursor

Job = Callable[[], Awaitable[None]]
_DM, _CHANNEL, _MARK = "dm", "channel", "mark"
Room = discord.TextChannel | discord.VoiceChannel | discord.StageChannel | discord.Thread
Channel = Room | discord.DMChannel | discord.PartialMessageable
Parent = discord.TextChannel | discord.ForumChannel

_SOONEST_ARCHIVAL = 3600
_READS_AT_ONCE = 4


class ChatQueues:
    """Runs each chat's jobs in order. If one fails, the task group ends and no later job runs."""

    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._last: dict[int, asyncio.Task[None]] = {}

    def add(self, chat: int, job: Job, wait: float | None = None) -> None:
        """After `wait` seconds the job goes ahead of earlier ones. Later ones wait for them all."""
        before = [self._last[chat]] if chat in self._last else []
        task = self._last[chat] = self._tasks.create_task(_run_after(before, job, wait))
        task.add_done_callback(lambda _: self._forget(chat, task))

    def add_after_all(self, job: Job) -> None:
        self._tasks.create_task(_run_after(list(self._last.values()), job))

    def _forget(self, chat: int, task: asyncio.Task[None]) -> None:
        if self._last.get(chat) is task:
            del self._last[chat]


async def _run_after(before: list[asyncio.Task[None]], job: Job, wait: float | None = None) -> None:
    if before:
        done, _ = await asyncio.wait(before, timeout=wait)
        for task in done:
            task.result()
    await job()
    await asyncio.gather(*before)  # The next job must also wait for any that this one overtook.


class Progress:
    """Records how far an account has read: a cursor for each channel, and one mark for them all.

    Every message up to the mark has been dealt with, so a channel with no cursor starts there.
    Names begin with the bot's id. Another bot's token thus makes a first start, and does not
    inherit DMs that it cannot read.
    """

    def __init__(self, bot: int, stored: Mapping[str, str], now: int) -> None:
        self._prefix = f"{bot}:"
        self._positions = {
            name.removeprefix(self._prefix): int(value)
            for name, value in stored.items()
            if name.startswith(self._prefix)
        }
        self.first_start = _MARK not in self._positions
        self._positions.setdefault(_MARK, now)

    @property
    def mark(self) -> int:
        return self._positions[_MARK]

    def dms(self) -> list[int]:
        """The DMs that have a cursor, latest first. Discord cannot list a bot's DMs."""
        names = sorted(self._positions, key=self._positions.__getitem__, reverse=True)
        return [int(name.partition(":")[2]) for name in names if name.startswith(_DM)]

    def position(self, channel: int) -> int | None:
        as_dm = self._positions.get(f"{_DM}:{channel}")
        return as_dm or self._positions.get(f"{_CHANNEL}:{channel}")

    def start(self, channel: int) -> int:
        """The id after which a channel is unread."""
        return max(self.position(channel) or 0, self.mark)

    def read_to(self, channel: int, message: int, *, dm: bool) -> Cursor:
        return self._move(f"{_DM if dm else _CHANNEL}:{channel}", message)

    def all_read_to(self, message: int) -> Cursor:
        return self._move(_MARK, message)

    def _move(self, name: str, to: int) -> Cursor:
        self._positions[name] = max(to, self._positions.get(name, 0))
        return Cursor(self._prefix + name, str(self._positions[name]))


def rooms(server: discord.Guild) -> list[Room]:
    return [room for room in (*server.channels, *server.threads) if isinstance(room, Room)]


class Backfill:
    """Reads missed messages. It queues each read at once, so that live messages come after it."""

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
        self._dm_slots = asyncio.Semaphore(_READS_AT_ONCE)
        """Every DM must be read, with news or not. Thousands of them must not hold up a server."""
        self.taken: set[int] = set()
        """The ids of the messages read from history. The newest may also arrive live."""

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

    def _start(self, channel: Channel) -> int:
        joined = channel.guild.me.joined_at if channel.guild else None
        # A server's past from before the invitation is not ours to answer.
        invited = discord.utils.time_snowflake(joined) if joined else 0
        return max(self._progress.start(channel.id), invited)

    def _has_news(self, room: Room) -> bool:
        return (room.last_message_id or 0) > self._start(room)

    async def _read_if_dm(self, chat: int) -> None:
        async with self._dm_slots:
            channel = self._client.get_channel(chat) or await read_with_retries(
                partial(self._client.fetch_channel, chat)
            )
        if isinstance(channel, discord.DMChannel):
            await self._read(channel)

    async def _read_archived(self, parent: Parent) -> None:
        """A session's rooms leave out threads that got messages and were then archived."""

        async def archived_lately() -> list[discord.Thread]:
            threads = []
            async with self._slots:
                async for thread in parent.archived_threads(limit=None):
                    if snowflake(thread.archive_timestamp.timestamp()) < self._progress.mark:
                        break
                    threads.append(thread)
            return threads

        threads = {thread.id: thread for thread in await read_with_retries(archived_lately) or ()}
        # A thread that was unarchived since the session began has left that list.
        threads |= {thread.id: thread for thread in parent.threads}
        for thread in threads.values():
            if self._has_news(thread):
                await self._read(thread)

    async def _read(self, channel: Channel) -> None:
        members: dict[int, discord.Member | None] = {}
        async for message in self._history(channel, self._start(channel)):
            # History names a message's author, but not their roles.
            if self._needs_roles and message.guild and not message.webhook_id:
                user = message.author.id
                if user not in members:
                    members[user] = await read_with_retries(
                        partial(message.guild.fetch_member, user)
                    )
                message.author = members[user] or message.author
            await self._take(message)
            self.taken.add(message.id)

    async def _history(self, channel: Channel, after: int) -> AsyncIterator[discord.Message]:
        async def next_page() -> list[discord.Message]:
            async with self._slots if channel.guild else self._dm_slots:
                return [m async for m in channel.history(limit=PAGE, after=discord.Object(after))]

        while page := await read_with_retries(next_page):
            for message in page:
                yield message
            if len(page) < PAGE:
                return
            after = page[-1].id


def _readable(room: Room | Parent) -> bool:
    """We check before reading, because Discord bans an address that is refused too often."""
    channel = room.parent if isinstance(room, discord.Thread) else room
    if channel is None:
        return False
    allowed = channel.permissions_for(channel.guild.me)
    return allowed.view_channel and allowed.read_message_history
