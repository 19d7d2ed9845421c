"""`make chaos ARGS=--cluster`: the same rounds on two nodes, with PostgreSQL and Temporal."""

import asyncio
import random
import shutil
from contextlib import AsyncExitStack, asynccontextmanager, suppress

import asyncpg

from tests.chaos.gateways import Gateways
from tests.chaos.round import Round
from tests.cluster.servers import PostgresServer, TemporalServer, program
from tests.waiting import until

_MODULES = ["kt_gateway.app.cluster.node", "kt_engine.store.postgres"]
_FAILOVER = 12  # seconds


class Nodes:
    """It stands in for `Gateways`. A kill takes one node, and a start brings back all."""

    @classmethod
    @asynccontextmanager
    async def running(cls, broken):
        async with AsyncExitStack() as stack:
            servers = PostgresServer(fsync=False), TemporalServer()
            for server in servers:
                stack.callback(shutil.rmtree, server.folder)
                stack.push_async_callback(server.stop)
                await server.start()
            nodes = [Gateways(broken, _MODULES, f"node{number}.log") for number in (1, 2)]
            yield cls([await stack.enter_async_context(node) for node in nodes], *servers)

    def __init__(self, nodes, postgres, temporal):
        self._nodes, self.postgres, self.temporal = nodes, postgres, temporal
        self.broken = nodes[0].broken

    @property
    def url(self):
        return random.choice([node.url for node in self._nodes if node.url] or [None])

    async def start(self, folder, cold=False):
        for node in self._nodes:
            if not node.pid:
                await node.start(folder, cold)

    async def kill(self):
        return await random.choice(self._nodes).kill()

    async def stop(self):
        return all([await node.kill() for node in self._nodes])


class Postgres:
    """It stands in for `SqliteFile`."""

    def __init__(self, url):
        self.url = url

    async def peek(self, query):
        return (await self.snapshot([query]))[0]

    async def snapshot(self, queries):
        connection = await asyncpg.connect(self.url)
        try:
            async with connection.transaction(isolation="repeatable_read", readonly=True):
                return [[tuple(row) for row in await connection.fetch(sql)] for sql in queries]
        finally:
            await connection.close()


class ClusterRound(Round):
    pace = 2

    async def _begin(self):
        self._database = Postgres(await self._gateways.postgres.new_database())
        await super()._begin()

    def _configure(self, **sections):
        cluster = {
            "database": self._database.url,
            "temporal": self._gateways.temporal.address,
            "task_queue": self._folder.name,
        }
        super()._configure(cluster=cluster, **sections)

    async def _live(self, cold):
        """Half of the kills wait for the failover after the last one, and half come during it."""
        await self._gateways.start(self._folder, cold)
        if self._chance.random() < 0.5:
            with suppress(AssertionError):
                await until(lambda: all(chat.connected for chat in self._records.chats), _FAILOVER)
        await super()._live(cold)

    async def _end(self):
        """The dump is searched for tokens, and stays in the folder of a round that fails."""
        file = f"--file={self._folder}/database.sql"
        dump = await asyncio.create_subprocess_exec(program("pg_dump"), file, self._database.url)
        assert await dump.wait() == 0
        return await super()._end()
