"""The real `kt-gateway` command, in a process of its own."""

import asyncio
import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import yaml

from tests.databases import cluster_section, require_sqlite
from tests.waiting import until

COMMAND = str(Path(sys.executable).with_name("kt-gateway"))


@dataclass
class Finished:
    code: int
    output: str


def write_config(folder, **sections):
    config = {"data_dir": "data", "http": {"port": 0}, **cluster_section(folder), **sections}
    (folder / "gateway.yaml").write_text(yaml.safe_dump(config, sort_keys=False))


class Process:
    """`kt-gateway serve` in a folder. It can be killed and started again."""

    def __init__(self, folder, *arguments, env=None):
        self.folder = folder
        self.arguments = arguments
        self.env = {**os.environ, "KT_HOME": str(folder / "data"), **(env or {})}
        self.process = None
        self._log = folder / "serve.log"

    @property
    def output(self):
        """Of every start so far."""
        return self._log.read_text() if self._log.exists() else ""

    async def start(self, ready=True):
        require_sqlite("`serve` would need Temporal too, as it has in tests/cluster")
        earlier = len(self.output)
        with self._log.open("a") as log:
            self.process = await self._spawn("serve", *self.arguments, stdout=log)

        def link():
            assert self.process.returncode is None, self.output
            return re.search(r"browser: ((http://[^/]+)\S*)\n", self.output[earlier:])

        self.sign_in_url, self.url = (await until(link, timeout=60)).groups()
        if ready:
            await until(self.is_ready, timeout=60)
        return self

    async def is_ready(self):
        async with aiohttp.ClientSession() as http, http.get(f"{self.url}/readyz") as response:
            return response.ok

    async def kill(self):
        if self.process and self.process.returncode is None:
            self.process.kill()
            await self.process.wait()

    async def restart(self):
        await self.kill()
        await self.start()

    async def run(self, *arguments):
        """Another command, in the same folder."""
        process = await self._spawn(*arguments, stdout=asyncio.subprocess.PIPE)
        try:
            output, _ = await process.communicate()
        finally:
            if process.returncode is None:
                process.kill()
        return Finished(process.returncode, output.decode())

    async def __aenter__(self):
        try:
            return await self.start()
        except BaseException:
            await self.kill()
            raise

    async def __aexit__(self, *_):
        await self.kill()
        print(self.output)  # pytest shows it if the test fails

    def _spawn(self, *arguments, stdout):
        return asyncio.create_subprocess_exec(
            COMMAND,
            *arguments,
            cwd=self.folder,
            env=self.env,
            stdout=stdout,
            stderr=asyncio.subprocess.STDOUT,
        )
