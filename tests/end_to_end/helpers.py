"""What the end-to-end tests share."""

import os
import shutil

import pytest

from tests.waiting import until


async def request_in(world, place, count=1):
    return (await until(lambda: [p for p in world.chat.seen(place) if p.buttons][count - 1 :]))[0]


async def nobody_answers(world):
    """Skips to the deadline of the call that waits. Any further, and other limits would pass."""
    [waiting] = await until(world.store.waits.open)
    world.clock.skip(waiting.deadline - world.clock.now() + 1)


sandboxed = pytest.mark.skipif(
    not shutil.which("bwrap") and "CI" not in os.environ, reason="bubblewrap is not installed"
)
