"""What every emulator is: an aiohttp application on a free loopback port."""

import os

from aiohttp import web

from tests.emulators import traffic
from tests.ports import free_port


class Server:
    """Subclasses add routes to `self.app`. Use it as an async context manager."""

    def __init__(self):
        self.app = web.Application(client_max_size=64 * 2**20)
        self.port = 0
        self.violations = []
        """What a client did that the real service forbids. Fixtures assert that it is empty."""
        if path := os.environ.get(traffic.VARIABLE):
            traffic.record(self, path)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    async def __aenter__(self):
        self._runner = web.AppRunner(
            self.app, access_log=None, shutdown_timeout=0.01, handler_cancellation=True
        )
        await self._runner.setup()
        self.port = free_port()
        await self.come_back()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    async def go_down(self):
        """Drop every connection and refuse new ones."""
        await self._site.stop()
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()

    async def come_back(self):
        self._site = web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=1024)
        await self._site.start()
