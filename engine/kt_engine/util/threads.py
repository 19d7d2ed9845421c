"""Work that is quick for most inputs, and would hold up every chat for a large one."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

MANY_RECORDS = 300
"""Events or messages. Handling this many takes a few milliseconds."""

# In asyncio's few threads, a turn could wait for seconds behind web pages and embeddings.
_threads = ThreadPoolExecutor(16, "kt-computing")


async def in_thread(work: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(_threads, work)


async def computed(work: Callable[[], T], *, is_large: bool) -> T:
    """A thread costs more than a small piece of work does."""
    return await in_thread(work) if is_large else work()
