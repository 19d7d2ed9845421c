"""People who connect the tracker, each in a browser of their own."""

import html
import re
from dataclasses import dataclass

import aiohttp
from yarl import URL

from tests.emulators.models import calls
from tests.ports import free_port
from tests.waiting import until
from tests.world import relay

LINK = re.compile(r"http://[\w.:/-]+?/connect/one-time-[0-9a-f]{32}")


def call(tool="whoami", **args):
    return calls("mcp_call", server="tracker", tool=tool, args=args)


def settings_for(world, tracker, server=(), **sections):
    """The gateway keeps its port, so that a link outlasts a restart."""
    world.model.respond, port = relay, free_port()
    http = {"port": port, "public_url": f"http://127.0.0.1:{port}"}
    return {"http": http, "mcp_servers": [tracker.config(**dict(server))]} | sections


async def link_for(world, user, count=1):
    def links():
        return LINK.findall("\n".join(world.chat.texts(world.chat.dm(user))))[count - 1 :]

    return (await until(links, timeout=60))[0]


async def connect(world, user, name):
    """Connects someone ahead of any call, by the command."""
    answer = await world.command(user, world.chat.dm(user), "connections", "connect tracker")
    await Browser().connect(LINK.search(answer)[0], name)
    await world.shows(world.chat.dm(user), "is now connected")


@dataclass
class Seen:
    status: int
    text: str
    location: str | None


class Browser:
    def __init__(self, **headers):
        self._cookies, self._headers = aiohttp.CookieJar(unsafe=True), headers

    async def get(self, url):
        return await self._request("GET", url, {})

    async def post(self, url, origin=None, **fields):
        origin = origin or str(URL(url).origin())
        return await self._request("POST", url, {"Origin": origin}, fields)

    async def sign_in(self, link, name):
        """Goes as far as the tracker's redirect, and returns where that leads."""
        begun = await self.post(link)
        assert begun.status == 200, begun.text
        at_tracker = await self.get(html.unescape(re.search(r'href="(http[^"]+)"', begun.text)[1]))
        if name is None:  # They press its button for refusing.
            return (await self.post(at_tracker.location)).location
        is_ours = "/connect/" in at_tracker.location
        return (at_tracker if is_ours else await self.post(at_tracker.location, user=name)).location

    async def connect(self, link, name):
        done = await self.get(await self.sign_in(link, name))
        assert done.status == 200, done.text

    async def _request(self, method, url, headers, data=None):
        options = {"headers": self._headers | headers, "data": data, "allow_redirects": False}
        async with (
            aiohttp.ClientSession(cookie_jar=self._cookies) as http,
            http.request(method, URL(url, encoded=True), **options) as response,
        ):
            return Seen(response.status, await response.text(), response.headers.get("Location"))
