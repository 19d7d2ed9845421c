"""How long the real process's event loop is held, by inputs near their limits and by first uses."""

import asyncio
import base64
import io
import json
import os
import signal
import time

import aiohttp
from PIL import Image

from tests.bench.scale import SECRET, rig
from tests.emulators.models import calls, says
from tests.emulators.platform import File
from tests.waiting import until

LINE = "A **line** of `text`, with a [link](https://example.com).\n"
PROSE = "A line of text. "


class Loads:
    def __init__(self, on, http):
        self._on, self._http = on, http

    async def longest_pause(self, work):
        """The longest that /healthz waits, asked every 2 ms."""
        waits, task = [], asyncio.create_task(work)
        while not task.done():
            began, ours = time.perf_counter(), time.process_time()
            await self.request("/healthz")
            # The emulators are in this process, and what they take is not the gateway's.
            waits.append(time.perf_counter() - began - (time.process_time() - ours))
            await asyncio.sleep(0.002)
        await task
        return max(waits) * 1000

    async def request(self, path, body=None):
        method, data = ("POST", io.BytesIO(body)) if body else ("GET", None)
        async with self._http.request(method, self._on.gateway.url + path, data=data) as response:
            assert response.ok, await response.text()
            return await response.read()

    async def reply(self, user, text, *before):
        pieces = (text[at : at + 200] for at in range(0, len(text), 200))
        self._on.model.script(*before, says(*pieces, end := f"\n\nThe end of {user}."))
        await self._on.ask(user, "Go")
        await until(
            lambda: any(end.strip() in post.text for post in self._on.chat.posted[-3:]), 300
        )

    async def show_sessions(self, suffix, under=""):
        for session in json.loads(await self.request("/api/sessions"))["items"]:
            await self.request(f"{under}/sessions/{session['id']}{suffix}")

    async def hook(self, body):
        asked = len(self._on.model.requests)
        await self.request("/hooks/large", body)
        await until(lambda: len(self._on.model.requests) > asked)

    async def reload(self):
        self._on.gateway.process.send_signal(signal.SIGHUP)
        await asyncio.sleep(2)


def completion(content):
    asked = {"model": "assistant", "messages": [{"role": "user", "content": content}]}
    return json.dumps(asked).encode()


async def pause_figures():
    Image.frombytes("RGB", (2500, 2500), os.urandom(3 * 2500**2)).save(png := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    binary = File("a.bin", "application/octet-stream", os.urandom(20 * 10**6))
    text = File("a.txt", "text/plain", (LINE * 340_000).encode())
    picture = File("a.png", "image/png", png.getvalue())
    pictured = completion([{"type": "image_url", "image_url": {"url": url}}])
    wordy = completion(PROSE * 240_000)
    call = {"name": "assistant", "arguments": {"message": PROSE * 240_000}}
    over_mcp = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call})
    delivery = json.dumps([{"number": n, "tags": ["a", "b"]} for n in range(25_000)]).encode()
    sections = {
        "http": {"port": 0, "token": SECRET, "mcp": True},
        "webhooks": {"large": {"verify": "bearer", "secret": SECRET, "prompt": "{{ body }}"}},
    }
    headers = {
        "Authorization": f"Bearer {SECRET}",
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
    }
    async with (
        rig(context_window=2_000_000, **sections) as on,
        aiohttp.ClientSession(headers=headers) as http,
    ):
        load = Loads(on, http)
        await on.ask(1, "Hello")
        works = {
            "the first reply with markup": load.reply(1, LINE),
            "the first /metrics": load.request("/metrics"),
            "the first /api/openapi.json": load.request("/api/openapi.json"),
            "the first page of Studio": load.request("/"),
            "the first reminder": load.reply(
                1, "Set.", calls("add_schedule", prompt="Hi", when="in 1h")
            ),
            "a reload": load.reload(),
            "a file of 20 MB": on.ask(2, "Here", files=[binary]),
            "a text file of 20 MB": on.ask(3, "Here", files=[text]),
            "a picture of 19 MB": on.ask(4, "Here", files=[picture]),
            "a reply of 470,000 characters, dense with markup": load.reply(5, f"{LINE}\n" * 8000),
            "the same as one paragraph": load.reply(6, LINE * 8000),
            "a reply of 1,900,000 characters of prose": load.reply(7, f"{PROSE * 30}\n\n" * 4000),
            "the turn after it": load.reply(7, "Short."),
            "a search that finds it": on.ask(7, "/search line of text"),
            "an API request with that picture": load.request("/v1/chat/completions", pictured),
            "an API request with 3,840,000 characters": load.request("/v1/chat/completions", wordy),
            "an MCP request with as many": load.request("/mcp", over_mcp.encode()),
            "a webhook's delivery of 1 MB": load.hook(delivery),
            "each of those sessions, in Studio": load.show_sessions(""),
            "each of them, exported": load.show_sessions("/export"),
            "each one's log, by the API": load.show_sessions("/log", "/api"),
        }
        return {f"{name} (ms)": await load.longest_pause(work) for name, work in works.items()}
