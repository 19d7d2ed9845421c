"""People at a world's HTTP side, each with a browser or a token of their own."""

import secrets
from contextlib import asynccontextmanager
from dataclasses import dataclass
from urllib.parse import quote

import aiohttp
from yarl import URL

from kt_gateway.members.roster import Roster
from tests.world import WORKER

TOKEN = "the-gateways-tökén"
PASSWORD = "correct horsé battery"
PAGE = {"Accept": "text/html,*/*"}


@dataclass
class Answer:
    status: int
    headers: object
    cookies: object
    text: str


class Socket:
    def __init__(self, socket, hello):
        self.raw, self.hello = socket, hello

    async def say(self, text, id=None, thread=None):
        frame = {"type": "say", "id": id or secrets.token_hex(16), "text": text, "thread": thread}
        await self.raw.send_json(frame)
        return frame["id"]

    async def hears(self, text):
        """The next frame that holds the text, and is no preview."""
        while True:
            frame = await self.raw.receive_json(timeout=20)
            if text in str(frame) and not frame.get("entry", {}).get("streaming"):
                return frame

    async def ask(self, text, answer):
        await self.say(text)
        return await self.hears(answer)


class Visitor:
    def __init__(self, site, headers=()):
        self._site, self.headers = site, dict(headers)

    def open(self, method, path, headers=(), **options):
        url, headers = URL(self._site.url + path, encoded=True), self._headers(headers)
        return self._site.http.request(
            method, url, headers=headers, allow_redirects=False, **options
        )

    async def request(self, method, path, **options):
        """Of a stream, only the first piece is read."""
        async with self.open(method, path, **options) as response:
            is_stream = response.content_type == "text/event-stream"
            body = await (response.content.readany() if is_stream else response.read())
        for cookie in response.cookies.values():
            self.headers["Cookie"] = f"{cookie.key}={cookie.value}"
        text = body.decode(errors="replace")
        return Answer(response.status, response.headers, response.cookies, text)

    async def get(self, path, headers=()):
        return await self.request("GET", path, headers=headers)

    async def post(self, path, headers=(), **fields):
        return await self.request("POST", path, headers=headers, data=fields)

    async def act(self, path, headers=(), **body):
        """As a button or form with a `data-path` does."""
        return await self.request("POST", path, headers=headers, json=body)

    async def send(self, text, creature="worker"):
        path = f"/api/creatures/{creature}/messages?wait=20"
        return await self.request("POST", path, json={"text": text})

    async def upload(self, files, text="", query="", id=None):
        form = aiohttp.FormData(
            {"id": id or secrets.token_hex(16), "text": text}, quote_fields=False
        )
        for name, content in files:
            form.add_field("file", content, filename=quote(name, safe=""))
        return await self.request("POST", f"/chat/files{query}", data=form)

    async def chat(self, query="", headers=()):
        url = f"{self._site.url}/chat/socket{query}"
        socket = await self._site.http.ws_connect(url, headers=self._headers(headers))
        return Socket(socket, await socket.receive_json())

    def _headers(self, more):
        all_ = {"Origin": self._site.url} | self.headers | dict(more)
        return {name: value for name, value in all_.items() if value is not None}


class Site:
    def __init__(self, world, http):
        self.world, self.http = world, http

    @property
    def url(self):
        return self.world.gateway.url

    @property
    def link(self):
        return "/login" + self.world.gateway.sign_in_url.partition("/login")[2]

    async def start(self, http=(), **sections):
        http = {"port": 0, "token": TOKEN, **dict(http)}
        creatures = {"worker": WORKER, "other": WORKER}
        await self.world.start(http=http, **{"creatures": creatures} | sections)

    def stranger(self, **headers):
        return Visitor(self, headers)

    def script(self, token=TOKEN):
        return Visitor(self, {"Authorization": f"Bearer {token}"})

    async def operator(self, **headers):
        visitor = self.stranger(**headers)
        assert (await visitor.get(self.link)).status == 303
        return visitor

    async def member(self, name, again=False):
        code = (await Roster(self.world.store).invite(name, again=again)).partition("=")[2]
        joined = await (visitor := self.stranger()).post("/join", code=code, password=PASSWORD)
        assert joined.status == 303, joined.text
        return visitor


@asynccontextmanager
async def visiting(world):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as http:
        yield Site(world, http)
