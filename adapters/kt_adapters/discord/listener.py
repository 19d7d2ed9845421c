"""One call of `listen`: a session's events, passed to the sink in order."""

import asyncio
from collections.abc import Sequence
from copy import copy
from functools import partial
from typing import Any

import discord
from discord.http import Route

from kt_adapters.contract import Sink
from kt_adapters.discord import DiscordSettings, commands
from kt_adapters.discord.api import Api, patiently, snowflake
from kt_adapters.discord.backfill import Backfill, rooms
from kt_adapters.discord.incoming import Translator, chat_of, is_dm
from kt_adapters.discord.notices import Notices
from kt_adapters.discord.progress import Progress
from kt_adapters.discord.queues import ChatQueues
from kt_adapters.discord.session import GatewaySession
from kt_adapters.errors import NeedsOperator, RateLimited, Refused, Unreachable
from kt_adapters.messages import ChatId, Place
from kt_adapters.spec import Setup

_CHECKPOINT_EVERY = 120
_SPARE_SESSIONS = 10


async def listen(api: Api, setup: Setup[DiscordSettings], sink: Sink) -> None:
    try:
        bot = await api.bot_id()
        gateway = await api.request(Route("GET", "/gateway/bot"))
    except RateLimited as limit:
        raise Unreachable(f"Discord has the bot {limit}") from None
    except Refused as refusal:
        raise NeedsOperator(f"{refusal}. Check `api_url`, and any proxy on the way.") from None
    if gateway["session_start_limit"]["remaining"] <= _SPARE_SESSIONS:
        raise Unreachable("the day's sessions are nearly used up, and more would reset the token")

    progress = Progress(bot, await sink.cursors(), snowflake(api.now()))
    places = await sink.places()
    try:
        async with asyncio.TaskGroup() as tasks:
            listener = _Listener(api, setup, sink, tasks, bot, progress, places)
            await listener.session.hold(setup.settings.gateway_url or gateway["url"])
    except ExceptionGroup as group:
        first = group.exceptions[0]
        raise first from first.__cause__


class _Listener:
    def __init__(
        self,
        api: Api,
        setup: Setup[DiscordSettings],
        sink: Sink,
        tasks: asyncio.TaskGroup,
        bot: int,
        progress: Progress,
        places: Sequence[Place],
    ) -> None:
        self.session = GatewaySession(api, self._on_event, reactions=setup.perceives)
        self._api = api
        self._commands = setup.commands
        self._sink = sink
        self._tasks = tasks
        self._bot = bot
        self._progress = progress
        self._chats = [int(place.chat) for place in places if not place.thread]
        self._queues = ChatQueues(tasks)
        self._translator = Translator(bot)
        self._notices = Notices(sink, bot) if setup.perceives else None
        self._backfill = Backfill(
            self.session, self._queues, progress, self._take, needs_roles=bool(setup.roles)
        )
        self._absent: set[int] = set()  # servers that have yet to arrive, or are out of service
        self._servers_known = asyncio.Event()
        self._ready = False
        self._checkpoint = api.now()

    def _on_event(self, event: str, *args: Any) -> None:
        match event, args:
            case "frame", _:
                self._on_frame()
            case "ready", _:  # the SDK has stopped waiting for a server that is out of service
                self._servers_known.set()
            case "connect", _:
                self._absent = {server.id for server in self.session.guilds}
                self._backfill.dms(self._chats)
                self._tasks.create_task(self._get_ready())
            case (("guild_available" | "guild_join"), [server]):
                self._absent.discard(server.id)
                self._catch_up(server)
            case "guild_unavailable", [server]:
                self._absent.add(server.id)
            # An acknowledged command comes back as a message, and looks as if it were in a DM.
            case "message", [message] if not message.flags.ephemeral:
                self._queues.add(chat_of(message.channel), partial(self._take_live, message))
            case "interaction", [interaction]:  # in no lane, since it has three seconds
                self._tasks.create_task(self._take_interaction(interaction))
            case "guild_remove", [server]:
                self._absent.discard(server.id)
                self._remove(server.channels, "the bot was removed from the server")
            case "guild_channel_delete", [channel]:
                self._remove([channel], "the channel was deleted")
            case _ if self._notices:
                self._on_room_event(self._notices, event, *args)

    def _on_room_event(self, notices: Notices, event: str, *args: Any) -> None:
        match event, args:
            case "guild_channel_update", [before, after]:
                # The SDK goes on changing `after`, perhaps before the lane gets to it.
                self._queues.add(after.id, partial(notices.update, before, copy(after)))
            case "raw_reaction_add", [added] if added.guild_id:
                if room := self.session.get_channel(added.channel_id):
                    self._queues.add(chat_of(room), partial(notices.reaction, room, added))

    def _on_frame(self) -> None:
        if self._ready:
            self._sink.alive()
        if not self._absent:
            self._servers_known.set()
            self._move_mark()

    async def _get_ready(self) -> None:
        await self._servers_known.wait()
        if self._progress.first_start:
            await self._store_mark(self._progress.mark)
        self._ready = True
        self._sink.alive()
        if self._commands and self.session.application_id:
            await commands.register(self._api, self.session.application_id, self._commands)

    def _catch_up(self, server: discord.Guild) -> None:
        if self._progress.first_start and not self._servers_known.is_set():
            latest = max((room.last_message_id or 0 for room in rooms(server)), default=0)
            self._progress.all_read_to(latest)
        self._backfill.server(server, self._api.now())

    def _move_mark(self) -> None:
        """Move it to the checkpoint before this one, once all that has arrived is stored.

        Lagging so allows for messages that are still on their way, and for a process that wakes
        from a long pause to the last frames of a dead socket.
        """
        now = self._api.now()
        if now - self._checkpoint >= _CHECKPOINT_EVERY:
            self._queues.add_after_all(partial(self._store_mark, snowflake(self._checkpoint)))
            self._checkpoint = now

    async def _store_mark(self, mark: int) -> None:
        await self._sink.advance(self._progress.all_read_to(mark))

    async def _take_live(self, message: discord.Message) -> None:
        if message.id in self._backfill.taken:
            return
        if isinstance(message.channel, discord.PartialMessageable):  # a thread not in the cache
            channel = await patiently(partial(self.session.fetch_channel, message.channel.id))
            if not isinstance(channel, discord.abc.Messageable):
                return
            message.channel = channel
        await self._take(message)
        if self._notices:
            await self._notices.message(message)

    async def _take(self, message: discord.Message) -> None:
        cursor = self._progress.read_to(message.channel.id, message.id, dm=is_dm(message.channel))
        if self._translator.is_input(message):
            await self._sink.receive(await self._translator.incoming(message, cursor))
        else:
            await self._sink.advance(cursor)

    async def _take_interaction(self, interaction: discord.Interaction) -> None:
        if message := commands.as_incoming(interaction, self._bot):
            await self._sink.receive(message)
            await commands.acknowledge(self._api, interaction)

    def _remove(self, channels: Sequence[discord.abc.GuildChannel], reason: str) -> None:
        for channel in channels:
            if not isinstance(channel, discord.CategoryChannel):
                chat = ChatId(str(channel.id))
                self._queues.add(channel.id, partial(self._sink.removed, chat, reason))
