"""`make soak`: one gateway under the chaos run's traffic and faults, never killed, and watched.

A second creature starts shells and has an MCP server that dies, for API callers who may hang up.
"""

import argparse
import asyncio
import re
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import astuple, dataclass, fields
from pathlib import Path

import aiohttp
import psutil
import yaml

from tests.chaos.crowd import SECRET
from tests.chaos.gateways import Gateways
from tests.chaos.round import Round
from tests.emulators.models import ChatApi, calls, says
from tests.samples import TOY

_SPELLS = 20
_KEY = {"Authorization": f"Bearer {SECRET}"}


@dataclass
class Reading:
    megabytes: float
    """Without the pages of files, whose dropping by the kernel would hide growth."""
    tasks: int
    files: int
    """With sockets."""
    threads: int
    children: int


_ALLOWED_GROWTH = Reading(megabytes=3, tasks=3, files=8, threads=2, children=1)


class Soak(Round):
    async def watch(self, minutes):
        """Returns a reading after each spell of traffic, taken when its work is done."""
        async with ChatApi() as model:
            model.respond = self._use_a_process
            await self._begin()
            self._configure(
                creatures={"mechanic": self._mechanic(model)},
                http={"token": SECRET},
                sandbox="off",
                budgets={"per_user": "off", "per_webhook": "off"},
            )
            await self._gateways.start(self._folder, cold=True)
            await self._connected()
            errands, readings = asyncio.create_task(self._run_errands()), []
            for _ in range(_SPELLS):
                self._documents.revise()
                await self._spell(minutes * 60 / _SPELLS)
                await self._settle()
                readings.append(await self._read())
                print(f"{len(self._records.asks):6,} inputs: {readings[-1]}")
            errands.cancel()
            print(f"{len(model.requests):,} model requests were for API callers")
            sign_ins, thumbs = self._records.sign_ins.total(), len(self._records.thumbs)
            print(f"People signed in {sign_ins:,} times, and gave {thumbs:,} thumbs")
            return readings, await self._end()

    async def _spell(self, seconds):
        end = time.monotonic() + seconds
        self._actor.faulty = self._weather.faulty = True
        async with asyncio.TaskGroup() as callers:
            while time.monotonic() < end:
                await self._crowd.act()
                if self._chance.random() < 0.3:
                    await self._raters.act()
                await self._weather.disturb()
                if self._chance.random() < 0.15:
                    callers.create_task(self._call_the_api())
                await asyncio.sleep(0.08)
        self._actor.faulty = self._weather.faulty = False

    async def _call_the_api(self):
        body = {
            "model": "mechanic",
            "stream": True,
            "messages": [{"role": "user", "content": "Go"}],
        }
        url = f"{self._gateways.url}/v1/chat/completions"
        patience = aiohttp.ClientTimeout(self._chance.choice([0.3, 60, 60]))
        with suppress(TimeoutError):
            async with self._http.post(url, json=body, headers=_KEY, timeout=patience) as response:
                assert response.ok, await response.text()
                await response.read()

    def _use_a_process(self, request):
        if request.messages[-1][0] == "tool":
            return says("Done.")
        steps = [
            calls("bash", command="sleep 0.5; echo done"),
            calls("bash", command="sleep 600 & echo left behind"),
            calls("toy__look"),
            calls("toy__die"),
        ]
        return self._chance.choices(steps, [10, 5, 10, 1])[0]

    def _mechanic(self, model):
        server = {"name": "toy", "command": sys.executable, "args": ["-S", TOY], "expose": "direct"}
        config = {"models": {"default": model.config()}, "tools": "bash", "mcp_servers": [server]}
        (folder := self._folder / "mechanic").mkdir()
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        return str(folder)

    async def _read(self):
        async with self._http.get(f"{self._gateways.url}/metrics", headers=_KEY) as response:
            tasks = re.search(r"(?m)^kt_tasks (\d+)", await response.text())[1]
        process = psutil.Process(self._gateways.pid)
        memory = process.memory_info()
        return Reading(
            round((memory.rss - getattr(memory, "shared", 0)) / 2**20, 1),
            int(tasks),
            process.num_fds(),
            process.num_threads(),
            len(process.children(recursive=True)),
        )


def growth(readings):
    """What is higher in the last quarter than in the second, the first being for warming up."""
    quarter = len(readings) // 4
    columns = zip(*map(astuple, readings), strict=True)
    for field, values, allowed in zip(
        fields(Reading), columns, astuple(_ALLOWED_GROWTH), strict=True
    ):
        before, after = map(statistics.median, (values[quarter : 2 * quarter], values[-quarter:]))
        if after > before + allowed:
            yield f"{field.name} grew from {before} to {after}"


async def main(minutes):
    with tempfile.TemporaryDirectory() as folder:
        async with Gateways() as gateways, Soak.staged(gateways, Path(folder), seed=1) as soak:
            readings, records = await soak.watch(minutes)
    problems = [*growth(readings), *records.mishaps]
    print("\n".join(problems) or "Everything levelled off.")
    return bool(problems)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(asyncio.run(main(parser.parse_args().minutes)))
