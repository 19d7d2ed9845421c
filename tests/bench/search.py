"""Search over a million events. `python -m tests.bench.search` runs this alone."""

import asyncio
import itertools
import random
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
from kt_engine.session.parties import Audience
from kt_engine.store.search.fts import scrub
from kt_engine.store.search.indexing import index_rows
from kt_engine.store.search.scope import SearchScope
from kt_engine.store.search.words import search
from kt_engine.store.sqlite import Sqlite
from kt_engine.store.store import Store
from kt_engine.tools.memory.hybrid import hybrid_search
from tests.engine.harness import ANA

WORDS = [f"w{rank}" for rank in range(1, 50_001)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
SESSION_EVENTS = 400
BUSY, QUIET, EARLY = (Audience("person", name) for name in ("busy", "quiet", "early"))


def audience_of(session, sessions):
    """One has a tenth of all events, one a hundredth, and one only the very oldest."""
    if session < sessions // 100:
        return EARLY
    if session % 10 == 0:
        return BUSY
    return QUIET if session % 100 == 1 else Audience("person", f"p{session % 997}")


async def fill(store, events):
    """Turns of four events, with 12 words in a message and 40 in an answer."""
    chance, sessions = random.Random(1), events // SESSION_EVENTS

    def text(words):
        return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=words))

    def turn():
        yield TurnStarted(ANA, None, "")
        yield MessageHeard(Message(text(12), ANA))
        yield ModelAnswered(AssistantMessage(text(40)), "m", Usage())
        yield TurnFinished("done")

    for number in range(sessions):
        name, audience = f"s{number}", audience_of(number, sessions)
        await store.database.commit(store.sessions.create(name, "c", "test", audience))
        logged = (event for _ in range(SESSION_EVENTS // 4) for event in turn())
        entries = [LogEntry(position, 0, event) for position, event in enumerate(logged, 1)]
        rows = [row for entry in entries for row in index_rows(name, entry)]
        session = await store.sessions.get(name)
        await store.log.append(session, entries, after=0, turn=None, rows=rows)


async def milliseconds(function, *arguments):
    times = []
    for _ in range(7):
        began = time.perf_counter()
        await function(*arguments)
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000


async def measure(store):
    queries = {"common word": "w1", "rare word": "w9000", "phrase": '"w1 w2"'}
    queries["phrase that is rare, of common words"] = '"w1 w2 w1 w3 w2"'
    scopes = {"all sessions": SearchScope(None)} | {
        f"the {audience.id} person": SearchScope.of_conversation((audience,), "c", None)
        for audience in (BUSY, QUIET, EARLY)
    }
    figures = {}
    for (place, scope), (kind, query) in itertools.product(scopes.items(), queries.items()):
        assert "rare" in kind or await search(store, query, scope)
        figures[f"search, {place}, {kind} (ms)"] = await milliseconds(search, store, query, scope)
    figures["search_memory, the busy person, a question of six words (ms)"] = await milliseconds(
        hybrid_search, store, "w1 w4 w30 w200 w900 w9000", scopes["the busy person"], None
    )
    return figures


async def search_figures(events=1_000_000):
    with tempfile.TemporaryDirectory() as folder:
        store = await Store.open(await Sqlite.open(Path(folder) / "search.db"))
        await fill(store, events)
        figures = await measure(store)
        await store.database.commit(store.sessions.delete("s0"))
        began = time.perf_counter()
        await scrub(store.database)
        figures["scrubbing the files after a deletion (s)"] = time.perf_counter() - began
        await store.database.close()
    return figures


if __name__ == "__main__":
    for name, figure in asyncio.run(search_figures()).items():
        print(f"{name:75} {figure:7.1f}")
