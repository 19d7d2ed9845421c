"""An idle session is only rows."""

import asyncio
import gc
import tracemalloc

import pytest

from tests.emulators.models import calls, says
from tests.waiting import until
from tests.world import heard

TOOLS = "def dump():\n    return 'log line ' * 2500\n"
CROWD = 12


@pytest.mark.slow
async def test_sessions_that_go_idle_keep_no_memory_task_or_socket(world, chat, model):
    creatures = world.creature(tools=[{"name": "dump", "module": "dump.py"}])
    (world.folder / "creature/dump.py").write_text(TOOLS)
    await world.start(account={"allow": "*"}, creatures=creatures)
    model.respond = lambda request: says("done") if request.calls else calls("dump") + calls("dump")

    async def after_a_crowd(first):
        for user in map(str, range(first, first + CROWD)):
            await world.dm(user, f"I am {user}")
        await world.at_rest()
        model.requests.clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(asyncio.all_tasks()), len(model.peers)

    await after_a_crowd(3000)
    tracemalloc.start()
    try:
        before, after = await after_a_crowd(4000), await after_a_crowd(5000)
    finally:
        tracemalloc.stop()
    assert (after[0] - before[0]) / CROWD < 20_000  # a history would be 45,000
    assert after[2] == before[2]
    await until(lambda: len(asyncio.all_tasks()) < before[1] + CROWD / 2)
    await world.dm("3000", "back")
    assert "I am 3000" in heard(model.requests[0]) and len(model.requests[0].calls) == 2
