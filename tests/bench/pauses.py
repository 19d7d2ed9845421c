"""How long the real process's event loop is held, by inputs near their limits and by first uses."""

import asyncio
import base64
import io
import json
import os
import signal
import tempfile
import time
from pathlib import Path

import aiohttp
import yaml
from PIL import Image

from tests.bench.scale import SECRET, rig
from tests.emulators.models import calls, says
from tests.emulators.platform import File
from tests.emulators.website import Site
from tests.samples import pdf
from tests.waiting import until

LINE = "A **line** of `text`, with a [link](https://example.com).\n"
PROSE = "A line of text. "
HEADERS = {
    "Authorization": f"Bearer {SECRET}",
    "Content-Type": "application/json",
    "Accept": "application/json, text/event-stream",
}


class Loads:
    """Each method makes its input first, and returns the longest pause in milliseconds."""

    def __init__(self, on, http):
        self._on, self._http = on, http

    async def says(self, user, text, *files):
        return await self._during(self._on.ask(user, text, files=files))

    async def replies(self, user, text, *first):
        pieces = (text[at : at + 200] for at in range(0, len(text), 200))
        end, posted = f"The end {len(self._on.model.requests)}.", self._on.chat.posted
        self._on.model.script(*first, says(*pieces, f"\n\n{end}"))
        delivered = until(lambda: any(end in post.text for post in posted[-3:]), 90)
        return await self._during(self._on.ask(user, "Go"), delivered)

    async def uses(self, user, tool, expected, **arguments):
        pause = await self.replies(user, "Done.", calls(tool, **arguments))
        assert expected in (result := self._on.model.requests[-1].messages[-1][1]), result
        return pause

    async def gets(self, *paths):
        return await self._during(*map(self._request, paths))

    async def gets_sessions(self, path):
        sessions = json.loads(await self._request("/api/sessions"))["items"]
        return await self.gets(*(path.format(session["id"]) for session in sessions))

    async def posts(self, path, body):
        requests = self._on.model.requests
        before, sent = len(requests), self._request(path, json.dumps(body).encode())
        return await self._during(sent, until(lambda: len(requests) > before), asyncio.sleep(0.5))

    async def completes(self, *contents):
        messages = [{"role": "user", "content": content} for content in contents]
        return await self.posts(
            "/v1/chat/completions", {"model": "assistant", "messages": messages}
        )

    async def reloads(self, creature):
        creature.write_text(f"{creature.read_text()}description: Reloaded\n")

        async def has_reloaded():
            return b"Reloaded" in await self._request("/api/creatures")

        self._on.gateway.process.send_signal(signal.SIGHUP)
        return await self._during(until(has_reloaded))

    async def _during(self, *steps):
        """The longest that /healthz waits, asked every 2 ms."""

        async def work():
            for step in steps:
                await step

        waits, task = [], asyncio.create_task(work())
        while not task.done():
            began, ours = time.perf_counter(), time.process_time()
            await self._request("/healthz")
            # The emulators are in this process, and what they take is not the gateway's.
            waits.append(time.perf_counter() - began - (time.process_time() - ours))
            await asyncio.sleep(0.002)
        await task
        return max(waits) * 1000

    async def _request(self, path, body=None):
        method, data = ("POST", io.BytesIO(body)) if body else ("GET", None)
        async with self._http.request(method, self._on.gateway.url + path, data=data) as response:
            assert response.ok, await response.text()
            return await response.read()


async def first_uses(load, creature):
    return {
        "the first reply with markup": await load.replies(1, LINE),
        "the first /metrics and OpenAPI": await load.gets("/metrics", "/api/openapi.json"),
        "the first page of Studio": await load.gets("/"),
        "the first reminder": await load.uses(
            1, "add_schedule", "Scheduled", text="Hi", when="in 1h"
        ),
        "a reload": await load.reloads(creature),
    }


async def files(load, picture, site):
    binary = File("a.bin", "application/octet-stream", os.urandom(20 * 10**6))
    text = File("a.txt", "text/plain", (LINE * 340_000 + "A needle").encode())
    paper = File("a.pdf", "application/pdf", pdf(f"{PROSE * 5}) Tj ({PROSE}" * 16_000))
    site.serves(f"<article>{f'<p>{PROSE * 10}<b>Bold</b></p>' * 27_000}</article>", "text/html")
    return {
        "a file of 20 MB": await load.says(2, "Here", binary),
        "a text file of 20 MB": await load.says(3, "Here", text),
        "`grep` in it": await load.uses(3, "grep", "A needle", pattern="ne+dle"),
        "a PDF with 1,500,000 characters": await load.says(3, "Here", paper),
        "a picture of 19 MB": await load.says(4, "Here", File("a.png", "image/png", picture)),
        "`web_fetch` of a 5 MB page": await load.uses(9, "web_fetch", PROSE, url=site.url),
    }


async def long_replies(load):
    chinese = "\u8fd9\u662f\u4e00\u884c\u6587\u5b57\u3002" * 50
    return {
        "a reply of 470,000 characters, dense with markup": await load.replies(
            5, f"{LINE}\n" * 8000
        ),
        "the same as one paragraph": await load.replies(6, LINE * 8000),
        "a reply of 600,000 characters in Chinese": await load.replies(7, f"{chinese}\n\n" * 1700),
        "a reply of 1,900,000 characters of prose": await load.replies(
            8, f"{PROSE * 30}\n\n" * 4000
        ),
        "the turn after it": await load.replies(8, "Short."),
        "a search that finds it": await load.says(8, "/search line of text"),
    }


async def requests(load, picture):
    url = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    call = {"name": "assistant", "arguments": {"message": PROSE * 240_000}}
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    delivery = [{"number": number, "tags": ["a", "b"]} for number in range(25_000)]
    return {
        "an API request with that picture": await load.completes(
            [{"type": "image_url", "image_url": {"url": url}}]
        ),
        "one with 5,000 messages": await load.completes(*[PROSE * 10] * 5000),
        "one with 3,840,000 characters": await load.completes(PROSE * 240_000),
        "an MCP request with as many": await load.posts("/mcp", rpc),
        "a webhook's delivery of 1 MB": await load.posts("/hooks/large", delivery),
        "each of those sessions, in Studio": await load.gets_sessions("/sessions/{}"),
        "each of them, exported": await load.gets_sessions("/sessions/{}/export"),
        "each one's log, by the API": await load.gets_sessions("/api/sessions/{}/log"),
    }


async def pause_figures():
    Image.frombytes("RGB", (2500, 2500), os.urandom(3 * 2500**2)).save(png := io.BytesIO(), "PNG")
    fetch = {"name": "web_fetch", "allow_private": "127.0.0.1"}
    with tempfile.TemporaryDirectory() as folder:
        creature = Path(folder, "config.yaml")
        keys = {"tools": [fetch], "compact": {"enabled": False}}  # A summary would use the script.
        creature.write_text(yaml.safe_dump({"base_config": "@builtin/assistant", **keys}))
        sections = {
            "creatures": {"assistant": folder},
            "budgets": {"per_user": {"tokens_per_day": "1000m"}},
            "http": {"port": 0, "token": SECRET, "mcp": True},
            "webhooks": {"large": {"verify": "bearer", "secret": SECRET, "prompt": "{{ body }}"}},
        }
        async with (
            rig(context_window=2_000_000, **sections) as on,
            aiohttp.ClientSession(headers=HEADERS) as http,
            Site(None) as site,
        ):
            await on.ask(1, "Hello")
            load = Loads(on, http)
            figures = (
                await first_uses(load, creature)
                | await files(load, png.getvalue(), site)
                | await long_replies(load)
                | await requests(load, png.getvalue())
            )
    return {f"{name} (ms)": pause for name, pause in figures.items()}
