"""A real server on a free loopback port, which can be stopped, killed or frozen.

A subclass gives `command()` and `answers()`. It comes back on the same port with its data.
"""

import asyncio
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.ports import free_port
from tests.waiting import until


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Server:
    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="kt-test-"))
        self.port = free_port()
        self.process = None
        self.user = {}

    @classmethod
    @contextmanager
    def running(cls, **options):
        server = cls(**options)
        try:
            asyncio.run(server.start())
            yield server
        finally:
            asyncio.run(server.stop())
            shutil.rmtree(server.folder)

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    async def start(self):
        """Whatever state it was in, it answers once this returns."""
        self.thaw()
        log = self.folder / "log"
        if not self.is_running:
            with log.open("a") as output:
                self.process = subprocess.Popen(
                    self.command(), cwd=self.folder, stdout=output, stderr=output, **self.user
                )

        async def ready():
            assert self.is_running, log.read_text()
            return await self.answers() or await asyncio.sleep(0.05)

        await until(ready, timeout=60)

    async def stop(self):
        self.thaw()
        if self.is_running:
            self.process.send_signal(signal.SIGINT)
            try:
                await asyncio.to_thread(self.process.wait, 15)
            except subprocess.TimeoutExpired:
                await self.kill()

    async def kill(self):
        family = self._family()
        signal_all(family, signal.SIGKILL)
        if family:
            await asyncio.to_thread(self.process.wait)

    def freeze(self):
        signal_all(self._family()[:1], signal.SIGSTOP)  # first, so that it has no more children
        signal_all(self._family(), signal.SIGSTOP)

    def thaw(self):
        signal_all(self._family(), signal.SIGCONT)

    def _family(self):
        if not self.is_running:
            return []
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]
