"""The real process with many conversations, many stored sessions, and a flood."""

import asyncio
import statistics
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import psutil

from kt_gateway.db.data_folder import DataFolder
from tests.bench.engine import session_of
from tests.emulators.models import ChatApi, says
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import Process, write_config
from tests.waiting import until

CONVERSATIONS, MID_TURN, STORED = 10_000, 1000, 100_000
FIRST = 100_000  # of the users' ids, clear of the bot's own
SECRET = "a-secret-for-the-benchmark"


class Rig:
    def __init__(self, gateway, chat, model):
        self.gateway, self.chat, self.model = gateway, chat, model
        self._waiting = {}
        chat.on_post = self._posted
        model.respond = lambda request: says("Here is a short answer.")

    @property
    def megabytes(self):
        return psutil.Process(self.gateway.process.pid).memory_info().rss / 2**20

    async def ask(self, user, text, **options):
        """Milliseconds until the next message in that chat."""
        answered = self._waiting[str(user)] = asyncio.Event()
        began = time.perf_counter()
        await self.chat.say(str(user), self.chat.dm(user), text, **options)
        await asyncio.wait_for(answered.wait(), 120)
        return (time.perf_counter() - began) * 1000

    def _posted(self, post):
        if answered := self._waiting.pop(post.place.chat, None):
            answered.set()


@asynccontextmanager
async def rig(folder=None, context_window=None, **sections):
    with tempfile.TemporaryDirectory() as scratch:
        async with Telegram() as chat, ChatApi() as model:
            folder, account = (
                folder or Path(scratch),
                chat.config() | {"allow": "*", "pacing": False},
            )
            write_config(
                folder,
                models={"default": model.config(context_window=context_window)},
                platforms={"telegram": account},
                **sections,
            )
            gateway = await Process(folder, "--log-level", "warning").start()
            try:
                yield Rig(gateway, chat, model)
            finally:
                await gateway.kill()


async def many_conversations():
    async with rig() as on:
        for first in range(FIRST, FIRST + CONVERSATIONS, 100):
            await asyncio.gather(*(on.ask(user, "Hello") for user in range(first, first + 100)))
            on.model.requests.clear()
        idle, loop = on.megabytes, asyncio.get_running_loop()

        def slowly(request):
            ticks = [asyncio.Event() for _ in range(90)]
            for second, tick in enumerate(ticks, 1):
                loop.call_later(second, tick.set)
            return says(*(part for tick in ticks for part in ("word ", tick)))

        on.model.respond = slowly
        for user in range(FIRST, FIRST + MID_TURN):
            await on.chat.say(str(user), on.chat.dm(user), "Go on")
            await asyncio.sleep(0.01)
        await until(lambda: on.model.active == MID_TURN, 60)
        await asyncio.sleep(5)
        waits, memory = [], []
        for user in range(FIRST + 5000, FIRST + 5050):
            waits.append(await on.ask(user, "/status"))
            memory.append(on.megabytes)
            await asyncio.sleep(0.2)
        assert on.model.active == MID_TURN
    return {
        f"memory with {CONVERSATIONS:,} conversations at rest (MB)": idle,
        f"  with {MID_TURN:,} of them mid-turn, at most (MB)": max(memory),
        "  a command meanwhile, median (ms)": statistics.median(waits),
        "  at worst (ms)": max(waits),
    }


async def many_stored():
    with tempfile.TemporaryDirectory() as root:
        folders = [Path(root, name) for name in ("empty", "full")]
        for folder, count in zip(folders, (1, STORED), strict=True):
            async with DataFolder(folder / "data").store() as store:
                for first in range(0, count, 1000):
                    names = map(str, range(first, min(first + 1000, count)))
                    await asyncio.gather(*(session_of(store, name, 5) for name in names))
        runs = {folder: [] for folder in folders}
        for _ in range(11):
            for folder, results in runs.items():
                began = time.perf_counter()
                async with rig(folder) as on:
                    await on.ask(int(time.time() * 10) % 10**9, "Hello")
                    start = time.perf_counter() - began
                    await asyncio.sleep(1)
                    results.append((start, on.megabytes))
    empty, full = ([*map(statistics.median, zip(*r, strict=True))] for r in runs.values())
    return {
        f"start-up with {STORED:,} stored sessions, as a ratio to one": full[0] / empty[0],
        "  idle memory, likewise": full[1] / empty[1],
    }


async def a_flood():
    """Ten turns at a time on a model that takes 0.1 s, for a chat and a webhook with a backlog."""
    hook = {"verify": "bearer", "secret": SECRET, "prompt": "Flood"}
    sections = {
        "turns": {"max_concurrent": 10},
        "routes": [{"creature": "assistant", "busy": "queue"}],
    }
    async with rig(webhooks={"flood": hook}, **sections) as on:

        async def respond(request):
            await asyncio.sleep(0.1)
            return says("Ok.")

        on.model.respond = respond
        before = [await on.ask(user, "Hello") for user in range(1000, 1020)]
        async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {SECRET}"}) as http:
            for _ in range(1000):
                assert (await http.post(f"{on.gateway.url}/hooks/flood", json={})).status == 202
        for _ in range(100):
            await on.chat.say("7", on.chat.dm(7), "Flood")
        during = [await on.ask(user, "Hello") for user in range(2000, 2020)]
        assert len(on.model.requests) < 1000, "the flood ended too soon"
    return {
        "a reply from a model that takes 100 ms, median (ms)": statistics.median(before),
        "  while a chat and a webhook flood it (ms)": statistics.median(during),
    }


async def scale_figures():
    parts = (a_flood, many_stored, many_conversations)
    return {label: value for part in parts for label, value in (await part()).items()}
