"""Keeps the daemon's memory level, at little cost in time."""

import asyncio
import ctypes
import gc

_TEND_SECONDS = 20
_QUIET_TASKS = 200  # with more, a full collection would hold them all up for too long


async def tend_heap() -> None:
    """From the end of start-up, until cancelled."""
    gc.freeze()  # what start-up made is here to stay, so no collection need walk it
    gc.set_threshold(10_000, 2, 30)  # by default it walks each turn in flight many times over
    gc.enable()
    # Unless it is asked, glibc keeps the gaps that requests of many sizes leave in its heap.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while True:
        await asyncio.sleep(_TEND_SECONDS)
        has_aged = gc.get_count()[2] > 0  # objects have become old since the last full collection
        if has_aged and len(asyncio.all_tasks()) < _QUIET_TASKS:
            gc.collect()  # at those thresholds, old garbage could wait for an hour
        if trim:
            await asyncio.to_thread(trim, 0)
