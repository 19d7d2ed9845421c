"""One open page."""

import asyncio
from collections.abc import Hashable

from aiohttp import web

from kt_adapters.web.frames import Frame

_LONGEST_BACKLOG = 500


class Tab:
    """Posting to a tab never waits, so one that has stopped reading holds up nobody."""

    def __init__(self, request: web.Request, socket: web.WebSocketResponse) -> None:
        self._request = request
        self._socket = socket
        self._backlog: dict[Hashable, Frame] = {}
        self._posted = asyncio.Event()

    def post(self, frame: Frame, about: Hashable = None) -> None:
        """A frame replaces any that is still waiting and is about the same thing."""
        self._backlog[about or object()] = frame
        self._posted.set()
        if len(self._backlog) > _LONGEST_BACKLOG:
            self.drop()

    def drop(self) -> None:
        """No closing handshake, which a stalled page would not answer. It reconnects by itself."""
        if transport := self._request.transport:
            transport.abort()

    async def write(self, first: Frame) -> None:
        """Send `first`, and then all that is posted, until the link ends."""
        try:
            await self._socket.send_json(first)
            while await self._posted.wait():
                self._posted.clear()
                while self._backlog:
                    await self._socket.send_json(self._backlog.pop(next(iter(self._backlog))))
        except ConnectionError:
            self.drop()
