"""Figures for the engine alone, on a database file and the emulated model."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from kt_engine.models.messages import AssistantMessage, Usage
from kt_engine.session.events import (
    LogEntry,
    MessageHeard,
    ModelAnswered,
    TurnFinished,
    TurnStarted,
)
from kt_engine.session.inputs import Message
from tests.emulators.models import ChatApi, calls, says
from tests.engine.harness import ANA, ROOM, Bench


async def five_sub_agents(bench, model):
    async def respond(request):
        if request.system.startswith("You shorten"):
            await asyncio.sleep(1)
        elif request.messages[-1][0] == "user":
            return sum((calls("summarize", task=str(n)) for n in range(5)), says())
        return says("Done.")

    model.respond = respond
    began = time.perf_counter()
    await bench.say("go")
    assert (await bench.ended()).status == "done" and len(model.requests) == 7
    return time.perf_counter() - began


async def session_of(store, name, events):
    turn = [
        TurnStarted(ANA, None, ""),
        MessageHeard(Message("What about this?", ANA)),
        MessageHeard(Message("And this?", ANA)),
        ModelAnswered(AssistantMessage("Here is a short answer."), "m", Usage()),
        TurnFinished("done"),
    ]
    await store.database.commit(store.sessions.create(name, "c", "test", ROOM))
    entries = [LogEntry(n + 1, 0, turn[n % len(turn)]) for n in range(events)]
    await store.log.append((await store.log.claim(name)).session, entries, after=0, turn=None)


async def forks(bench, model):
    """Each size's median time to fork, and from then to the fork's first request."""
    store, sizes, asked = bench.store, {"short": 10, "long": 5000}, asyncio.Event()
    model.respond = lambda request: asked.set() or says("ok")
    times = {name: [] for name in sizes}
    for name, events in sizes.items():
        await session_of(store, name, events)
    for number in range(21):
        for name in sizes:
            fork, began = f"{name}{number}", time.perf_counter()
            await store.database.commit(*store.sessions.fork(fork, name))
            forked = time.perf_counter()
            asked.clear()
            await bench.say("aside", session=fork)
            await asked.wait()
            times[name].append((forked - began, time.perf_counter() - forked))
            await asyncio.sleep(0.05)
    return [
        [statistics.median(part) * 1000 for part in zip(*pairs, strict=True)]
        for pairs in times.values()
    ]


async def engine_figures():
    with tempfile.TemporaryDirectory() as folder:
        async with ChatApi() as model:
            bench = Bench(Path(folder), model)
            await bench.start(creature=bench.creature(subagents=["summarize"]))
            bench.engine.models.get("default")
            together = await five_sub_agents(bench, model)
            (short, short_request), (long, long_request) = await forks(bench, model)
            await bench.stop()
    return {
        "five sub-agents of one second each (s)": together,
        "forking 10 events (ms)": short,
        "forking 5,000 events (ms)": long,
        "  ratio": long / short,
        "from there to the fork's request, 10 events (ms)": short_request,
        "from there to the fork's request, 5,000 events (ms)": long_request,
    }
