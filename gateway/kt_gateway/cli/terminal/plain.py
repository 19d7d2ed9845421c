"""The screens with no escape sequences: `--mode plain`, and the one for scripts."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TextIO

from kt_engine.util.background import in_background
from kt_gateway.cli.terminal.controller import TerminalController
from kt_gateway.cli.terminal.display import (
    AssistantText,
    DisplayEvent,
    Draft,
    Ended,
    Notice,
    Opened,
    SessionState,
    ToolProgress,
    UserText,
)
from kt_gateway.cli.terminal.render import call_to_answer, tool_line

_WIDEST_TOOL_LINE = 120
_INTERRUPTED = 130


@dataclass
class Script:
    """Prints the answers to what the controller was given, and returns when all work is done."""

    answers: TextIO
    status: int = 0

    async def __call__(self, controller: TerminalController) -> None:
        with _on_interrupt(lambda: self._interrupt(controller)):
            while True:
                match event := await controller.events.get():
                    case SessionState(activity="idle"):
                        return
                    case Ended(ok=False) | Notice(level="error"):
                        self.status = self.status or 1
                self._show(event)

    def _show(self, event: DisplayEvent) -> None:
        match event:
            case AssistantText(kind="answer"):
                self._answer(event.text)
            case AssistantText(kind="notice") | Notice(level="warning" | "error"):
                print(event.text, file=sys.stderr)
            case AssistantText() | Notice() if sys.stderr.isatty():
                print(event.text, file=sys.stderr)
            case ToolProgress() if sys.stderr.isatty():
                print(tool_line(event).plain[:_WIDEST_TOOL_LINE], file=sys.stderr)

    def _answer(self, text: str) -> None:
        try:
            print(text, file=self.answers, flush=True)
        except BrokenPipeError:  # the reader has had enough, as `head` does
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.answers.fileno())

    def _interrupt(self, controller: TerminalController) -> None:
        self.status = _INTERRUPTED
        controller.show(SessionState("idle"))  # leaving stops the work


class Plain:
    """A screen that reads and prints plain lines."""

    def __init__(self, controller: TerminalController) -> None:
        self._controller = controller
        self._left = asyncio.Event()
        self._state = SessionState("idle")
        self._typed = b""
        self._streamed = ""
        self._mid_line = False

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_reader(sys.stdin, self._read)
        try:
            with _on_interrupt(self._stop):
                async with in_background(self._follow()):
                    await self._left.wait()
        finally:
            loop.remove_reader(sys.stdin)
        self._line("")

    def _read(self) -> None:
        if not (data := os.read(sys.stdin.fileno(), 65536)):
            return self._left.set()
        *lines, self._typed = (self._typed + data).split(b"\n")
        for text in (line.decode(errors="replace") for line in lines):
            self._mid_line = False
            if text.strip() in ("/exit", "/quit"):
                return self._left.set()
            self._controller.type(text)
            if not text.strip():
                self._show(self._state)
        return None

    def _stop(self) -> None:
        self._mid_line = True  # the terminal has echoed ^C
        self._controller.type("/stop")

    async def _follow(self) -> None:
        while True:
            self._show(await self._controller.events.get())

    def _show(self, event: DisplayEvent) -> None:
        streamed = self._streamed
        match event:
            case Opened():
                self._line(f"{event.creature} · {event.model} · {event.folder}")
                self._line("/help lists the commands. Ctrl-C stops a turn, and Ctrl-D leaves.")
            case UserText():
                self._line(f"> {event.text}")
            case Draft(aside=False):
                self._stream(event.text)
            case AssistantText(aside=False, text=text) if streamed and text.startswith(streamed):
                self._stream(event.text)
                self._stream("")
            case AssistantText(aside=True):
                self._line(f"(aside) {event.text}")
            case AssistantText() | Notice():
                self._line(event.text)
            case ToolProgress():
                self._line(tool_line(event).plain[:_WIDEST_TOOL_LINE])
            case SessionState():
                self._state = event
                if event.activity != "working":
                    self._line(call_to_answer(event))
                    self._write("> ")

    def _stream(self, draft: str) -> None:
        if not (self._streamed and draft.startswith(self._streamed)):
            self._line("")
            self._streamed = ""
        self._write(draft[len(self._streamed) :])
        self._streamed = draft

    def _line(self, text: str) -> None:
        self._write(("\n" if self._mid_line else "") + (text and f"{text}\n"))

    def _write(self, text: str) -> None:
        if text:
            print(text, end="", flush=True)
            self._mid_line = not text.endswith("\n")


async def plain(controller: TerminalController) -> None:
    await Plain(controller).run()


@contextmanager
def _on_interrupt(act: Callable[[], None]) -> Iterator[None]:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, act)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGINT)
