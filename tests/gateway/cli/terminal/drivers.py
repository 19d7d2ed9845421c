"""A controller in this process, with a screen that only keeps what it is shown."""

import asyncio
from contextlib import asynccontextmanager
from pathlib import Path

from kt_gateway.cli.terminal.account import launch_of
from kt_gateway.cli.terminal.controller import TerminalController, new_chat
from kt_gateway.cli.terminal.display import AssistantText, Notice, SessionState
from kt_gateway.cli.terminal.open_session import Attendance
from kt_gateway.config.load import load_config
from kt_gateway.db.storage import open_store
from tests.waiting import until


@asynccontextmanager
async def controller_in(folder, creature="worker", resume=None):
    """Yields a controller and the chat to run it on."""
    config = load_config(Path(folder) / "gateway.yaml")
    async with open_store(config) as store:
        controller = TerminalController(config, store, Attendance())
        new = new_chat(launch_of(config, str(creature), folder, None, sandbox=False))
        yield controller, await controller.chats.find(resume) if resume else new


class Driver:
    def __init__(self, controller):
        self.controller = controller
        self.events = []

    def of(self, kind):
        while not self.controller.events.empty():
            self.events.append(self.controller.events.get_nowait())
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def texts(self):
        return [event.text for event in self.of(AssistantText | Notice)]

    async def comes_to(self, activity):
        await until(lambda: [state.activity for state in self.of(SessionState)][-1:] == [activity])

    async def ask(self, text, then="idle", **options):
        """Returns what is said until the state is that."""
        self.of(SessionState)
        self.events.clear()
        self.controller.type(text, **options)
        await self.comes_to(then)
        return "\n".join(self.texts)


@asynccontextmanager
async def driving(folder, creature="worker", resume=None):
    """It is left as with Ctrl-D, unless `kill` has cut it off."""
    async with controller_in(folder, creature, resume) as (controller, chat):
        driver, leave = Driver(controller), asyncio.Event()
        running = asyncio.create_task(controller.run(chat, lambda _: leave.wait()))
        driver.kill = running.cancel
        try:
            await until(lambda: driver.of(SessionState) or (running.done() and running.result()))
            yield driver
        finally:
            leave.set()
            await asyncio.wait([running])
        assert running.cancelled() or not running.exception()
