"""A web site on loopback."""

import asyncio
from ipaddress import ip_address

from aiohttp import web

from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.web.fetch import web_fetch
from tests.emulators.server import Server


class Site(Server):
    def __init__(self, context):
        super().__init__()
        self.context = context
        self.hosts = []
        self.app.router.add_get("/", self._answer)

    def serves(self, body, kind="text/plain", status=200, **headers):
        body = body.encode() if isinstance(body, str) else body
        self._page = {"body": body, "status": status, "headers": {"Content-Type": kind, **headers}}

    async def _answer(self, request):
        self.hosts.append(request.host)
        if self._page["body"] is None:
            await asyncio.Event().wait()
        return web.Response(**self._page)

    async def _resolve(self, host):
        return [ip_address("127.0.0.1")]

    async def fetch(self, options=None, **arguments):
        setup = ToolSetup({"allow_private": "site.test", **(options or {})})
        arguments["url"] = f"http://site.test:{self.port}/"
        return await web_fetch(setup, resolve=self._resolve).run(arguments, self.context)

    async def read(self, options=None, **arguments):
        return (await self.fetch(options, **arguments)).output
