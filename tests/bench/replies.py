"""The gateway beside a bare relay, with emulated Telegram and an instant model.

The two run in turn, several times over, since only their ratio says much on a busy machine.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import psutil

from tests.emulators.models import ChatApi, says
from tests.emulators.telegram import Telegram
from tests.end_to_end.process import COMMAND, write_config
from tests.waiting import until

CHATS, WAVES, SINGLES = 100, 5, 100
ANSWER = "Here is a short answer."
FIGURES = {
    "latency": "message to reply, median (ms)",
    "cpu": f"CPU per turn, {CHATS} new chats at once (ms)",
    "rate": "turns a second, same run",
    "memory": "idle memory (MB)",
    "start": "start to first reply (s)",
}


def floor(folder, telegram, model):
    relay = Path(__file__).with_name("relay.py")
    return [sys.executable, relay, telegram.url, telegram.token, f"{model.url}/v1", model.key]


def gateway(folder, telegram, model, **sections):
    account = telegram.config() | {"allow": "*", "pacing": False}
    models = {"default": model.config()}
    write_config(folder, models=models, platforms={"telegram": account}, **sections)
    return [COMMAND, "serve", "--log-level", "error"]


@asynccontextmanager
async def spawned(command, folder):
    child = await asyncio.create_subprocess_exec(
        *command, cwd=folder, stdout=asyncio.subprocess.DEVNULL
    )
    try:
        yield psutil.Process(child.pid)
    finally:
        child.kill()
        await child.wait()


def cpu_of(*processes):
    family = [kin for process in processes for kin in (process, *process.children(recursive=True))]
    return sum(sum(kin.cpu_times()[:4]) for kin in family)


async def measure(subject, folder, servers=()):
    async with Telegram() as telegram, ChatApi() as model:
        model.respond, model.apart = lambda request: says(ANSWER), False
        replies = asyncio.Queue()
        telegram.on_post = replies.put_nowait

        async def exchange(users):
            began = time.perf_counter()
            for user in users:
                await telegram.say(str(user), telegram.dm(user), "Hello there")
            async with asyncio.timeout(60):
                for _ in users:
                    assert (await replies.get()).text == ANSWER
            return time.perf_counter() - began

        async with spawned(subject(folder, telegram, model), folder) as process:
            start = await exchange([1])
            await asyncio.sleep(1)
            memory = process.memory_info().rss / 2**20
            singles = []
            for number in range(SINGLES):
                await until(lambda: telegram.connected)
                await asyncio.sleep(0.02)
                singles.append(await exchange([10 + number % 10]))
            before, seconds, theirs = cpu_of(process), 0, cpu_of(*servers)
            for wave in range(1, WAVES + 1):
                seconds += await exchange(range(1000 * wave, 1000 * wave + CHATS))
                await asyncio.sleep(0.3)  # what follows a reply costs CPU too
            cpu, theirs = cpu_of(process) - before, cpu_of(*servers) - theirs
        assert not telegram.violations and not model.violations and replies.empty()
    turns = CHATS * WAVES
    return {
        "latency": statistics.median(singles) * 1000,
        "cpu": cpu / turns * 1000,
        "servers": theirs / turns * 1000,
        "rate": turns / seconds,
        "memory": memory,
        "start": start,
    }


async def main(rounds=7):
    runs = {floor: [], gateway: []}
    for _ in range(rounds):
        for subject, results in runs.items():
            with tempfile.TemporaryDirectory() as folder:
                results.append(await measure(subject, Path(folder)))
    print(f"{f'median of {rounds} rounds':44}{'floor':>8}{'gateway':>9}{'ratio':>7}")
    for key, label in FIGURES.items():
        bare, ours = (statistics.median(run[key] for run in results) for results in runs.values())
        print(f"{label:44}{bare:8.1f}{ours:9.1f}{ours / bare:7.2f}")
