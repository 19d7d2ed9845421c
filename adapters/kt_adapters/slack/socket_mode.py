"""Socket Mode's WebSocket, feeding Bolt.

The SDK's own client cannot be told to give up: it retries a failed connect for ever, bad token or
not, and reconnects by itself. Here a lost link is an error, for the gateway to act on.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field

from aiohttp import ClientWebSocketResponse, ClientWSTimeout, WSMsgType
from slack_bolt.async_app import AsyncApp
from slack_bolt.request.async_request import AsyncBoltRequest

from kt_adapters.errors import NeedsOperator, Unreachable
from kt_adapters.slack.api import Api, Json
from kt_adapters.slack.failures import reading

PING_EVERY = 20.0
LINGER = 5.0
_OPEN_WITHIN = 20.0


@dataclass(frozen=True, slots=True)
class SocketMode:
    """Reads events from the socket, and acknowledges each one that Bolt has handled."""

    api: Api
    token: str = field(repr=False)
    app: AsyncApp
    tasks: asyncio.TaskGroup
    alive: Callable[[], Awaitable[None]]
    """Awaited at each frame, from Slack's `hello` on, before the frame is acted on."""

    async def run(self) -> None:
        """Serve until the link is lost."""
        while True:
            socket = await self._open()
            try:
                await self._read(socket)
            except BaseException:
                await socket.close()
                raise
            self.tasks.create_task(self._retire(socket))

    async def _open(self) -> ClientWebSocketResponse:
        url = await self.api.socket_url(self.token)
        with reading():
            async with asyncio.timeout(_OPEN_WITHIN):
                return await self.api.session.ws_connect(
                    url,
                    heartbeat=PING_EVERY,
                    autoping=False,  # or pings, our signs of life, would be hidden from us
                    timeout=ClientWSTimeout(ws_close=1),
                )

    async def _read(self, socket: ClientWebSocketResponse) -> None:
        """Returns when Slack asks for a fresh socket, as it does every few hours."""
        async for received in socket:
            if received.type is WSMsgType.ERROR:
                break
            frame = received.json() if received.type is WSMsgType.TEXT and received.data else {}
            if frame.get("type") == "disconnect":
                return _expect_refresh(frame.get("reason"))
            await self.alive()
            if received.type is WSMsgType.PING:
                with suppress(ConnectionError):
                    await socket.pong(received.data)
            elif "envelope_id" in frame:
                self.tasks.create_task(self._dispatch(socket, frame))
        raise Unreachable("the socket to Slack was closed, or stopped answering")

    async def _retire(self, socket: ClientWebSocketResponse) -> None:
        """Read the old socket a while longer, so that no event is lost in the change."""
        try:
            with suppress(Unreachable, TimeoutError):
                async with asyncio.timeout(LINGER):
                    await self._read(socket)
        finally:
            await socket.close()

    async def _dispatch(self, socket: ClientWebSocketResponse, envelope: Json) -> None:
        request = AsyncBoltRequest(mode="socket_mode", body=envelope["payload"])
        if (await self.app.async_dispatch(request)).status == 200:
            with suppress(ConnectionError):  # Slack sends it again, which is harmless
                await socket.send_json({"envelope_id": envelope["envelope_id"]})


def _expect_refresh(reason: str | None) -> None:
    if reason == "link_disabled":
        raise NeedsOperator("Socket Mode is off: turn it on in the Slack app's settings")
    if reason not in ("warning", "refresh_requested"):
        raise Unreachable(f"Slack closed the socket ({reason})")
