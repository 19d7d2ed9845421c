"""Kills the real `serve` while people write to it: `python -m tests.servers.email.kills [KILLS]`.

Each mail must be answered, in its own thread, and any further copy must say that it is a repeat.
"""

import asyncio
import logging
import random
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from itertools import count
from pathlib import Path

from tests.emulators.models import ChatApi
from tests.emulators.platform import Hold
from tests.end_to_end.process import Process
from tests.servers.email.dovecot import Dovecot
from tests.servers.email.driver import Mail
from tests.waiting import until
from tests.world import World

REPEAT = "\n\n(possible repeat)"


async def run(kills, folder):
    async with Mail() as chat, ChatApi() as model:
        world, asked, numbers = World(folder, chat, model), {}, count()
        world.configure(route={"busy": "queue"}, turns={"resume_attempts": kills})
        threads = [(user, chat.new_thread()) for user in chat.users for _ in range(2)]

        async def write(mails):
            for _ in range(mails):
                user, place = random.choice(threads)
                asked[f"re {(word := f'mail{next(numbers)}')}"] = user, place
                await chat.say(user, place, word)

        async with Process(folder) as gateway:
            for kill in range(kills):
                if kill % 3 == 0:  # The server has the mail, and has not said so yet.
                    chat.inject("send", hold := Hold())
                    await write(2)
                    await asyncio.wait_for(hold.reached.wait(), 60)
                    await gateway.kill()
                    hold.release.set()
                else:
                    await write(2)
                    await asyncio.sleep(random.uniform(0, 1.2))
                    await gateway.kill()
                await write(1)
                await gateway.start(ready=kill % 3 != 1)
                print(f"{kill + 1} kills, {len(chat.posted)} replies", file=sys.stderr)

            def lost():
                return asked.keys() - {sent.text.removesuffix(REPEAT) for sent in chat.posted}

            with suppress(AssertionError):
                await until(lambda: not lost(), timeout=60)
    copies = Counter(sent.text for sent in chat.posted if not sent.text.endswith(REPEAT))
    astray = [
        sent
        for sent in chat.posted
        if asked.get(sent.text.removesuffix(REPEAT)) != (*sent.recipients, sent.place)
    ]
    faults = {
        "lost": len(lost()),
        "unmarked repeats": copies.total() - len(copies),
        "sent astray": len(astray),
    }
    marked = len(chat.posted) - copies.total()
    print({"kills": kills, "mails": len(asked), "marked as a possible repeat": marked, **faults})
    return any(faults.values())


if __name__ == "__main__":
    logging.getLogger("mail.log").setLevel(logging.ERROR)
    with Dovecot.running() as Mail.dovecot, tempfile.TemporaryDirectory() as folder:
        sys.exit(asyncio.run(run(int(sys.argv[1]) if sys.argv[1:] else 100, Path(folder))))
