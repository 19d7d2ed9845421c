"""Tools for turns to call."""

import asyncio

import kt_engine as kt
from tests.waiting import until


class Gate:
    """A tool that stays open until it is let go."""

    def __init__(self, name="slow", repeatable=False):
        self.runs = self.cancelled = 0
        self.release = asyncio.Event()
        self.tool = kt.tool(name=name, repeatable=repeatable)(self._run)

    async def _run(self, n: int = 0):
        self.runs += 1
        try:
            await self.release.wait()
        except asyncio.CancelledError:
            self.cancelled += 1
            raise
        return "released"

    async def reached(self, runs=1):
        await until(lambda: self.runs >= runs)


@kt.tool
def add(a: int, b: int) -> int:
    return a + b
