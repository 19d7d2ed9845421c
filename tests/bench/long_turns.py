"""Turns of a real size: a long streamed answer, and a turn late in a long conversation."""

import asyncio
import itertools
import random
import statistics
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from tests.bench.replies import cpu_of, floor, gateway, spawned
from tests.emulators.models import ChatApi, says
from tests.emulators.telegram import Telegram
from tests.waiting import until

CHUNKS, EXCHANGES = 400, 200
WORDS = """the our a of to and with for when before after release build deploy server config token
invoice meeting report customer schedule backup database review change error timeout request team
works fails needs takes gives shows keeps checks slowly today again first next last""".split()  # noqa: SIM905
_random = random.Random(1)


def words(count):
    return [f"{word} " for word in _random.choices(WORDS, k=count)]


class Pause(asyncio.Event):
    """With one after each chunk, the chunks arrive apart, at 100 a second."""

    async def wait(self):
        await asyncio.sleep(0.01)


class Meter:
    """Has chats ask a process, and measures the CPU that it takes to answer them."""

    def __init__(self, process, telegram, model):
        self.process, self.telegram, self.model = process, telegram, model
        self.new_users = itertools.count(10_000)

    async def wave(self, users, answer):
        """Returns when each chat shows the whole answer."""
        self.model.respond = lambda request: says(*answer)
        whole = "".join(chunk for chunk in answer if isinstance(chunk, str)).strip()
        posted = self.telegram.posted
        before, question = len(posted), "".join(words(20))
        for user in users:
            await self.telegram.say(str(user), self.telegram.dm(user), question)
        await until(lambda: sum(p.text.strip() == whole for p in posted[before:]) == len(users), 90)
        self.last_request = self.model.requests[-1]
        self.model.requests.clear()

    async def cpu_per_turn(self, waves, answer):
        """In milliseconds."""
        before = cpu_of(self.process)
        for users in waves:
            await self.wave(users, answer())
        await asyncio.sleep(0.3)  # What follows a reply costs CPU too.
        return (cpu_of(self.process) - before) / sum(map(len, waves)) * 1000

    def newcomers(self, waves, chats):
        return [list(itertools.islice(self.new_users, chats)) for _ in range(waves)]


@asynccontextmanager
async def metered(subject):
    with tempfile.TemporaryDirectory() as folder:
        async with (
            Telegram() as telegram,
            ChatApi() as model,
            spawned(subject(Path(folder), telegram, model), folder) as process,
        ):
            model.apart = False
            meter = Meter(process, telegram, model)
            await meter.wave([1], ["Ready."])
            yield meter
    assert not telegram.violations and not model.violations


async def streamed(subject):
    def apart():
        return [part for word in words(CHUNKS) for part in (word, Pause())]

    async with metered(subject) as meter:
        at_once = await meter.cpu_per_turn(meter.newcomers(4, 25), lambda: words(CHUNKS))
        return at_once, await meter.cpu_per_turn(meter.newcomers(1, 20), apart)


async def late_and_first(chats=4, rounds=5):
    """First turns and late ones alternate, and differ only in the history behind them."""

    def answer():
        return ["".join(words(115))]

    def roomy(folder, telegram, model):
        return gateway(folder, telegram, model, budgets={"per_user": {"tokens_per_day": "100m"}})

    async with metered(roomy) as meter:
        [talkers] = meter.newcomers(1, chats)
        for _ in range(EXCHANGES):
            await meter.wave(talkers, answer())
        first, late, singly = [], [], [[user] for user in talkers] * 5
        for _ in range(rounds):
            first.append(await meter.cpu_per_turn(meter.newcomers(len(singly), 1), answer))
            late.append(await meter.cpu_per_turn(singly, answer))
            assert len(meter.last_request.messages) > 2 * EXCHANGES
        characters = sum(len(text) for _, text in meter.last_request.messages)
    return statistics.mean(first), statistics.mean(late), characters // 4


async def main(rounds=3):
    runs = [(await streamed(floor), await streamed(gateway)) for _ in range(rounds)]
    print(f"{f'median of {rounds} rounds':48}{'floor':>8}{'gateway':>9}{'ratio':>7}")
    for n, how in enumerate(["at once", "at 100 a second"]):
        bare, ours = (statistics.median(run[side][n] for run in runs) for side in (0, 1))
        print(
            f"{f'CPU for {CHUNKS} chunks, {how} (ms)':48}{bare:8.1f}{ours:9.1f}{ours / bare:7.2f}"
        )
    first, late, tokens = await late_and_first()
    print(f"{'':48}{'first':>8}{'late':>9}{'ratio':>7}")
    label = f"CPU for a turn, up to {tokens:,} tokens (ms)"
    print(f"{label:48}{first:8.1f}{late:9.1f}{late / first:7.2f}")
