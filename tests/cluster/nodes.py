"""Real processes on one config."""

import asyncio
import signal

import asyncpg

from tests.end_to_end.process import Process
from tests.waiting import until


class Node(Process):
    def __init__(self, folder, name):
        super().__init__(folder)
        self._log = folder / f"{name}.log"

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)


class Worker(Node):
    async def start(self, ready=True):
        earlier = len(self.output)
        with self._log.open("a") as log:
            self.process = await self._spawn("worker", stdout=log)
        if ready:
            await until(lambda: "Taking turns" in self.output[earlier:], timeout=60)
        return self


class Nodes:
    def __init__(self, folder, database_url):
        self.folder, self.database_url, self.all = folder, database_url, []
        self.quietly = False

    async def start(self, *kinds, ready=True):
        new = [kind(self.folder, f"node{len(self.all) + n}") for n, kind in enumerate(kinds)]
        self.all += new
        return await asyncio.gather(*(node.start(ready) for node in new))

    async def query(self, sql):
        connection = await asyncpg.connect(self.database_url)
        try:
            return await connection.fetch(sql)
        finally:
            await connection.close()

    async def holder(self, lease):
        async def found():
            await asyncio.sleep(0.05)
            rows = await self.query(f"SELECT node FROM leases WHERE name = '{lease}'")
            alive = (node for node in self.all if node.process.returncode is None)
            return next((n for n in alive if rows and f"-{n.process.pid}-" in rows[0][0]), None)

        return await until(found, timeout=40)

    async def settled(self, timeout=60):
        async def idle():
            await asyncio.sleep(0.2)
            return not await self.query(
                "SELECT 1 FROM inbox UNION SELECT 1 FROM outbox WHERE state = 'pending'"
                " UNION SELECT 1 FROM sessions WHERE turn_principal IS NOT NULL"
            )

        await until(idle, timeout)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        for node in self.all:
            await node.kill()
            if not self.quietly:
                print(node.output[-6000:])  # pytest shows it if the test fails
