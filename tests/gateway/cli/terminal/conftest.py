import asyncio
import fcntl
import os
import pty
import re
import struct
import termios
from contextlib import suppress
from dataclasses import dataclass
from subprocess import PIPE

import pytest

from tests.end_to_end.process import COMMAND, write_config
from tests.waiting import until
from tests.world import WORKER, relay

ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


@dataclass
class Done:
    code: int
    out: str
    err: str


class Tty:
    """The real command, on a real pseudo-terminal."""

    def __init__(self):
        self._master, self.slave = pty.openpty()
        fcntl.ioctl(self.slave, termios.TIOCSWINSZ, struct.pack("4H", 40, 100, 0, 0))
        self._data = b""
        self._seen = 0
        asyncio.get_running_loop().add_reader(self._master, self._read)

    @property
    def raw(self):
        return self._data.decode(errors="replace")

    @property
    def text(self):
        return ESCAPES.sub("", self.raw)

    def press(self, keys):
        os.write(self._master, keys.encode())

    def enter(self, line):
        self.press(f"{line}\r")

    async def shows(self, text):
        """After whatever was last waited for."""
        try:
            await until(lambda: text in self.text[self._seen :], timeout=60)
        except AssertionError:
            raise AssertionError(f"{text!r} never came:\n{self.text[-2000:]}") from None
        self._seen = self.text.index(text, self._seen) + len(text)

    def close(self):
        asyncio.get_running_loop().remove_reader(self._master)
        os.close(self._master)
        os.close(self.slave)

    def _read(self):
        with suppress(OSError):
            self._data += os.read(self._master, 65536)


class Shell:
    def __init__(self, folder, model):
        self.folder, self.model = folder, model
        self.processes, self.ttys = [], []

    def configure(self, **sections):
        models = {"default": self.model.config(retry_policy={"max_retries": 0})}
        write_config(self.folder, **{"models": models, "creatures": {"worker": WORKER}} | sections)

    async def start(self, *arguments, stdin=PIPE, stdout=PIPE, stderr=PIPE, **options):
        env = {**os.environ, "TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        streams = {"stdin": stdin, "stdout": stdout, "stderr": stderr}
        process = await asyncio.create_subprocess_exec(
            COMMAND, *arguments, cwd=self.folder, env=env, **streams, **options
        )
        self.processes.append(process)
        return process

    async def kt(self, *arguments, piped=b""):
        process = await self.start(*arguments)
        out, err = await process.communicate(piped)
        return Done(process.returncode, out.decode(), err.decode())

    async def tty(self, *arguments, **streams):
        self.ttys.append(tty := Tty())
        tty.process = await self.start(
            *arguments,
            **dict.fromkeys(("stdin", "stdout", "stderr"), tty.slave) | streams,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        return tty


@pytest.fixture
async def shell(tmp_path, model):
    model.respond = relay
    (shell := Shell(tmp_path, model)).configure()
    yield shell
    for process in shell.processes:
        if process.returncode is None:
            process.kill()
        await process.wait()
    for tty in shell.ttys:
        tty.close()
