"""A desk in this process, with a screen that only keeps what it is shown."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

from kt_gateway.cli.terminal.asking import Attendance
from kt_gateway.cli.terminal.controller import Desk, new_chat
from kt_gateway.cli.terminal.display import Remark, Said, State
from kt_gateway.cli.terminal.loading import launch_of
from kt_gateway.config.load import load_config
from kt_gateway.db.storage import open_store
from tests.waiting import until


@asynccontextmanager
async def desk_in(folder, creature="worker", resume=None):
    """Yields a desk and the chat to run it on."""
    config = load_config(Path(folder) / "gateway.yaml")
    async with open_store(config) as store:
        desk = Desk(config, store, Attendance())
        new = new_chat(launch_of(config, str(creature), folder, None, sandbox=False))
        yield desk, await desk.chats.find(resume) if resume else new


class Seat:
    def __init__(self, desk):
        self.desk = desk
        self.sights = []

    def of(self, kind):
        while not self.desk.sights.empty():
            self.sights.append(self.desk.sights.get_nowait())
        return [sight for sight in self.sights if isinstance(sight, kind)]

    @property
    def texts(self):
        return [sight.text for sight in self.of(Said | Remark)]

    async def comes_to(self, activity):
        await until(lambda: [state.activity for state in self.of(State)][-1:] == [activity])

    async def ask(self, text, then="idle", **options):
        """Returns what is said until the state is that."""
        self.of(State)
        self.sights.clear()
        self.desk.type(text, **options)
        await self.comes_to(then)
        return "\n".join(self.texts)


@asynccontextmanager
async def seated(folder, creature="worker", resume=None):
    """It is left as with Ctrl-D, unless `kill` has cut it off."""
    async with desk_in(folder, creature, resume) as (desk, chat):
        seat, leave = Seat(desk), asyncio.Event()
        running = asyncio.create_task(desk.run(chat, lambda _: leave.wait()))
        seat.kill = running.cancel
        try:
            await until(lambda: seat.of(State) or (running.done() and running.result()))
            yield seat
        finally:
            leave.set()
            await asyncio.wait([running])
        assert running.cancelled() or not running.exception()
