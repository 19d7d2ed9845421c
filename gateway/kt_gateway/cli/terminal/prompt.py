"""`--mode cli`: a prompt that stays at the bottom, while what is finished scrolls up above it."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import ANSI, AnyFormattedText, merge_formatted_text
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.console import Console, RenderableType
from rich.text import Text

from kt_gateway.cli.terminal.controller import TerminalController
from kt_gateway.cli.terminal.display import (
    AssistantText,
    DisplayEvent,
    Draft,
    Notice,
    Opened,
    SessionState,
    ToolProgress,
    UserText,
    safe,
)
from kt_gateway.cli.terminal.render import Markdown, boxed, call_to_answer, render, settled_length

_KEYS = "/help lists the commands. Ctrl-C stops a turn, Ctrl-D leaves, Alt-Enter adds a line."
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_FRAME_SECONDS = 0.1
_KEPT_ROWS = 6  # for the status and the prompt, below the answer being written


class _Commands(Completer):
    def __init__(self, controller: TerminalController) -> None:
        self._controller = controller

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterable[Completion]:
        typed = document.text_before_cursor
        for name, description in self._controller.menu.items():
            if typed and f"/{name}".startswith(typed):
                yield Completion(f"/{name}", -len(typed), display_meta=safe(description))


class Prompt:
    """The default screen, built on prompt_toolkit."""

    def __init__(self, controller: TerminalController) -> None:
        self._controller = controller
        self._console = Console(highlight=False, markup=False, emoji=False)
        self._state = SessionState("idle")
        self._draft = ""
        self._printed = ""
        """The start of the draft, which has scrolled up already."""
        self._tools: dict[str, ToolProgress] = {}
        self._live: str | None = None
        self._after_line = False
        self._session: PromptSession[str] = PromptSession(
            self._message,
            key_bindings=self._keys(),
            completer=_Commands(controller),
            complete_while_typing=Condition(self._is_command),
            reserve_space_for_menu=6,
            prompt_continuation="  ",
            multiline=True,
            erase_when_done=True,
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            jobs = [tasks.create_task(self._follow()), tasks.create_task(self._animate())]
            with suppress(EOFError):
                await self._session.prompt_async()
            for job in jobs:
                job.cancel()

    async def _follow(self) -> None:
        while True:
            self._show(await self._controller.events.get())

    async def _animate(self) -> None:
        """Drafts are drawn by the frame, however fast they come."""
        while True:
            await asyncio.sleep(_FRAME_SECONDS)
            if self._state.activity == "working":
                self._scroll_up_settled()
                self._redraw()

    def _show(self, event: DisplayEvent) -> None:
        match event:
            case Opened():
                about = f" · {event.model} · {event.folder}"
                self._print(Text.assemble((event.creature, "bold"), (f"{about}\n{_KEYS}", "dim")))
            case Draft(aside=False):
                self._draft = event.text
                if not event.text.startswith(self._printed):
                    self._printed = ""
                return
            case AssistantText(aside=True):
                self._print(boxed(render(event), "Aside", "magenta"))
            case AssistantText() if self._printed and event.text.startswith(self._printed.rstrip()):
                rest, self._draft, self._printed = event.text[len(self._printed) :], "", ""
                self._print(Markdown(rest))
            case ToolProgress(outcome=None):
                self._tools[event.key] = event
            case ToolProgress():
                self._tools.pop(event.key, None)
                self._print(render(event), is_line=True)
            case UserText() | AssistantText() | Notice():
                if isinstance(event, AssistantText) and event.text.startswith(self._draft.rstrip()):
                    self._draft = ""
                self._print(render(event), is_line=isinstance(event, Notice))
            case SessionState():
                self._state = event
        self._redraw()

    def _scroll_up_settled(self) -> None:
        rest = self._draft[len(self._printed) :]
        if length := settled_length(rest):
            self._printed += rest[:length]
            self._print(Markdown(rest[:length]))

    def _print(self, content: RenderableType, *, is_line: bool = False) -> None:
        """A blank line goes between any two things but single lines."""
        gap = "" if is_line and self._after_line else "\n"
        self._after_line = is_line
        app = self._session.app
        app.renderer.erase()
        app.output.write_raw(f"{gap}{self._rendered(content)}\n")
        app.output.flush()
        self._redraw()

    def _rendered(self, content: RenderableType) -> str:
        """Render without rich's padding, which would come along when the text is copied."""
        lines = []
        for segments in self._console.render_lines(content, pad=False):
            line = Text().append_tokens((piece.text, piece.style) for piece in segments)
            line.rstrip()
            lines.append(line)
        while lines and not lines[0]:
            del lines[0]
        with self._console.capture() as capture:
            self._console.print(Text("\n").join(lines), soft_wrap=True)
        return capture.get().rstrip("\n")

    def _redraw(self) -> None:
        self._live = None
        self._session.app.invalidate()

    def _message(self) -> AnyFormattedText:
        if self._live is None:
            self._live = "\n".join(["", *self._live_lines(), ""])
        return merge_formatted_text([ANSI(self._live), [("bold ansicyan", "› ")]])

    def _live_lines(self) -> list[str]:
        rest = self._draft[len(self._printed) :]
        parts = [Markdown(rest)] if rest.strip() else [render(use) for use in self._tools.values()]
        lines = [line for part in parts for line in self._rendered(part).split("\n")]
        lines = lines[-max(self._console.height - _KEPT_ROWS, 1) :]
        if call := call_to_answer(self._state):
            lines.append(self._rendered(Text(call, "bold yellow")))
        elif self._state.activity == "working":
            frame = _SPINNER[int(time.monotonic() / _FRAME_SECONDS) % len(_SPINNER)]
            lines.append(self._rendered(Text(f"{frame} Working. Ctrl-C stops.", "dim")))
        return lines

    def _is_command(self) -> bool:
        text = self._session.default_buffer.text
        return text.startswith("/") and " " not in text

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter")
        def send(event: KeyPressEvent) -> None:
            text = event.current_buffer.text
            event.current_buffer.reset(append_to_history=True)
            if text.strip() in ("/exit", "/quit"):
                event.app.exit(exception=EOFError)
            elif text.strip():
                self._print(render(UserText(text)))
                self._controller.type(text)

        @keys.add("escape", "enter")
        def add_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-c")
        @keys.add("<sigint>")
        def stop(event: KeyPressEvent) -> None:
            if self._state.activity != "idle":
                self._controller.type("/stop")
            elif event.current_buffer.text:
                event.current_buffer.reset()
            else:
                self._show(Notice("Nothing is running. Ctrl-D leaves."))

        return keys


async def prompt(controller: TerminalController) -> None:
    await Prompt(controller).run()
