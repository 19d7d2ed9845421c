"""From the command line's options to a controller with a screen."""

import asyncio
import logging
import os
import sys
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path

from kt_engine.errors import ConfigError
from kt_engine.util.clock import local_time
from kt_engine.util.decoding import NO_TEXT, decode
from kt_gateway.cli.terminal.account import launch_of
from kt_gateway.cli.terminal.chats import TerminalChat, TerminalChats
from kt_gateway.cli.terminal.controller import Screen, TerminalController, new_chat
from kt_gateway.cli.terminal.display import Notice, safe
from kt_gateway.cli.terminal.open_session import Attendance
from kt_gateway.cli.terminal.plain import Script, plain
from kt_gateway.config.load import Config
from kt_gateway.db.storage import open_store

_NO_SESSIONS = "there is no terminal session in {}. `kt run` begins one"
_SHORT_ID = 8
_Choice = Callable[[TerminalChats], Awaitable[TerminalChat]]


@dataclass(frozen=True, slots=True)
class Options:
    text: str | None
    mode: str
    llm: str | None
    pwd: Path | None
    allowed: list[str]
    sandbox: bool


async def run(creature: str, options: Options, config: Config) -> int:
    folder = options.pwd or Path()
    launch = launch_of(config, creature, folder, options.llm, options.sandbox)

    async def begin(_: TerminalChats) -> TerminalChat:
        return new_chat(launch)

    if (task := _task(options.text)) == "":
        raise ConfigError("there is nothing to answer. Give `-p TEXT`, or pipe some text in")
    return await _converse(begin, task, options, config)


async def resume(id: str | None, options: Options, config: Config) -> int:
    """Resume a session, by default the latest. The options replace those that it began with."""

    async def find(chats: TerminalChats) -> TerminalChat:
        if not (found := await chats.latest(1) if id is None else [await chats.find(id)]):
            raise ConfigError(_NO_SESSIONS.format(config.data_dir))
        was = found[0].launch
        folder = str(options.pwd.expanduser().resolve()) if options.pwd else was.folder
        llm, sandbox = options.llm or was.llm, options.sandbox or was.sandbox
        return replace(found[0], launch=replace(was, folder=folder, llm=llm, sandbox=sandbox))

    return await _converse(find, _task(options.text), options, config)


async def listing(config: Config) -> str:
    async with open_store(config) as store:
        if not (chats := await TerminalChats(store, config.data_dir).latest(20)):
            raise ConfigError(_NO_SESSIONS.format(config.data_dir))
    lines = [
        f"{(chat.session or '')[:_SHORT_ID]}"
        f"  {local_time(chat.updated_at):%d %b %H:%M}"
        f"  {chat.launch.folder}  {chat.title or '(untitled)'}"
        for chat in chats
    ]
    return safe("\n".join([*lines, "", "`kt resume ID` goes on with one."]))


async def _converse(choose: _Choice, task: str | None, options: Options, config: Config) -> int:
    script, attended = Script(sys.stdout), task is None
    screen = screen_for(options.mode) if attended else script
    async with open_store(config) as store:
        controller = TerminalController(config, store, Attendance(attended, options.allowed))
        _log_to(controller)
        controller.type(task or "")
        # What a creature's own code prints is no part of the answer.
        with nullcontext() if attended else redirect_stdout(sys.stderr):
            await controller.run(await choose(controller.chats), screen)
    if attended and controller.session:
        print(f"To go on: kt resume {controller.session[:_SHORT_ID]}")
    return script.status


def _task(text: str | None) -> str | None:
    """Return the prompt from `-p` and any pipe, or None if there is a person to talk to."""
    if not sys.stdin or sys.stdin.isatty():
        return text.strip() if text is not None else None
    if not (decoded := decode(sys.stdin.buffer.read())):
        raise ConfigError(
            f"what was piped in is not text: {NO_TEXT}."
            " Convert it to UTF-8, or name the file in `-p` instead"
        )
    piped = decoded.text.replace("\r\n", "\n")
    return "\n\n".join(part.strip("\n") for part in (text or "", piped) if part.strip())


def screen_for(mode: str) -> Screen:
    if mode == "tui" and not find_spec("textual"):
        raise ConfigError("`--mode tui` needs Textual. Install kt-gateway with its `tui` extra")
    if mode == "plain" or not sys.stdout.isatty() or os.environ.get("TERM") == "dumb":
        return plain
    if mode == "tui":
        from kt_gateway.cli.terminal.tui.app import tui

        return tui
    from kt_gateway.cli.terminal.prompt import prompt

    return prompt


def _log_to(controller: TerminalController) -> None:
    """Written straight to the terminal, a warning would tear the screen."""
    loop = asyncio.get_running_loop()

    class ToScreen(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            is_retry = record.name.startswith("kt_engine.models.")  # the turn tells how it ends
            notice = Notice(self.format(record), "hint" if is_retry else "warning")
            if not loop.is_closed():
                loop.call_soon_threadsafe(controller.show, notice)

    handlers = [ToScreen()]
    logging.basicConfig(level=logging.WARNING, format="%(message)s", handlers=handlers, force=True)
    logging.captureWarnings(True)
    logging.getLogger("kt_engine.turn.worker").setLevel(logging.ERROR)  # the feed tells of these
