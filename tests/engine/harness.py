"""An engine on an emulated model, with no gateway around it."""

import asyncio

import yaml

import kt_engine as kt
from kt_engine.loader.load import Loader
from kt_engine.loader.locate import locate
from kt_engine.models.catalog import Models
from kt_engine.runtime.engine import Engine
from kt_engine.session.events import TurnFinished
from kt_engine.session.inputs import Message
from kt_engine.session.parties import Address, Audience, Principal
from kt_engine.store.store import Store
from kt_engine.turn.host import Host
from tests.databases import open_database
from tests.waiting import SkippingClock, until

ANA, BEN = Principal("person", "ana", "Ana"), Principal("person", "ben", "Ben")
HERE = Address("test", "here")
ROOM = Audience("room", "here")


def settings_of(api, **keys):
    return {"default": kt.ModelSettings(**api.config(retry_policy={"base_delay": 0}, **keys))}


class Bench:
    """An engine with one session, "s", which can be crashed and started again."""

    def __init__(self, folder, api):
        self.folder, self.api = folder, api
        (folder / "plain").write_text("system_prompt: Be brief.")
        self.clock = SkippingClock()
        self.engine = None
        self.model_keys = {}

    async def start(self, *tools, creature="plain", host="test", recorders=()):
        """If it was running, this cuts it off as a crash would."""
        first = self.engine is None
        await self.stop()
        self.store = await Store.open(await open_database(self.folder / "engine.db"), self.clock)
        models = Models(settings_of(self.api, **self.model_keys), self.clock)
        models.get("default")  # As in `Engine.running`, so that no turn waits for an SDK to load.
        creatures = {"c": Loader(models).load(locate(creature, self.folder), "c", tools=tools)}
        self.engine = Engine(
            self.store,
            creatures,
            models,
            Host(host, lambda _: self.folder, lambda _: self.folder / "media", recorders=recorders),
        )
        if first:
            await self.store.database.commit(self.store.sessions.create("s", "c", "test", ROOM))
        self.engine.runner.start()
        await self.engine.recover()

    def creature(self, **keys):
        (self.folder / "config.yaml").write_text(yaml.safe_dump(keys))
        return self.folder

    async def stop(self):
        if self.engine:
            await self.engine.runner.drain(0)
            await self.engine.models.close()
            await self.store.database.close()

    async def say(self, text, sender=ANA, session="s", **fields):
        await self.engine.send(session, Message(text, sender, HERE, **fields))

    async def turn(self, text, session="s"):
        """Say something, and return how its turn ended."""
        ends = asyncio.Queue()
        # A turn is in the log a moment before its end is signalled, so that signal may yet come.
        head = (await self.store.sessions.get(session)).head

        def notice(signal):
            is_new = signal.session == session and signal.head > head
            if is_new and isinstance(signal.event, TurnFinished):
                ends.put_nowait(signal.event)

        with self.engine.subscribed(notice):
            await self.say(text, session=session)
            return await ends.get()

    async def events(self, kind, session="s"):
        return [e.event for e in await self.store.log.read(session) if isinstance(e.event, kind)]

    async def ended(self, count=1, session="s"):
        """Wait for the turn with this number to finish."""

        async def enough():
            return (await self.events(TurnFinished, session))[count - 1 :]

        return (await until(enough))[0]

    async def outputs(self):
        return [row.output.text for row in await self.store.outbox.pending(HERE)]
