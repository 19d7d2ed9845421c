"""Keeps the daemon's memory level, at little cost in time."""

import asyncio
import ctypes
import gc

_TRIM_SECONDS = 20


async def tend_heap() -> None:
    """From the end of start-up, until cancelled."""
    gc.freeze()  # what start-up made is here to stay, so no collection need walk it
    gc.set_threshold(10_000, 2, 30)  # by default it walks each turn in flight many times over
    gc.enable()
    # Unless it is asked, glibc keeps the gaps that requests of many sizes leave in its heap.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_TRIM_SECONDS)
        await asyncio.to_thread(trim, 0)
