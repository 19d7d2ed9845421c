"""The real `serve`, with default settings and in real time, under a provider that fails it.

`outage` is a 503 with a kill -9 in the middle. `bucket` and `window` allow 60 requests a minute,
as a token bucket or in any 60 seconds, while a flood of webhooks competes with chats.
"""

import argparse
import asyncio
import math
import re
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import Counter, defaultdict, deque
from contextlib import closing, suppress
from datetime import UTC, datetime
from itertools import count, pairwise
from pathlib import Path

import aiohttp

from tests.chaos.crowd import SECRET
from tests.chaos.gateways import Gateways
from tests.chaos.posts import DELAYED
from tests.chaos.records import PROBE
from tests.emulators.models import ChatApi, fails, says
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import write_config
from tests.waiting import until

_A_MINUTE = 60
_THINKING_SECONDS = 0.5
_PROMPTLY = 10


class Bucket:
    def __init__(self):
        self._tokens, self._at = _A_MINUTE, time.monotonic()

    def refusal(self):
        now = time.monotonic()
        self._tokens = min(self._tokens + (now - self._at) * _A_MINUTE / 60, _A_MINUTE)
        self._at = now
        if self._tokens < 1:
            return fails(429, retry_after=1)
        self._tokens -= 1
        return None


class Window:
    def __init__(self):
        self._allowed = deque([-math.inf], maxlen=_A_MINUTE)

    def refusal(self):
        now = time.monotonic()
        if len(self._allowed) == _A_MINUTE and (wait := self._allowed[0] + 60 - now) > 0:
            return fails(429, retry_after=math.ceil(wait))
        self._allowed.append(now)
        return None


class Trial:
    def __init__(self, gateways, folder, chat, model, http):
        self._gateways, self._folder, self._http = gateways, folder, http
        self._chat, self._model = chat, model
        self._owners = chat.dm(chat.users[0])
        self._refusal, self._refused, self._probes = lambda: None, 0, []
        self._asked = {}
        """The place and time of each input, in the order that they were due."""
        self._answered = {}
        self._users = map(str, count(5000))
        model.respond = self._respond

    async def outage(self, seconds):
        """Yields what went wrong, as `limit` does."""
        self._refusal, users = lambda: fails(503), [next(self._users) for _ in range(12)]
        # The schedules have a chat of their own, where their order can be told.
        group, first = self._chat.new_group(), time.time() + 20
        dues = [datetime.fromtimestamp(first + n * seconds / 6, UTC) for n in range(5)]
        schedules = {
            f"once{n}": {
                "at": due.isoformat(timespec="seconds"),
                "prompt": self._note(group),
                "deliver_to": f"telegram:{group.chat}",
            }
            for n, due in enumerate(dues)
        }
        await self._start(schedules=schedules)
        began = time.monotonic()
        for step in range(40):
            if step == 20:
                await self._gateways.kill()
                await self._serve()
            await self._deliver(self._note(self._chat.room))
            if step < 24:
                await self._say(users[step if step < 12 else step % 4])
            await asyncio.sleep(began + (step + 1) * seconds / 40 - time.monotonic())
        self._refusal, mended = lambda: None, time.monotonic()
        await self._finish(300)
        with suppress(TimeoutError, AssertionError):
            await until(lambda: len(self._chat.texts(self._owners)) > 1, 90)
        gap = max(later - earlier for earlier, later in pairwise(self._probes))
        last = max(self._answered.values(), default=math.inf) - mended
        print(f"{len(self._probes)} probes, at most {gap:.1f} s apart")
        print(f"The last answer came {last:.0f} s after the model was back")
        if gap > 30:
            yield "the probes were more than 30 s apart"
        for place in dict.fromkeys(place for place, _ in self._asked.values()):
            if self._answers(place) != [n for n, (at, _) in self._asked.items() if at == place]:
                yield f"{place.chat} was answered thus: {self._answers(place)}"
            if (notices := sum(DELAYED in text for text in self._chat.texts(place))) != 1:
                yield f"{place.chat} heard of the delay {notices} times"
        if len(told := self._chat.texts(self._owners)) != 2:
            yield f"the owner was told {told}"

    async def limit(self, provider, deliveries):
        self._refusal, chats = provider.refusal, defaultdict(list)
        await self._start()
        began, names = time.monotonic(), [self._note(self._chat.room) for _ in range(deliveries)]
        await asyncio.gather(*map(self._deliver, names))
        print(f"{deliveries} deliveries were accepted in {time.monotonic() - began:.1f} s")
        chats["ten at once, right after the flood"] = await self._newcomers(10)
        for tick in range(1, deliveries // 4):
            await asyncio.sleep(15)
            if self._answered.keys() >= {*names}:
                break
            if tick % 12:
                chats["one every 15 s"] += await self._newcomers(1)
            else:
                chats["ten at once, every three minutes"] += await self._newcomers(10)
        await self._finish(120)
        print(f"It took {max(self._answered.values()) - began:.0f} s, with {self._refused} 429s")
        for kind, asked in chats.items():
            waits = [self._answered.get(name, math.inf) - self._asked[name][1] for name in asked]
            slow = {
                round(self._asked[name][1] - began): round(wait, 1)
                for name, wait in zip(asked, waits, strict=True)
                if wait > _PROMPTLY
            }
            print(f"{len(waits)} chats, {kind}: the longest wait was {max(waits):.1f} s")
            if slow:
                late = sum(wait > _PROMPTLY for wait in waits)
                yield f"{late} waited over {_PROMPTLY} s. By the second that they asked: {slow}"
        shown = Counter(self._answers())
        wrong = [name for name in self._asked if shown[name] != 1]
        if wrong:
            yield f"these were not answered exactly once: {wrong}"

    async def _respond(self, request):
        if request.messages[-1][1] == PROBE:
            self._probes.append(time.monotonic())
        if refusal := self._refusal():
            self._refused += 1
            return refusal
        await asyncio.sleep(_THINKING_SECONDS)
        names = []
        for role, text in request.messages:
            names = names + re.findall(r"\bQ\d+", text) if role == "user" else []
        return says(" ".join(["re", *names]))

    async def _start(self, **sections):
        hook = {"verify": "bearer", "secret": SECRET, "prompt": "{{ body.text }}"}
        people = {"allow": "*", "owners": [self._chat.users[0]]}
        write_config(
            self._folder,
            models={"default": self._model.config()},
            platforms={"telegram": self._chat.config() | people},
            webhooks={"alerts": hook | {"deliver_to": f"telegram:{self._chat.room.chat}"}},
            **sections,
        )
        await self._serve()

    async def _serve(self):
        await self._gateways.start(self._folder)
        await until(lambda: self._gateways.url and self._chat.connected, 90)

    def _note(self, place):
        self._asked[name := f"Q{len(self._asked)}"] = place, time.monotonic()
        return name

    async def _say(self, user):
        await self._chat.say(user, place := self._chat.dm(user), name := self._note(place))
        return name

    async def _newcomers(self, number):
        return [await self._say(next(self._users)) for _ in range(number)]

    async def _deliver(self, name):
        url, key = f"{self._gateways.url}/hooks/alerts", {"Authorization": f"Bearer {SECRET}"}
        async with self._http.post(url, json={"text": name}, headers=key) as response:
            assert response.status == 202, await response.text()

    def _answers(self, place=None):
        posts = [p for p in self._chat.posted if not p.deleted and place in (None, p.place)]
        return [name for post in posts for name in re.findall(r"\bQ\d+", post.text)]

    async def watch(self):
        while True:
            self._answered = dict.fromkeys(self._answers(), time.monotonic()) | self._answered
            await asyncio.sleep(0.1)

    async def _finish(self, patience):
        with suppress(TimeoutError, AssertionError):
            await until(lambda: self._answered.keys() >= self._asked.keys(), patience)
        await asyncio.sleep(3)  # for anything that should not come
        with closing(
            sqlite3.connect(f"file:{self._folder}/data/gateway.db?mode=ro", uri=True)
        ) as db:
            runs = dict(db.execute("SELECT status, count(*) FROM runs GROUP BY status"))
        notices = sum(DELAYED in post.text for post in self._chat.posted)
        print(f"{len(self._answered)} of {len(self._asked)} inputs were answered. Runs: {runs}")
        print(f"{notices} notices of delay, and {len(self._chat.texts(self._owners))} to the owner")


async def main(kind, minutes, deliveries):
    folder = Path(tempfile.mkdtemp(prefix=f"chaos-{kind}-"))
    async with (
        Telegram() as chat,
        ChatApi() as model,
        aiohttp.ClientSession() as http,
        Gateways() as gateways,
    ):
        trial = Trial(gateways, folder, chat, model, http)
        watching = asyncio.create_task(trial.watch())
        if kind == "outage":
            found = trial.outage(minutes * 60)
        else:
            found = trial.limit(Bucket() if kind == "bucket" else Window(), deliveries)
        problems = [problem async for problem in found]
        watching.cancel()
    if problems:
        print(*problems, f"FAILED, see {folder}", sep="\n")
    else:
        shutil.rmtree(folder)
        print("Everything was answered as promised.")
    return bool(problems)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.outage", description=__doc__)
    parser.add_argument("kind", choices=["outage", "bucket", "window"])
    parser.add_argument("--minutes", type=float, default=10, help="of the outage")
    parser.add_argument("--deliveries", type=int, default=500, help="in the flood")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(asyncio.run(main(options.kind, options.minutes, options.deliveries)))
