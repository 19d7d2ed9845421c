"""The terrarium in a few lines of text, drawn from the stream that Studio's page reads."""

import asyncio
from contextlib import aclosing

from rich.columns import Columns
from rich.console import Group
from rich.text import Text
from textual.widgets import Static

from kt_gateway.cli.terminal.controller import TerminalController
from kt_gateway.cli.terminal.display import safe
from kt_gateway.web.studio.scene.activity import Character, State
from kt_gateway.web.studio.scene.open_meteo import LocalWeather
from kt_gateway.web.studio.scene.stream import Scene, frames

_FACES = {
    State.APPROVAL: ("(o.o) !", "yellow"),
    State.ASKING: ("(o.o) ?", "yellow"),
    State.SPEAKING: ("(oOo) ))", "magenta"),
    State.TOOL: ("(o_o) *", "cyan"),
    State.WRITING: ("(._.) /", "cyan"),
    State.THINKING: ("(o_o) ...", "cyan"),
    State.FAILED: ("(x_x)", "red"),
    State.AWAKE: ("(^_^)", "green"),
    State.IDLE: ("(-.-) zZ", ""),
}


class TerrariumPane(Static):
    """It follows the stream for as long as it is mounted."""

    BORDER_TITLE = "Terrarium"

    def __init__(self, controller: TerminalController) -> None:
        super().__init__(id="terrarium")
        self._controller = controller
        self._weather = LocalWeather()

    def on_mount(self) -> None:
        self.follow()

    def follow(self) -> None:
        """Call this again when another session is opened, since each has its own engine."""
        self.run_worker(self._show_scenes(), exclusive=True)

    async def _show_scenes(self) -> None:
        services, session = self._controller.services, self._controller.session
        assert services, "a screen starts only once a session is open"
        busy = await services.store.sessions.busy_family(session) if session else []
        stream = frames(services, asyncio.Event(), self._weather, {one.id for one in busy})
        async with aclosing(stream):
            async for frame in stream:
                if frame and isinstance(scene := frame.data, Scene):
                    figures = Columns(map(_figure, scene.characters), padding=(0, 4))
                    self.update(Group(_sky(scene), figures))


def _sky(scene: Scene) -> Text:
    sky, outside = scene.weather.sky, scene.outside
    parts = [f"{scene.minute // 60:02}:{scene.minute % 60:02}", sky.capitalize()]
    if outside and not outside.sky:
        parts.append(outside.words)
    elif outside and sky != "storm":
        parts[1] = f"{outside.words} (weather data by Open-Meteo.com, CC BY 4.0)"
    return Text(" · ".join([*parts, *scene.weather.reasons]), "red" if sky == "storm" else "dim")


def _figure(character: Character) -> Text:
    face, color = _FACES[character.state]
    lines = [character.words, *(f"{sub.name}: {sub.words}" for sub in character.subagents)]
    return Text.assemble(
        (f" /\\_/\\\n {face}\n", color),
        (safe(character.name), "bold"),
        ("\n" + safe("\n".join(lines)), "dim"),
    )
