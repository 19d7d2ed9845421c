"""Signed deliveries a second that the real process stores, with their turns held.

It is killed at the last answer, and each run that it acknowledged is looked for in its database.
"""

import asyncio
import json
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import aiohttp
import psutil

from tests.end_to_end.process import Process, write_config
from tests.gateway.webhooks.sending import from_github, hook

DELIVERIES, CONNECTIONS = 10_000, 64
HOOK = hook(
    verify="github",
    when='headers["x-github-event"] == "issues"',
    prompt="Issue {{ body.issue.number }}: {{ body.issue.title }}\n{{ body.issue.body }}",
    session="issue-{{ body.issue.number }}",
    deliver_to="web:operator",
    max_concurrent=0,
    max_backlog=2 * DELIVERIES,
)


def delivery(number):
    issue = {"number": number, "title": "The export is empty", "body": "Steps to see it. " * 30}
    repository = {f"field_{n}_url": f"https://forge.example/owner/name/{n}" for n in range(30)}
    body = json.dumps({"action": "opened", "issue": issue, "repository": repository}).encode()
    return body, from_github(body, "issues", f"d-{number}")


async def flood(url, deliveries):
    """Returns how long each run took to be acknowledged."""
    waiting, answers = iter(deliveries), {}

    async def sender(http):
        for body, headers in waiting:
            began = time.perf_counter()
            async with http.post(url, data=body, headers=headers) as response:
                assert response.status == 202, await response.text()
                answers[(await response.json())["run"]] = time.perf_counter() - began

    async with aiohttp.ClientSession() as http:
        await asyncio.gather(*(sender(http) for _ in range(CONNECTIONS)))
    return answers


async def webhook_figures():
    deliveries = [delivery(number) for number in range(DELIVERIES)]
    with tempfile.TemporaryDirectory() as name:
        write_config(folder := Path(name), webhooks={"github": HOOK})
        gateway = Process(folder)
        try:
            process = psutil.Process((await gateway.start()).process.pid)
            idle, began = sum(process.cpu_times()[:2]), time.perf_counter()
            answers = await flood(f"{gateway.url}/hooks/github", deliveries)
            seconds, cpu = time.perf_counter() - began, sum(process.cpu_times()[:2]) - idle
        finally:
            await gateway.kill()
        with closing(sqlite3.connect(folder / "data" / "gateway.db")) as database:
            stored = {
                id for (id,) in database.execute("SELECT id FROM runs WHERE status = 'queued'")
            }
    assert len(stored) == DELIVERIES and stored == answers.keys()
    return {
        "webhooks stored a second": DELIVERIES / seconds,
        "CPU per webhook (ms)": cpu / DELIVERIES * 1000,
        "webhook to its 202, median (ms)": statistics.median(answers.values()) * 1000,
    }


if __name__ == "__main__":
    for label, value in asyncio.run(webhook_figures()).items():
        print(f"{label:52}{value:9.2f}")
