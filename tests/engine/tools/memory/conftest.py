import pytest

from kt_engine.session.events import ToolFinished, TurnFinished
from tests.disk import has_text
from tests.emulators.models import calls, says
from tests.engine.harness import Bench
from tests.engine.tools.memory.helpers import ANAS, BENS, EVERYTHING, TOOLS, search_twice


class Memory(Bench):
    """A creature with the memory tools. Session "s" is a room's, and "ana" and "ben" are DMs."""

    async def begin(self, *tools, **keys):
        first = self.engine is None
        self.api.respond = lambda request: says("ok")
        await self.start(*tools, creature=self.creature(**{"tools": TOOLS} | keys))
        if first:
            await self.open("ana", ANAS)
            await self.open("ben", BENS)

    async def open(self, session, audience, creature="c"):
        await self.commit(self.store.sessions.create(session, creature, "test", audience))

    async def commit(self, *rows):
        await self.store.database.commit(*rows)

    async def turn(self, text, session="s", **fields):
        before = len(await self.events(TurnFinished, session))
        await self.say(text, session=session, **fields)
        return await self.ended(before + 1, session)

    async def use(self, session, name, /, **arguments):
        """What the model reads when it makes this call."""
        self.api.script(calls(name, **arguments), says("ok"))
        await self.turn("go", session)
        return (await self.events(ToolFinished, session))[-1].text

    async def found(self, query, scope=EVERYTHING, limit=10):
        return [hit.text for hit in await search_twice(self.store, query, scope, limit)]

    def on_disk(self, text):
        files = self.folder.glob("engine.db*")
        return [file.name for file in files if has_text(file, text)]


@pytest.fixture
async def memory(tmp_path, model):
    memory = Memory(tmp_path, model)
    await memory.begin()
    yield memory
    await memory.stop()
