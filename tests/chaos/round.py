"""One round: fresh emulators and a fresh data folder, some kills, and then peace to finish in."""

import asyncio
import random
import re
import time
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from itertools import count
from pathlib import Path

import aiohttp
import yaml

from tests.chaos.actor import SPELLS, Actor
from tests.chaos.crowd import RUN_PLANS, SECRET, Crowd, words
from tests.chaos.documents import Documents
from tests.chaos.raters import Raters
from tests.chaos.records import TOKEN, Kill, Records
from tests.chaos.sign_ins import PUBLIC_URL, SignIns, TalliedTracker
from tests.chaos.stored import SqliteFile, is_idle, read_stored
from tests.chaos.weather import Weather
from tests.emulators.discord import Discord
from tests.emulators.models import AnthropicApi, ChatApi, ResponsesApi
from tests.emulators.slack import Slack
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import write_config
from tests.waiting import until

CREATURE = str(Path(__file__).parent / "creature")
APIS = {"chat": ChatApi, "responses": ResponsesApi, "anthropic": AnthropicApi}
_OPERATOR = "4242"
_SPELL = 5  # lives
_PATIENCE = 90  # a connection that kept failing waits up to a minute, also across a restart


class Round:
    pace = 1
    """How many times as long its lives are as those of one process."""

    @classmethod
    @asynccontextmanager
    async def staged(cls, gateways, folder, seed):
        chance = random.Random(seed)
        async with AsyncExitStack() as stack:
            enter = stack.enter_async_context
            chats = [await enter(platform()) for platform in (Telegram, Discord, Slack)]
            apis = chance.sample([*APIS], 2)
            models = {api: await enter(APIS[api](f"{api}-model")) for api in apis}
            records = Records(chats, models, steers=seed % 2 == 1)
            tracker = await enter(TalliedTracker(records, folder / "tally"))
            http = await enter(aiohttp.ClientSession())
            yield cls(gateways, folder, records, chance, tracker, http)

    def __init__(self, gateways, folder, records, chance, tracker, http):
        self._gateways, self._folder, self._records = gateways, folder, records
        self._chance, self._tracker, self._http = chance, tracker, http
        self._database = SqliteFile(folder / "data" / "gateway.db")
        self._documents = Documents(folder / "documents")
        self._actor = Actor(records, random.Random(chance.random()))
        self._weather = Weather(records, random.Random(chance.random()))
        self._crowd = Crowd(records, random.Random(chance.random()), gateways, tracker)
        self._sign_ins = SignIns(records, random.Random(chance.random()), gateways)
        self._raters = Raters(records, random.Random(chance.random()))
        for number, (api, model) in enumerate(records.models.items()):
            model.serial = count(number * 10**6)  # two real providers never give a call one id
            model.respond = partial(self._actor.respond, api)

    async def play(self, kills, cold=0):
        """`cold` of the starts are of a new interpreter."""
        await self._begin()
        self._configure(schedules=self._schedules(kills))
        self._actor.faulty = self._weather.faulty = True
        cold_lives = self._chance.sample(range(kills), cold)
        spells, flood = self._spells(kills), self._chance.randrange(kills)
        async with asyncio.TaskGroup() as tasks:
            errands = tasks.create_task(self._run_errands())
            for life in range(kills):
                self._actor.spell = spells.get(life)
                if life == flood:
                    self._weather.jammed = self._chance.choice(self._records.chats)
                    self._crowd.flood(self._weather.jammed)
                elif life == flood + 2 * _SPELL:
                    self._weather.jammed = None
                await self._live(cold=life in cold_lives)
                await self._kill()
                self._documents.revise()
            self._actor.faulty = self._weather.faulty = False
            self._actor.spell = self._weather.jammed = None
            await self._gateways.start(self._folder)
            await self._settle()
            errands.cancel()
        return await self._end()

    async def _end(self):
        await self._stop()
        self._raters.finish()
        records = self._records
        records.at_end, records.tally = await read_stored(self._database), self._tally()
        for file in filter(Path.is_file, self._folder.rglob("*")):
            text = file.read_text(errors="replace")
            if TOKEN.search(text):
                records.in_clear.append(file.name)
            if file.suffix == ".log":
                records.mishaps += re.findall(r"^(.*)\n\s*Traceback", text, re.MULTILINE)
        return records

    async def _begin(self):
        self._configure()
        await self._gateways.start(self._folder)
        await self._connected()
        await self._crowd.introduce()
        await until(lambda: all(len(chat.posted) >= 5 for chat in self._records.chats), _PATIENCE)
        await until(lambda: is_idle(self._database), _PATIENCE)
        await self._stop()

    async def _live(self, cold):
        """Returns at the instant for a kill: in start-up, at a send, or at any time."""
        luck = self._chance.random()
        seconds = self.pace * self._chance.uniform(*((1, 2) if luck > 0.9 else (0.05, 0.7)))
        await self._gateways.start(self._folder, cold)
        await self._crowd.act()
        if luck < 0.05 and not cold:
            return await asyncio.sleep(seconds / 3)
        await until(lambda: self._gateways.url, _PATIENCE)
        instant, end = asyncio.Event(), time.monotonic() + seconds
        while time.monotonic() < end and not instant.is_set():
            if self._chance.random() < 0.3:
                await self._crowd.act()
            if self._chance.random() < 0.5:
                await self._raters.act()
            await self._weather.disturb()
            if luck < 0.3 and not self._weather.ambush and time.monotonic() > end - seconds / 2:
                instant = self._weather.lay_ambush().reached
            with suppress(TimeoutError):
                await asyncio.wait_for(instant.wait(), min(0.05, end - time.monotonic()))
        self._weather.ambush = None
        return None

    async def _kill(self):
        self._note_exit(await self._gateways.kill())
        acknowledged, lines = self._crowd.acknowledged(), len(self._tally())
        posts = {chat.type: len(chat.posted) for chat in self._records.chats}
        stored = await read_stored(self._database)
        tally = range(lines, len(self._tally()))
        self._records.kills.append(Kill(stored, acknowledged, tally, posts))

    async def _stop(self):
        self._note_exit(await self._gateways.stop())

    def _note_exit(self, was_alive):
        if not was_alive:
            self._records.mishaps.append("the gateway ended by itself")

    async def _run_errands(self):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._sign_ins.run())
            while True:
                await self._crowd.approve()
                await self._crowd.send_webhooks(self._http)
                await asyncio.sleep(0.05)

    async def _connected(self):
        """A socket can be open before the bot has noted where history begins, so ask it too."""

        async def is_ready():
            if not (self._gateways.url and all(chat.connected for chat in self._records.chats)):
                return False
            async with self._http.get(f"{self._gateways.url}/readyz") as response:
                return response.ok

        await until(is_ready, _PATIENCE)

    async def _settle(self):
        """Wait for nothing to be left, for as long as answers come. The checker says what stays."""
        await self._connected()
        await self._records.chats[-1].events.retry_now()
        deadlines, covered = {}, self._records.covered
        while time.monotonic() < deadlines.setdefault(len(covered), time.monotonic() + _PATIENCE):
            await asyncio.sleep(0.2)
            if self._crowd.has_more or self._raters.has_more or not await is_idle(self._database):
                continue
            taken_in = (await read_stored(self._database)).inputs
            if self._gateways.broken or taken_in >= {*self._records.asks}:
                await asyncio.sleep(0.3 * self.pace)  # for anything that should not come
                if await is_idle(self._database):
                    return
        self._records.mishaps.append("the gateway never came to rest")

    def _tally(self):
        file = self._folder / "tally"
        return [line.split() for line in file.read_text().splitlines()] if file.exists() else []

    def _spells(self, kills):
        """The spell that each life is under. Two of different kinds come, with a lull between."""
        first, spells = self._chance.randrange(max(kills - 3 * _SPELL, 1)), {}
        for start, kind in zip(
            (first, first + 2 * _SPELL), self._chance.sample([*SPELLS], 2), strict=True
        ):
            spells |= dict.fromkeys(range(start, start + _SPELL), kind)
            self._records.faults["model", kind] += start < kills
        return spells

    def _schedules(self, kills):
        schedules = {}
        for _ in range(kills // 4):
            chat, plan = self._chance.choice(self._records.chats), self._chance.choice(RUN_PLANS)
            ask = self._records.add(plan, "schedule", chat, chat.room)
            seconds = self.pace * self._chance.uniform(1, kills / 2)
            at = datetime.fromtimestamp(time.time() + seconds, UTC)
            schedules[ask.name.replace("Q", "once")] = {
                "creature": "subject",
                "at": at.isoformat(timespec="seconds"),
                "prompt": words(ask),
                "deliver_to": f"{chat.type}:{chat.room.chat}",
            }
        return schedules

    def _configure(self, creatures=(), http=(), **sections):
        chats, (first, spare) = self._records.chats, self._records.models.values()
        shared = {"context_window": 12_000, "max_tokens": 2000}
        quick = {"base_delay": 0.02, "max_delay": 0.05}  # so that the retries end within a life
        subject = {
            "base_config": CREATURE,
            "knowledge": [{"path": "../documents"}],
            "mcp_servers": [self._tracker.config()],
        }
        (self._folder / "subject").mkdir(exist_ok=True)
        (self._folder / "subject" / "config.yaml").write_text(yaml.safe_dump(subject))
        write_config(
            self._folder,
            models={
                "default": first.config(
                    **shared, fallback="spare", retry_policy={"base_delay": 0, "max_retries": 0}
                ),
                "spare": spare.config(**shared, retry_policy=quick),
            },
            creatures={"subject": "./subject", **dict(creatures)},
            http={"port": 0, "public_url": PUBLIC_URL, **dict(http)},
            platforms={
                chat.type: chat.config()
                | {"allow": [*chat.users], "approvers": [*chat.users], "pacing": False}
                for chat in chats
            },
            notify=f"telegram:{chats[0].dm(_OPERATOR).chat}",
            routes=[{"creature": "subject", "busy": "steer" if self._records.steers else "queue"}],
            webhooks={
                chat.type: {
                    "creature": "subject",
                    "verify": "bearer",
                    "secret": SECRET,
                    "prompt": "{{ body.text }}",
                    "deliver_to": f"{chat.type}:{chat.room.chat}",
                }
                for chat in chats
            },
            **sections,
        )
