"""One call of `listen`: it registers the commands, and passes events to the sink in order."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from typing import Any

import discord
from discord.http import Route

from kt_adapters.contract import Sink
from kt_adapters.discord.api import Api, read_with_retries, snowflake
from kt_adapters.discord.backfill import Backfill, ChatQueues, Progress, rooms
from kt_adapters.discord.incoming import (
    ReactionEvent,
    RoomEvents,
    Translator,
    chat_of,
    is_dm,
)
from kt_adapters.discord.session import GatewaySession
from kt_adapters.discord.settings import DiscordSettings
from kt_adapters.errors import AdapterError, NeedsOperator, RateLimited, Refused, Unreachable
from kt_adapters.messages import ChatId, Place
from kt_adapters.spec import Setup
from kt_adapters.util import task_group

log = logging.getLogger(__name__)

_CHECKPOINT_EVERY = 120
_SPARE_SESSIONS = 10
# Discord shows an error for a command or press that is unanswered after three seconds, and never
# repeats it. So these go ahead of a chat that is held up for longer than this.
_COMMAND_WAIT = 1.0
_COMMAND_ARGUMENT = {
    "type": discord.AppCommandOptionType.string.value,
    "name": "text",
    "description": "What follows the command, if anything",
}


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
    async with task_group() as tasks:
        listener = _Listener(api, setup, sink, tasks, bot, progress, places)
        await listener.session.hold(setup.settings.gateway_url or gateway["url"])


class _Listener:
    """Handles the events of one gateway session, and queues each chat's in order."""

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
        self.session = GatewaySession(api, self._on_event)
        self._api = api
        self._commands = setup.commands
        self._sink = sink
        self._tasks = tasks
        self._progress = progress
        self._chats = [int(place.chat) for place in places if not place.thread]
        self._queues = ChatQueues(tasks)
        self._translator = Translator(bot)
        self._room_events = RoomEvents(sink, bot) if setup.perceives else None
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
            case "interaction", [interaction] if interaction.channel:
                take = partial(self._take_interaction, interaction)
                self._queues.add(chat_of(interaction.channel), take, _COMMAND_WAIT)
            case "guild_remove", [server]:
                self._absent.discard(server.id)
                self._remove(server.channels, "the bot was removed from the server")
            case "guild_channel_delete", [channel]:
                self._remove([channel], "the channel was deleted")
            case _:
                self._on_change(event, *args)

    def _on_change(self, event: str, *args: Any) -> None:
        match event, args:
            case "guild_channel_update", [before, after] if self._room_events:
                # The SDK goes on changing `after`, perhaps before the queue gets to it.
                self._queues.add(after.id, partial(self._room_events.update, before, copy(after)))
            case _, [change] if isinstance(change, ReactionEvent):
                channel = self.session.get_channel(change.channel_id)
                if reaction := self._translator.reaction(change, channel):
                    chat = int(reaction.place.chat)
                    self._queues.add(chat, partial(self._sink.reacted, reaction))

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
            await _register_commands(self._api, self.session.application_id, self._commands)

    def _catch_up(self, server: discord.Guild) -> None:
        if self._progress.first_start and not self._servers_known.is_set():
            latest = max((room.last_message_id or 0 for room in rooms(server)), default=0)
            self._progress.all_read_to(latest)
        self._backfill.server(server, self._api.now())

    def _move_mark(self) -> None:
        """Move the mark to the previous checkpoint, once all that has arrived is stored.

        The lag allows for messages that are still on their way, and for a process that wakes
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
            channel = await read_with_retries(
                partial(self.session.fetch_channel, message.channel.id)
            )
            if not isinstance(channel, discord.abc.Messageable):
                return
            message.channel = channel
        await self._take(message)
        if self._room_events:
            await self._room_events.message(message)

    async def _take(self, message: discord.Message) -> None:
        cursor = self._progress.read_to(message.channel.id, message.id, dm=is_dm(message.channel))
        is_input = self._translator.is_input(message)
        if is_input and (incoming := await self._translator.incoming(message, cursor)):
            await self._sink.receive(incoming)
        else:
            await self._sink.advance(cursor)

    async def _take_interaction(self, interaction: discord.Interaction) -> None:
        try:
            message = self._translator.interaction(interaction)
        except Exception as error:  # Discord itself tells the person that it failed.
            log.warning("Interaction %s could not be read: %r", interaction.id, error)
            return
        if message:
            await self._sink.receive(message)
            self._tasks.create_task(_acknowledge(self._api, interaction))

    def _remove(self, channels: Sequence[discord.abc.GuildChannel], reason: str) -> None:
        for channel in channels:
            if not isinstance(channel, discord.CategoryChannel):
                chat = ChatId(str(channel.id))
                self._queues.add(channel.id, partial(self._sink.removed, chat, reason))


async def _register_commands(api: Api, application: int, commands: Mapping[str, str]) -> None:
    """Discord rations the making of commands, so they are written only when they differ."""
    options = [_COMMAND_ARGUMENT]
    wanted = [
        {"name": name, "description": description[:100].strip() or name, "options": options}
        for name, description in commands.items()
    ]
    try:
        if _menu(await api.get_global_commands(application)) != _menu(wanted):
            await api.bulk_upsert_global_commands(application, wanted)
    except AdapterError as error:
        log.warning("Slash commands were not registered, but !command still works: %s", error)


def _menu(commands: list[Any]) -> dict[str, object]:
    """The fields of each command that we set, without the many that Discord adds."""
    return {
        command["name"]: (
            command["description"],
            [[option[key] for key in _COMMAND_ARGUMENT] for option in command.get("options", ())],
        )
        for command in commands
    }


async def _acknowledge(api: Api, interaction: discord.Interaction) -> None:
    """Finish the interaction. Deferring a command would show "thinking…" for 15 minutes."""
    data: Any = interaction.data
    kinds = discord.InteractionResponseType
    response: dict[str, Any] = {"type": kinds.deferred_message_update.value}
    if interaction.type is discord.InteractionType.application_command:
        response = {
            "type": kinds.channel_message.value,
            "data": {
                "content": f"Received `/{data['name']}`.",
                "flags": discord.MessageFlags(ephemeral=True).value,
                "allowed_mentions": {"parse": []},
            },
        }
    route = Route(
        "POST", "/interactions/{id}/{token}/callback", id=interaction.id, token=interaction.token
    )
    try:
        await api.request(route, json=response)
    except AdapterError as error:
        log.warning("A command was stored, but Discord may show it as failed: %s", error)
