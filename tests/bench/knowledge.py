"""The real process with 5,000 pages of knowledge: indexing, a restart, and what a search adds.

`python -m tests.bench.knowledge` times the search alone, on SQLite and on PostgreSQL.
"""

import asyncio
import itertools
import json
import os
import random
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import psutil

from kt_engine.tools.knowledge.base import KnowledgeBase
from kt_engine.tools.knowledge.indexer import Indexer
from kt_engine.tools.knowledge.settings import SourceSettings
from kt_engine.tools.knowledge.sources import FolderSource
from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.storage import postgres_store
from tests.bench.replies import cpu_of
from tests.bench.scale import rig
from tests.cluster.servers import PostgresServer

PAGES, VOCABULARY, QUESTIONS = 5000, 50_000, 100
COMMONEST = """
the of and to a in is that for it as with was on be by at this are or from an not but which you have
"""
# Each question comes from a person of its own, so that no turn has a history.
READERS = range(1000, 1000 + QUESTIONS + 1)
OTHERS = itertools.count(100_000)


def write_pages(folder, pages=PAGES):
    """Five sections to a page, in words of Zipf's distribution. Returns questions about them."""
    chance, questions = random.Random(1), []
    syllables = [first + second for first in "bcdfglmnprstv" for second in "aeiou"]
    words = COMMONEST.split() + [
        "".join(chance.choices(syllables, k=chance.randint(2, 4)))
        + chance.choice(["", "", "s", "ed", "ing"])
        for _ in range(VOCABULARY)
    ]
    zipf = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))

    def text(count):
        return " ".join(chance.choices(words, cum_weights=zipf, k=count))

    for number in range(pages):
        sections = [f"## {text(3)}\n\n{text(70)}.\n\n{text(70)}." for _ in range(5)]
        (file := folder / f"{number // 100}" / f"{number}.md").parent.mkdir(exist_ok=True)
        file.write_text("\n\n".join([f"# {text(4)}", *sections]))
        questions.append(" ".join(chance.sample(sections[2].split()[-70:], 10)) + "?")
    return chance.sample(questions, len(READERS))


def stored(folder, sql):
    with closing(sqlite3.connect(DataFolder(folder / "data").database)) as database:
        return database.execute(sql).fetchone()[0]


def gateway_with_knowledge(folder):
    """The readers reach a creature with the pages, and the rest the same one without them."""
    creatures = {"helper": {"knowledge": [str(folder / "docs")]}, "assistant": {}}
    for name, keys in creatures.items():
        (folder / name).mkdir(exist_ok=True)
        config = {"base_config": "@builtin/assistant", "name": name} | keys
        (folder / name / "config.yaml").write_text(json.dumps(config))
    return rig(
        folder,
        creatures={name: str(folder / name) for name in creatures},
        routes=[{"creature": "helper", "who": [*READERS]}, {"creature": "assistant"}],
    )


async def chat(on):
    await asyncio.sleep(0.1)
    return await on.ask(next(OTHERS), "Hello there")


async def indexing(on, folder, began):
    during = []
    while stored(folder, "SELECT count(*) FROM knowledge_pages") < PAGES:
        during.append(await chat(on))
    seconds, cpu = time.perf_counter() - began, cpu_of(psutil.Process(on.gateway.process.pid))
    after = [await chat(on) for _ in range(20)]
    return {
        "passages": stored(folder, "SELECT count(*) FROM knowledge_passages"),
        f"from the start until {PAGES:,} pages are indexed (s)": seconds,
        "  the gateway's CPU, with its start and those chats (s)": cpu,
        "  another creature's reply meanwhile, median (ms)": statistics.median(during),
        "  at worst (ms)": max(during),
        "  afterwards, median (ms)": statistics.median(after),
    }


async def turns(on, questions):
    """The two creatures are asked each question in turn."""
    process, with_it, without = psutil.Process(on.gateway.process.pid), [], []
    brought = 0
    for reader, question in zip(READERS[1:], questions, strict=True):
        for user, results in ((next(OTHERS), without), (reader, with_it)):
            before = sum(process.cpu_times()[:2])
            wait = await on.ask(user, question)
            await asyncio.sleep(0.02)  # What follows a reply costs CPU too.
            results.append((wait, (sum(process.cpu_times()[:2]) - before) * 1000))
        brought += "[1] " in on.model.requests[-1].messages[-1][1]
    (waits, cpu), (plain_waits, plain_cpu) = zip(*with_it, strict=True), zip(*without, strict=True)
    plain = statistics.median(plain_waits)
    return {
        f"of {len(questions)} questions, those that brought passages": brought,
        "a reply without knowledge, median (ms)": plain,
        "  what knowledge adds (ms)": statistics.median(waits) - plain,
        "  what it adds in CPU, mean (ms)": statistics.mean(cpu) - statistics.mean(plain_cpu),
    }


async def knowledge_figures():
    with tempfile.TemporaryDirectory() as scratch:
        (docs := (folder := Path(scratch)) / "docs").mkdir()
        first, *questions = write_pages(docs)
        files = list(docs.glob("*/*.md"))
        figures = {"a page, mean (KB)": statistics.mean(f.stat().st_size for f in files) / 1000}
        began = time.perf_counter()
        async with gateway_with_knowledge(folder) as on:
            figures |= await indexing(on, folder, began)
        for file in files:
            change_unseen(file)
        digests = (
            "SELECT group_concat(digest) FROM (SELECT digest FROM knowledge_pages ORDER BY id)"
        )
        before, began = stored(folder, digests).split(","), time.perf_counter()
        async with gateway_with_knowledge(folder) as on:
            await on.ask(READERS[0], first)
            figures["from a restart to the first answer (s)"] = time.perf_counter() - began
            figures |= await turns(on, questions)
        after = stored(folder, digests).split(",")
        figures["pages read again after the restart"] = sum(map(str.__ne__, before, after))
    return figures


def change_unseen(file):
    """Keeps its size and time, so that its stored digest changes only if it is read again."""
    stat = file.stat()
    file.write_bytes(file.read_bytes()[:-1] + b"!")
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))


async def search_figures(store, docs, questions):
    source, began = FolderSource(SourceSettings(path="."), str(docs)), time.perf_counter()
    await Indexer(store, source).sync()
    seconds, base, waits = time.perf_counter() - began, KnowledgeBase([source], 4000), []
    for question in questions:
        began = time.perf_counter()
        assert (await base.search(store, question)).excerpts
        waits.append((time.perf_counter() - began) * 1000)
    return f"indexing {seconds:.1f} s, a search {statistics.median(waits):.1f} ms (median)"


async def on_both_databases(server):
    with tempfile.TemporaryDirectory() as scratch:
        (docs := Path(scratch, "docs")).mkdir()
        questions = write_pages(docs)
        async with DataFolder(Path(scratch, "data")).store() as store:
            print("SQLite:", await search_figures(store, docs, questions), flush=True)
        async with postgres_store(await server.new_database()) as store:
            print("PostgreSQL:", await search_figures(store, docs, questions))


if __name__ == "__main__":
    with PostgresServer.running() as server:
        asyncio.run(on_both_databases(server))
