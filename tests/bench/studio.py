"""Studio's pages over a full store. `python -m tests.bench.studio` runs this alone."""

import asyncio
import random
import statistics
import tempfile
import time
from datetime import datetime, timedelta
from pathlib import Path

import aiohttp
import psutil

from kt_engine.models.messages import AssistantMessage, ToolCall, Usage
from kt_engine.session import events
from kt_engine.session.inputs import Message
from kt_engine.session.parties import Audience, Principal
from kt_engine.store.database import Statement
from kt_engine.store.search.indexing import index_rows
from kt_engine.util.clock import Clock
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.people import People, first_person_id
from kt_gateway.db.spending import BudgetKey, Spending
from tests.bench.search import WORDS, ZIPF
from tests.end_to_end.process import Process, write_config

SESSIONS, PEOPLE, LONGEST, CHILDREN, SCHEDULES = 10_000, 1000, 20_000, 500, 100
LIMIT_MS, ROUNDS, TOKEN = 200, 9, "the-benchmarks-token"
USAGE = Usage(2000, 200, usd=0.01)
PAGES = (
    "/",
    "/?span=month",
    "/sessions",
    "/sessions?creature=assistant",
    "/sessions?session=long",
    "/sessions?q=w1",
    "/sessions?q=w900+w40",
    "/sessions?q=w1&session=long",
    "/sessions/s5000",
    "/sessions/long",
    "/sessions/long?at=10000",
    "/sessions/long?since=1",
    "/creatures",
    "/creatures/assistant",
    "/schedules",
    "/schedules/job0",
    "/approvals",
    "/people",
    "/chat",
    "/terrarium",
    "/members",
    "/account",
)
DOWNLOADS = ("/sessions/long/export?format=md", "/sessions/long/export?format=jsonl")
chance = random.Random(1)


def text(words):
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=words))


def turn(person):
    """Seven events, with a tool's result of 200 words."""
    call = ToolCall("c", "read", '{"path": "notes.md"}')
    yield events.TurnStarted(person, None, "")
    yield events.MessageHeard(Message(text(12), person))
    yield events.ModelAnswered(AssistantMessage("", (call,)), "m", USAGE)
    yield events.ToolStarted("c", "read")
    yield events.ToolFinished("c", "read", events.Outcome.OK, text(200))
    yield events.ModelAnswered(AssistantMessage(text(40)), "m", USAGE)
    yield events.TurnFinished("done")


async def add_session(store, name, user, turns, parent=None):
    person = Principal("person", first_person_id("telegram", user), f"User {user}", user)
    origin = [name, "telegram", user, "", "", person.id, text(6)]
    await store.database.commit(
        store.sessions.create(name, "assistant", "gateway", Audience("person", person.id), parent),
        Statement("INSERT INTO session_origins VALUES (?, ?, ?, ?, ?, ?, ?)", origin),
    )
    logged = (event for _ in range(turns) for event in turn(person))
    entries = [events.LogEntry(n, time.time(), event) for n, event in enumerate(logged, 1)]
    rows = [row for entry in entries for row in index_rows(name, entry)]
    await store.log.append(await store.sessions.get(name), entries, after=0, turn=None, rows=rows)


async def fill(store):
    """Everyone has spent something on each of 30 days, and no quarter of an hour was quiet."""
    database, users = store.database, [str(number) for number in range(PEOPLE)]
    await database.commit(*(row for user in users for row in People(store).meet("telegram", user)))
    for first in range(0, SESSIONS, PEOPLE):
        await asyncio.gather(*(add_session(store, f"s{first + int(u)}", u, 1) for u in users))
    await add_session(store, "long", "0", LONGEST // 7 + 1)
    await asyncio.gather(*(add_session(store, f"c{n}", "0", 1, "long") for n in range(CHILDREN)))
    for day in (datetime.now().astimezone().date() - timedelta(back) for back in range(30)):
        budget_keys = (
            [
                BudgetKey("per_user", first_person_id("telegram", u)),
                BudgetKey("per_chat", u),
                BudgetKey("total"),
            ]
            for u in users
        )
        await database.commit(*(Spending(database).add(each, day, USAGE) for each in budget_keys))
    now = int(time.time()) // 900
    sql = "INSERT INTO turn_totals VALUES (?, 9, 1, 8, 20, 5, 900, 1, 0)"
    await database.commit(*(Statement(sql, [(now - back) * 900]) for back in range(96 * 365)))


async def measure(gateway, path):
    """Prints a row, and returns the slowest time. The first request compiles its templates."""
    process, times, spent = psutil.Process(gateway.process.pid), [], []
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {TOKEN}"}) as http:
        for _ in range(ROUNDS + 1):
            began = time.perf_counter()
            async with http.get(gateway.url + path) as response:
                size = len(await response.read()) / 1000
                assert response.status == 200, path
            times.append((time.perf_counter() - began) * 1000)
            spent.append(sum(process.cpu_times()[:2]) * 1000)
    cpu = (spent[-1] - spent[0]) / ROUNDS
    figures = times[0], statistics.median(times[1:]), max(times[1:]), cpu, size
    print(f"{path:38}" + "".join(f"{figure:7.0f}" for figure in figures))
    return max(times)


async def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs = {f"job{n}": {"cron": "0 9 1 1 *", "prompt": "Report"} for n in range(SCHEDULES)}
        creatures = {"assistant": "@builtin/assistant"}
        write_config(folder, http={"port": 0, "token": TOKEN}, creatures=creatures, schedules=jobs)
        async with DataFolder(folder / "data").store(Clock()) as store:
            await fill(store)
        gateway = await Process(folder).start()
        try:
            print(f"{'milliseconds':38}{'first':>7}{'median':>7}{'worst':>7}{'CPU':>7}{'KB':>7}")
            slowest = max([await measure(gateway, path) for path in PAGES])
            for path in DOWNLOADS:
                await measure(gateway, path)
        finally:
            await gateway.kill()
    print(f"The slowest answer for a page took {slowest:.0f} ms. The limit is {LIMIT_MS} ms.")


if __name__ == "__main__":
    asyncio.run(main())
