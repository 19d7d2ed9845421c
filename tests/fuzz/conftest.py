import asyncio
import os

import pytest


def pytest_collection_modifyitems(items):
    for item in items if os.environ.get("KT_FUZZ") else ():
        item.add_marker(pytest.mark.timeout(0))


@pytest.fixture
async def on_loop():
    """Hypothesis is not async. It runs in a thread, and hands each case's work back."""
    loop = asyncio.get_running_loop()
    return lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
