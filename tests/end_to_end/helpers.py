"""What the end-to-end tests share."""

import os
import shutil

import pytest

from tests.waiting import until


async def request_in(world, place, count=1):
    return (await until(lambda: [p for p in world.chat.seen(place) if p.buttons][count - 1 :]))[0]


sandboxed = pytest.mark.skipif(
    not shutil.which("bwrap") and "CI" not in os.environ, reason="bubblewrap is not installed"
)
