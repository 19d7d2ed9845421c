"""Kills the real gateway again and again while people write to it, encrypted, on a real Synapse.

Run it as `python -m tests.servers.matrix.kills [KILLS]`. Each message must get one whole answer.
"""

import asyncio
import random
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.chaos.gateways import Gateways
from tests.emulators.models import ChatApi
from tests.emulators.platform import Hold
from tests.servers.matrix.platform import Matrix
from tests.servers.matrix.synapse import Synapse
from tests.waiting import until
from tests.world import World

# The kill comes when Synapse has carried out such a call, before the gateway hears so.
MOMENTS = ["send", "send", "sendToDevice", "state", None]


async def run(kills, folder):
    async with Matrix() as chat, ChatApi() as model:
        world, chance, expected, moments = (
            World(folder, chat, model),
            random.Random(0),
            [],
            Counter(),
        )
        world.configure(
            route={"busy": "queue"},
            turns={"resume_attempts": kills, "max_queued": 1000},
        )

        async def write():
            user, word = chance.choice(chat.users), f"m{len(expected)}"
            if chance.random() < 0.2:  # The message then needs a new key.
                chat.people[user].invalidate_outbound_session(chat.room.chat)
            if chance.random() < 0.5:
                await chat.say(user, place := chat.dm(user), word)
            else:
                place = world.answered_at(await chat.say(user, chat.room, word, mention=True))
            expected.append((place, f"re {word}"))

        async with Gateways(more_modules=["kt_adapters.matrix.adapter"]) as gateway:
            await gateway.start(folder)
            await until(lambda: chat.connected, timeout=120)
            for kill in range(1, kills + 1):
                chat.inject(moment := chance.choice(MOMENTS), hold := Hold())
                await write()
                with suppress(TimeoutError):
                    await asyncio.wait_for(hold.reached.wait(), 5 if moment else chance.random())
                assert await gateway.kill(), (folder / "serve.log").read_text()
                moments[moment if hold.reached.is_set() else "at random"] += 1
                chat.faults.clear()
                hold.release.set()
                await gateway.start(folder)
                print(f"{kill} kills, {len(chat.posted)} of {len(expected)} answered", flush=True)
            with suppress(AssertionError):
                await until(lambda: len(chat.posted) >= len(expected), timeout=120)
            await asyncio.sleep(5)  # A repeat would come last.
        shown = Counter((post.place, post.text) for post in chat.posted if not post.deleted)
        lost, extra = Counter(expected) - shown, shown - Counter(expected)
        print(f"Kills: {dict(moments)}. Of {len(expected)} messages, {lost.total()} were lost.")
        print(f"Repeated or unasked for: {extra.total()}.", *lost, *extra, *chat.violations)
        return bool(lost or extra or chat.violations)


if __name__ == "__main__":
    with Synapse.running() as Matrix.synapse, tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(run(int(sys.argv[1]) if sys.argv[1:] else 100, Path(folder))))
