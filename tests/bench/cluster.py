"""One node of a cluster beside the single process, and how long a killed worker's turn waits."""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import psutil
import yaml

from tests.bench.replies import FIGURES, gateway, measure
from tests.cluster.nodes import Node, Nodes
from tests.cluster.servers import PostgresServer, TemporalServer
from tests.emulators.models import ChatApi, dead
from tests.emulators.telegram import Telegram
from tests.waiting import until
from tests.world import World

LABELS = FIGURES | {"servers": "CPU per turn in PostgreSQL and Temporal (ms)"}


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
        cluster = await section(postgres, temporal)

        def node(folder, *emulators, cluster=cluster):
            command = gateway(folder, *emulators)
            with (folder / "gateway.yaml").open("a") as config:
                yaml.safe_dump({"cluster": cluster}, config)
            return command

        with tempfile.TemporaryDirectory() as root:
            folders = [Path(tempfile.mkdtemp(dir=root)) for _ in range(3)]
            alone.append(await measure(gateway, folders[0]))
            together.append(await measure(node, folders[1], servers))
            failovers.append(await failover(await section(postgres, temporal), folders[2]))
    print(f"{f'median of {rounds} rounds':48}{'single':>8}{'cluster':>9}")
    for key, label in LABELS.items():
        one, many = (statistics.median(run[key] for run in runs) for runs in (alone, together))
        print(f"{label:48}{one:8.1f}{many:9.1f}")
    turns, account = map(max, zip(*failovers, strict=True))
    print(f"after kill -9, at worst: turns go on in {turns:.1f} s, the account in {account:.1f} s")


async def main(rounds=3):
    def with_servers():
        with PostgresServer.running() as postgres, TemporalServer.running() as temporal:
            asyncio.run(compare(postgres, temporal, rounds))

    await asyncio.to_thread(with_servers)
