"""One node of a cluster beside the single process, and how long a killed worker's turn waits."""

import asyncio
import statistics
import tempfile
import time
from collections import defaultdict
from itertools import count
from pathlib import Path

import psutil
from temporalio.client import Client

from kt_engine.runtime.cluster.runner import LINGER_SECONDS
from tests.bench.replies import ANSWER, cpu_of, gateway, spawned
from tests.cluster.nodes import Node, Nodes
from tests.cluster.servers import PostgresServer, TemporalServer
from tests.emulators.models import ChatApi, dead, says
from tests.emulators.telegram import Telegram
from tests.waiting import until
from tests.world import World

CHATS, SINGLES = 50, 20
LOADS = {f"{CHATS} chats of four turns": 4, f"{CHATS} chats of one turn": 1}
PARTS = ("in the gateway", "in PostgreSQL", "in Temporal")


async def measure(folder, cluster=None, servers=()):
    """A load's CPU is counted until its sessions have stopped lingering."""
    async with Telegram() as telegram, ChatApi() as model:
        model.respond, model.apart = lambda request: says(ANSWER), False
        replies, users, figures = defaultdict(asyncio.Queue), map(str, count(1000)), {}
        telegram.on_post = lambda post: replies[post.place.chat].put_nowait(post.text)

        async def chat(turns):
            """Returns how long the last reply took. Each message follows the reply before it."""
            user = next(users)
            for _ in range(turns):
                began = time.perf_counter()
                await telegram.say(user, telegram.dm(user), "Hello there")
                assert await asyncio.wait_for(replies[user].get(), 60) == ANSWER
            return time.perf_counter() - began

        async def load(turns):
            await asyncio.gather(*(chat(turns) for _ in range(CHATS)))
            await asyncio.sleep(LINGER_SECONDS + 2)

        command = gateway(folder, telegram, model, **({"cluster": cluster} if cluster else {}))
        async with spawned(command, folder) as process:
            await chat(1)
            await load(2)  # so that connections are open and statements prepared
            for name, turns in LOADS.items():
                spent = [-cpu_of(part) for part in (process, *servers)]
                await load(turns)
                while cluster and await has_workflows(cluster):
                    await asyncio.sleep(1)
                for index, part in enumerate((process, *servers)):
                    spent[index] = (spent[index] + cpu_of(part)) * 1000 / (CHATS * turns)
                figures[f"CPU per turn, {name} (ms)"] = sum(spent)
                figures |= {f"    {PARTS[n]}, {name}": ms for n, ms in enumerate(spent)}
            for name, turns in {"a first message": 1, "a follow-up": 2}.items():
                seconds = statistics.median([await chat(turns) for _ in range(SINGLES)])
                figures[f"message to reply, {name} (ms)"] = seconds * 1000
            figures["memory (MB)"] = process.memory_info().rss / 2**20
        assert not telegram.violations and not model.violations
    return figures


async def has_workflows(cluster):
    client = await Client.connect(cluster["temporal"])
    running = f"ExecutionStatus = 'Running' AND TaskQueue = '{cluster['task_queue']}'"
    return (await client.count_workflows(running)).count > 0


async def section(postgres, temporal):
    url = await postgres.new_database()
    return {"database": url, "temporal": temporal.address, "task_queue": url[-8:]}


async def failover(cluster, folder):
    """From kill -9 to the last of twenty turns going on, and to the next message's answer."""
    async with Telegram() as chat, ChatApi() as model, Nodes(folder, cluster["database"]) as nodes:
        world, users = World(folder, chat, model), [str(5000 + n) for n in range(20)]
        world.configure(cluster=cluster, account={"allow": "*"})
        model.script(*[dead()] * len(users))
        [first] = await nodes.start(Node)
        for user in users:
            await chat.say(user, chat.dm(user), "go")
        await until(lambda: len(model.requests) == len(users))
        await nodes.start(Node)
        await first.kill()
        began = time.perf_counter()
        await until(lambda: len(model.requests) == 2 * len(users), 60)
        turns = time.perf_counter() - began
        await world.dm(world.ben, "go")
        nodes.quietly = True
        return turns, time.perf_counter() - began


async def compare(postgres, temporal, rounds):
    servers = [psutil.Process(server.process.pid) for server in (postgres, temporal)]
    alone, together, failovers = [], [], []
    for _ in range(rounds):
        with tempfile.TemporaryDirectory() as root:
            folders = [Path(tempfile.mkdtemp(dir=root)) for _ in range(3)]
            alone.append(await measure(folders[0]))
            together.append(await measure(folders[1], await section(postgres, temporal), servers))
            failovers.append(await failover(await section(postgres, temporal), folders[2]))
    print(f"{f'median of {rounds} rounds':48}{'single':>8}{'cluster':>9}{'ratio':>7}")
    for label in together[0]:
        many = statistics.median(run[label] for run in together)
        if label in alone[0]:
            one = statistics.median(run[label] for run in alone)
            print(f"{label:48}{one:8.1f}{many:9.1f}{many / one:7.1f}")
        else:
            print(f"{label:56}{many:9.1f}")
    turns, account = map(max, zip(*failovers, strict=True))
    print(f"after kill -9, at worst: turns go on in {turns:.1f} s, the account in {account:.1f} s")


async def main(rounds=1):
    def with_servers():
        with PostgresServer.running() as postgres, TemporalServer.running() as temporal:
            asyncio.run(compare(postgres, temporal, rounds))

    await asyncio.to_thread(with_servers)
