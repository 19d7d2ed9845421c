"""What a handler is given beside its arguments."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import TypeVar

from kt_gateway.core.services import Services
from kt_gateway.web.api.feeds import POLL_SECONDS, Feeds
from kt_gateway.web.server.caller import Caller

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class ApiCall:
    services: Services
    feeds: Feeds
    caller: Caller
    has_hung_up: Callable[[], bool] = lambda: False

    async def while_it_lasts(self, work: Coroutine[None, None, T]) -> T | None:
        """The work is cancelled, and gives None, if the caller hangs up or the gateway stops."""
        task = asyncio.create_task(work)
        closing = asyncio.create_task(self.feeds.closing.wait())
        try:
            while not (task.done() or closing.done() or self.has_hung_up()):
                await asyncio.wait(
                    [task, closing], timeout=POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
        finally:
            closing.cancel()
            task.cancel()
            await asyncio.wait([task])
        return None if task.cancelled() else task.result()
