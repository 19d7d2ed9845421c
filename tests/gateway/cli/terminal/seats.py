"""A desk in this process, with a screen that only keeps what it is shown."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

from kt_gateway.cli.terminal.asking import Attendance
from kt_gateway.cli.terminal.controller import TerminalController, new_chat
from kt_gateway.cli.terminal.display import AssistantText, Notice, SessionState
from kt_gateway.cli.terminal.loading import launch_of
from kt_gateway.config.load import load_config
from kt_gateway.db.storage import open_store
from tests.waiting import until


@asynccontextmanager
async def desk_in(folder, creature="worker", resume=None):
    """Yields a desk and the chat to run it on."""
    config = load_config(Path(folder) / "gateway.yaml")
    async with open_store(config) as store:
        desk = TerminalController(config, store, Attendance())
        new = new_chat(launch_of(config, str(creature), folder, None, sandbox=False))
        yield desk, await desk.chats.find(resume) if resume else new


class Seat:
    def __init__(self, desk):
        self.desk = desk
        self.events = []

    def of(self, kind):
        while not self.desk.events.empty():
            self.events.append(self.desk.events.get_nowait())
        return [sight for sight in self.events if isinstance(sight, kind)]

    @property
    def texts(self):
        return [sight.text for sight in self.of(AssistantText | Notice)]

    async def comes_to(self, activity):
        await until(lambda: [state.activity for state in self.of(SessionState)][-1:] == [activity])

    async def ask(self, text, then="idle", **options):
        """Returns what is said until the state is that."""
        self.of(SessionState)
        self.events.clear()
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
            await until(lambda: seat.of(SessionState) or (running.done() and running.result()))
            yield seat
        finally:
            leave.set()
            await asyncio.wait([running])
        assert running.cancelled() or not running.exception()
