"""Starts the real `serve`, one process at a time, and kills it."""

import asyncio
import json
import os
import signal
import sys
from asyncio.subprocess import PIPE
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


class Gateways:
    def __init__(self, broken=None, more_modules=(), log="serve.log"):
        self._modules, self._log_name = more_modules, log
        self.broken = broken
        """The bug to put in, as a key of `SABOTAGE`."""
        self.pid = self._url = None

    async def __aenter__(self):
        # It reaches only loopback, whatever the machine's proxies and keys.
        kept = ("PATH", "HOME", "LANG", "PYTHONPATH", "TMPDIR")
        env = {name: os.environ[name] for name in kept if name in os.environ}
        command = [sys.executable, "-m", "tests.chaos.nursery", *self._modules]
        self._nursery = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, cwd=ROOT, env=env
        )
        return self

    async def __aexit__(self, *_):
        self._nursery.stdin.close()
        await self._nursery.wait()

    @property
    def url(self):
        """None unless a gateway is serving. Its log may give only its `public_url`."""
        if self.pid and not self._url:
            with self._log.open("rb") as log:
                log.seek(self._log_start)
                is_serving = b"browser: http" in log.read()
            for socket in psutil.Process(self.pid).net_connections("tcp4") if is_serving else ():
                if socket.status == psutil.CONN_LISTEN:
                    self._url = f"http://127.0.0.1:{socket.laddr.port}"
        return self._url

    async def start(self, folder, cold=False):
        self._log = folder / self._log_name
        self._log.touch()
        self._log_start = self._log.stat().st_size
        self.pid = await self._ask(json.dumps([str(folder), self._log_name, cold, self.broken]))

    async def kill(self):
        """Returns whether it was still alive."""
        pid, self.pid, self._url = self.pid, None, None
        os.kill(pid, signal.SIGKILL)  # it is not reaped until we say so, so the id is still its own
        return await self._ask("") == -signal.SIGKILL

    stop = kill
    """Kills all that run, which here is one."""

    async def _ask(self, line):
        self._nursery.stdin.write(f"{line}\n".encode())
        return int(await self._nursery.stdout.readline())
