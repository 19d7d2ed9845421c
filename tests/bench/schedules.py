"""What 10,000 stored schedules add to the real process: `python -m tests.bench.schedules`."""

import argparse
import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from kt_engine.config.timing import Cron, next_due
from kt_engine.session.parties import Audience, Principal
from kt_gateway.config.who import AccessSubject
from kt_gateway.db.addresses import Target, dm_address
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.schedules import ChatSchedule, Schedule, ScheduleTable
from tests.end_to_end.process import Process, write_config

COUNT = 10_000
ZONES = ("Europe/Berlin", "America/New_York", "Asia/Tokyo", "Australia/Sydney")
PROMPT = "Sum up what is open, and say what has changed since last time."


def timing(number):
    """Half a year from now, so that none runs meanwhile."""
    month = (time.gmtime().tm_mon + 5) % 12 + 1
    return Cron(f"{number % 60} {number // 60 % 24} * {month} 1-5", ZONES[number % len(ZONES)])


async def none(folder):
    write_config(folder)


async def from_chats(folder):
    write_config(folder)

    def schedule(number):
        user = str(number // 10)
        target = Target(
            dm_address("web", user), AccessSubject(user, (), True), Audience("person", user)
        )
        chat_schedule, cron = (
            ChatSchedule(Principal("person", user, "Ana"), target, PROMPT, ""),
            timing(number),
        )
        return Schedule(
            f"{number:010x}", "assistant", cron, next_due(cron, time.time()), "", chat_schedule
        )

    async with DataFolder(folder / "data").store() as store:
        table = ScheduleTable(store)
        await store.database.commit(*(table.put(schedule(number)) for number in range(COUNT)))


async def from_the_config(folder):
    """With short entries, since a config may have at most 1 MB."""
    given = {
        f"job-{number}": {"cron": cron.line, "prompt": "Sum up."}
        for number, cron in enumerate(map(timing, range(COUNT)))
    }
    write_config(folder, schedules=given)


async def measure(folder):
    """Seconds until it is ready, and megabytes once it is at rest."""
    began = time.perf_counter()
    gateway = await Process(folder).start()
    try:
        seconds = time.perf_counter() - began
        await asyncio.sleep(2)
        return seconds, psutil.Process(gateway.process.pid).memory_info().rss / 2**20
    finally:
        await gateway.kill()


async def main(rounds=3):
    runs = {none: [], from_chats: [], from_the_config: []}
    with tempfile.TemporaryDirectory() as root:
        folders = {prepare: Path(root, prepare.__name__) for prepare in runs}
        for prepare, folder in folders.items():
            folder.mkdir()
            await prepare(folder)
            await measure(folder)  # the first start makes the database
        for _ in range(rounds):
            for prepare, results in runs.items():
                results.append(await measure(folders[prepare]))
    medians = {
        p: [*map(statistics.median, zip(*results, strict=True))] for p, results in runs.items()
    }
    print(f"{f'{COUNT:,} schedules, median of {rounds}':32}start (s)   added  memory (MB)   added")
    for prepare, (seconds, memory) in medians.items():
        more_seconds, more_memory = seconds - medians[none][0], memory - medians[none][1]
        label = prepare.__name__.replace("_", " ")
        print(f"{label:32}{seconds:9.2f}{more_seconds:+8.2f}{memory:13.1f}{more_memory:+8.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    asyncio.run(main(parser.parse_args().rounds))
