"""The duties that only one process may do at a time: an account's link, say."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Protocol

from kt_engine.store.store import Store
from kt_engine.util.background import in_background


@dataclass(frozen=True, slots=True)
class Lease:
    store: Store
    """Its commits fail once another process has the duty."""
    check: Callable[[], None] = lambda: None
    """Raises `StoreError` if the duty may have passed on. It costs nothing."""


Duty = Callable[[Lease], Coroutine[None, None, None]]


class Leases(Protocol):
    async def whenever_held(self, name: str, duty: Duty) -> None:
        """Until cancelled: run the duty while it is ours, and cancel it when it is not.

        One that ends is begun again.
        """


@dataclass(frozen=True, slots=True)
class SoleLeases:
    store: Store

    async def whenever_held(self, name: str, duty: Duty) -> None:
        while True:
            async with in_background(duty(Lease(self.store))) as tasks:
                await asyncio.wait(tasks)
            await self.store.clock.sleep(5)
