"""One session on Discord's gateway socket: one IDENTIFY, and a few RESUMEs after each drop.

This is the only module that may use private names of discord.py.
"""

import asyncio
import logging
import random
from collections.abc import Callable
from typing import Any

import aiohttp
import discord
from discord.gateway import DiscordWebSocket, ReconnectWebSocket
from discord.state import ConnectionState
from yarl import URL

from kt_adapters.discord import failures
from kt_adapters.discord.api import Api
from kt_adapters.discord.backfill import Room
from kt_adapters.discord.parsing import parse_message
from kt_adapters.errors import Unreachable
from kt_adapters.util import backoff

log = logging.getLogger(__name__)

_MOST_RESUMES = 3
_KEEP_SESSION, _END_SESSION = 4000, 1000

# Otherwise each start warns that the libraries for voice channels are missing.
discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False


class _State(ConnectionState[discord.Client]):
    def _add_ready_state(self, guild: discord.Guild) -> bool:
        # The SDK would announce a server only later, after messages that must not overtake it.
        return False

    def create_message(self, *, channel: Any, data: Any) -> discord.Message:
        return parse_message(self, channel, data)

    def parse_message_create(self, data: Any) -> None:
        # The SDK's version does not go through `create_message`, as its history does.
        channel, _ = self._get_guild_channel(data)
        message = self.create_message(channel=channel, data=data)
        self.dispatch("message", message)
        if isinstance(channel, Room):
            channel.last_message_id = message.id

    def parse_message_update(self, data: Any) -> None:
        """Edits are not passed on, so none is parsed."""

    def parse_interaction_create(self, data: Any) -> None:
        try:
            super().parse_interaction_create({k: v for k, v in data.items() if k != "message"})  # type: ignore[arg-type]
        except Exception as error:  # Discord itself tells the person that it failed.
            log.warning("Interaction %s could not be read: %r", data.get("id"), error)


class GatewaySession(discord.Client):
    """Keeps the SDK's cache of servers and channels, but replaces its endless reconnecting.

    `on_event` gets the SDK's events at once and in order, and "frame" whenever the socket has
    proved to be both working and up to date.
    """

    def __init__(self, api: Api, on_event: Callable[..., None]) -> None:
        self._api = api
        self._on_event = on_event
        self._current = False
        self._failed_resumes = 0
        intents = discord.Intents(
            guilds=True,
            guild_messages=True,
            dm_messages=True,
            message_content=True,
            reactions=True,
        )
        super().__init__(
            intents=intents, max_messages=None, member_cache_flags=discord.MemberCacheFlags.none()
        )

    def _get_state(self, **options: Any) -> ConnectionState[Any]:
        self.http = self._api
        return _State(
            dispatch=self.dispatch, handlers={}, hooks=self._hooks, http=self.http, **options
        )

    def dispatch(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        if event in ("connect", "resumed"):
            self._current, self._failed_resumes = True, 0
        self._on_event(event, *args)

    async def hold(self, url: str) -> None:
        """Run the session until it cannot be resumed."""
        await self._async_setup_hook()
        try:
            await self._read(gateway=URL(url), initial=True)
            while self.ws and self.ws.session_id and self._failed_resumes < _MOST_RESUMES:
                await self._close_socket(_KEEP_SESSION)
                pause = backoff(self._failed_resumes, 0.1, 2, factor=5)
                await asyncio.sleep(pause * random.uniform(0.5, 1))
                self._failed_resumes += 1
                await self._read(
                    gateway=self.ws.gateway,
                    resume=True,
                    session=self.ws.session_id,
                    sequence=self.ws.sequence,
                )
            raise Unreachable("Discord's gateway socket is down, and there is no session to resume")
        finally:
            if self._connection._ready_task:
                self._connection._ready_task.cancel()
            await self._close_socket(_END_SESSION)

    async def _read(self, **how: Any) -> None:
        """Open a socket, and return when it has dropped."""
        self._current = False
        try:
            async with asyncio.timeout(30):
                self.ws = await DiscordWebSocket.from_client(self, **how)
            while True:
                await self.ws.poll_event()
                if self._current:
                    self._on_event("frame")
        except discord.ConnectionClosed as closed:
            raise failures.from_close(closed.code) from None
        except (ReconnectWebSocket, aiohttp.ClientError, OSError):
            return

    async def _close_socket(self, code: int) -> None:
        if self.ws:
            await self.ws.close(code)  # also stops its heartbeat thread
        await self._api.ws_close(code)
