"""How long a bystander waits for replies while someone is erased from a 1 GB database."""

import asyncio
import itertools
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from kt_gateway.db.data_folder import DataFolder
from kt_gateway.db.people import first_person_id
from tests.bench.replies import ANSWER, gateway, spawned
from tests.bench.search import SESSION_EVENTS, fill
from tests.disk import has_text
from tests.emulators.models import ChatApi, says
from tests.emulators.telegram import Telegram

LEAVER, SECRET = "7", "zebracorn"
SEEDS, LONG_SESSION = 50, 100_000

_SESSION = """
INSERT INTO sessions (id, creature, host, audience_kind, audience_id, created_at, updated_at)
VALUES (?, 'assistant', 'gateway', 'person', ?, 0, 0) ON CONFLICT DO NOTHING
"""
_EVENTS = """
INSERT INTO events (session, position, kind, version, body, at)
SELECT :copy, position + :after, kind, version, replace(body, ' w3 ', :word), at
FROM events WHERE session = :seed
"""
_PASSAGES = """
INSERT INTO passages
SELECT copy.id, :copy, copy.position, 'person:' || :person, undoable, size,
    replace(terms, ' w3 ', :word)
FROM events seed CROSS JOIN passages ON passages.id = seed.id
CROSS JOIN events copy ON copy.session = :copy AND copy.position = seed.position + :after
WHERE seed.session = :seed
"""


def multiply(file, size):
    """Copies the first sessions until the file is that large. The leaver's lies among them."""
    leaver, after, number = first_person_id("telegram", LEAVER), 0, 0
    with closing(sqlite3.connect(file)) as database:
        database.executescript("PRAGMA synchronous=OFF; PRAGMA secure_delete=ON")
        while file.stat().st_size < size:
            number += 1
            values = {"copy": f"c{number}", "person": f"p{number}", "after": 0, "word": " w3 "}
            if number % 10 == 0 and after < LONG_SESSION:
                values = {"copy": "long", "person": leaver, "after": after, "word": f" {SECRET} "}
                after += SESSION_EVENTS
            with database:
                database.execute(_SESSION, [values["copy"], values["person"]])
                for sql in (_EVENTS, _PASSAGES):
                    database.execute(sql, values | {"seed": f"s{number // 10 % SEEDS}"})
    return after


async def erase_figures(size=10**9):
    with tempfile.TemporaryDirectory() as scratch:
        data = DataFolder(Path(scratch, "data"))
        async with data.store() as store:
            await fill(store, SEEDS * SESSION_EVENTS)
        events = multiply(data.database, size)
        figures = {"database (MB)": data.database.stat().st_size / 1e6}
        figures["events in the erased session"] = events
        assert has_text(data.database, SECRET)
        figures |= await measure(Path(scratch))
        assert not any(has_text(file, SECRET) for file in data.path.glob("gateway.db*"))
    return figures


async def measure(folder):
    async with Telegram() as telegram, ChatApi() as model:
        model.respond = lambda request: says(ANSWER)
        posts = defaultdict(asyncio.Queue)
        bystanders = (str(1000 + number // 10) for number in itertools.count())  # within budget
        telegram.on_post = lambda post: posts[post.place].put_nowait(post.text)

        async def wait_for(user, text, answer):
            began = time.perf_counter()
            await telegram.say(user, telegram.dm(user), text)
            async with asyncio.timeout(1800):
                while answer not in await posts[telegram.dm(user)].get():
                    pass
            return time.perf_counter() - began

        async def chat():
            await asyncio.sleep(0.1)
            return await asyncio.wait_for(wait_for(next(bystanders), "Hello there", ANSWER), 60)

        command = gateway(folder, telegram, model)
        async with spawned(command, folder):
            before = [await chat() for _ in range(31)][1:]
            erasing = asyncio.create_task(wait_for(LEAVER, "/erase yes", "It is done"))
            during = []
            while not erasing.done():
                during.append(await chat())
    return {
        "from /erase until it is done (s)": erasing.result(),
        "a bystander's reply before it, median (ms)": statistics.median(before) * 1000,
        "replies during it": len(during),
        "a bystander's reply during it, median (ms)": statistics.median(during) * 1000,
        "a bystander's reply during it, slowest (ms)": max(during) * 1000,
    }
