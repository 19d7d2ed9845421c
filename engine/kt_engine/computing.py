"""Work that is quick for most inputs, and would hold up every chat for a large one."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

MANY_RECORDS = 300
"""Events or messages. Handling this many takes a few milliseconds."""


async def computed(work: Callable[[], T], *, is_large: bool) -> T:
    """A thread costs more than a small piece of work does."""
    return await asyncio.to_thread(work) if is_large else work()
