import asyncio
import io

import pytest
from rich.console import Console
from textual.widgets import Static

from kt_engine.util.background import in_background
from kt_gateway.cli.terminal.display import SessionState
from kt_gateway.cli.terminal.tui.app import Tui
from tests.emulators.models import calls, says
from tests.gateway.cli.terminal.drivers import controller_in
from tests.waiting import until
from tests.world import heard


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    def reads(self, pane):
        console = Console(file=io.StringIO(), width=200)
        for entry in self.app.query_one(pane).query(Static):
            console.print(entry.content)
        return console.file.getvalue()

    async def sees(self, pane, text):
        await until(lambda: text in self.reads(pane))

    async def enters(self, text):
        self.app.focused.insert(text)
        await self.pilot.press("enter")


async def drive(folder, creature, steps):
    async def screen(controller):
        async with Tui(controller).run_test(size=(140, 40)) as pilot:
            await steps(User(pilot))

    async with controller_in(folder, creature) as (controller, chat):
        await controller.run(chat, screen)


@pytest.mark.slow
async def test_it_streams_asks_aside_traces_tools_and_takes_approvals(shell, model):
    go_on = asyncio.Event()
    model.script(
        says("So [bold]far", go_on) + calls("bash", command="echo $((6 * 7))"), says("By the way.")
    )

    async def steps(user):
        await user.enters("line one\nline two")
        await user.sees("#main", "So [bold]far")
        await user.pilot.press("f4")
        await user.enters("and this?")
        await user.sees("#side", "By the way.")
        go_on.set()
        await user.sees("#bar", "Allow bash?")
        await user.pilot.pause()
        await user.pilot.click("#yes")
        await user.sees("#main", "got 42")
        await user.sees("#trace", "✓ bash  echo $((6 * 7))\n  42")
        await until(lambda: user.reads("#main").count("So [bold]far") == 1)
        assert "By the way." not in user.reads("#main")

    await drive(shell.folder, "@builtin/coder", steps)
    assert "line one\nline two" in heard(model.requests[0])


@pytest.mark.slow
async def test_it_stops_a_turn_and_moves_between_sessions(shell, model):
    model.script(says("Thinking", asyncio.Event()))

    async def steps(user):
        sessions = user.app.query_one("#sessions")
        await user.enters("[red]apples")
        await user.sees("#bar", "Working")
        await user.sees("#main", "Thinking")
        await user.pilot.press("ctrl+c")
        await user.sees("#main", "Stopped.")
        await user.pilot.press("ctrl+n")
        await until(lambda: "apples" not in user.reads("#main"))
        await user.enters("pears")
        await user.sees("#main", "re pears")
        await until(lambda: sessions.option_count == 2 and "Working" not in user.reads("#bar"))
        await user.pilot.press("f2", "f2", "down", "enter")
        await user.sees("#main", "[red]apples")
        await user.enters("plums")
        await user.sees("#main", "re plums")

    await drive(shell.folder, "worker", steps)
    assert "apples" in heard(model.requests[-1])
    assert "pears" not in heard(model.requests[-1])


@pytest.mark.slow
async def test_its_terrarium_follows_the_open_session_and_only_while_it_is_shown(shell, model):
    model.script(says("Once", asyncio.Event()), says("Twice", asyncio.Event()))

    async def steps(user):
        await user.enters("apples")
        await user.sees("#main", "Once")
        await user.pilot.press("f5")
        await user.sees("#middle", "(o_o) ...")
        await user.pilot.press("ctrl+c")
        await user.sees("#middle", "Just finished")
        await user.pilot.press("ctrl+n")
        await user.sees("#middle", "Idle")
        await user.enters("pears")
        await user.sees("#middle", "Writing")
        engine = user.app._controller.services.engine
        subscribers = len(engine._subscribers)
        await user.pilot.press("f5")
        await until(lambda: len(engine._subscribers) == subscribers - 1)

    await drive(shell.folder, "worker", steps)


async def test_leaving_while_news_still_comes_is_no_crash(shell):
    async def screen(controller):
        async def news():
            while True:
                controller.events.put_nowait(SessionState("working"))
                await asyncio.sleep(0.001)

        async with in_background(news()), Tui(controller).run_test() as pilot:
            await until(lambda: "Working" in str(pilot.app.query_one("#status", Static).content))

    async with controller_in(shell.folder, "@builtin/coder") as (controller, chat):
        await controller.run(chat, screen)
