"""Keeps the daemon's memory level, at little cost in time.

Without the full collections and the calls into glibc, `make soak` shows memory growing by about
1.5 MB for each thousand messages, with no sign of levelling off.
"""

import asyncio
import ctypes
import gc
from contextlib import suppress

_TRIM_SECONDS = 2  # In 20 s of work, up to 10 MB of free gaps become resident again.
_TRIMS_PER_COLLECTION = 10
_QUIET_TASKS = 200  # with more, a full collection would hold them all up for too long
_M_ARENA_MAX = -8
_LIBC = ctypes.CDLL(None)


def prepare_heap() -> None:
    """Call this before start-up, and before there are threads."""
    gc.disable()  # until `tend_heap`: imports make many objects, and little garbage
    _ask_glibc("mallopt", _M_ARENA_MAX, 1)  # or each thread has a heap, with gaps of its own


async def tend_heap() -> None:
    """Collects garbage and returns free memory, from the end of start-up until cancelled."""
    gc.freeze()  # what start-up made is here to stay, so no collection need walk it
    gc.set_threshold(10_000, 2, 30)  # by default it walks each turn in flight many times over
    gc.enable()
    while True:
        for _ in range(_TRIMS_PER_COLLECTION):
            await asyncio.sleep(_TRIM_SECONDS)
            # Unless it is asked, it keeps the gaps that requests of many sizes leave in its heap.
            await asyncio.to_thread(_ask_glibc, "malloc_trim", 0)
        has_aged = gc.get_count()[2] > 0  # objects have become old since the last full collection
        if has_aged and len(asyncio.all_tasks()) < _QUIET_TASKS:
            gc.collect()  # at those thresholds, old garbage could wait for an hour


def _ask_glibc(function: str, *arguments: int) -> None:
    with suppress(AttributeError):  # it is another C library
        getattr(_LIBC, function)(*arguments)
