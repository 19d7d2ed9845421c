"""What a turn costs late in a long conversation, beside one as early with as large a request."""

import statistics
import tempfile
import time
from pathlib import Path

from tests.emulators.models import ChatApi
from tests.engine.harness import ROOM, Bench
from tests.engine.small_model import PADDING, SmallModel, size, summarising

WINDOW = 1500  # a request is then at its usual size by the tenth turn
PAIRS = 60


async def compaction_figures():
    """The two are timed in turn. The old session goes on from turn 1,000, and each young one has
    had nine turns."""
    with tempfile.TemporaryDirectory() as folder:
        async with ChatApi() as model:
            bench = Bench(Path(folder), model)
            bench.model_keys = {"context_window": WINDOW}
            await bench.start()
            SmallModel(model, WINDOW)

            async def turn(session):
                model.requests.clear()
                began = time.perf_counter()
                assert (await bench.turn(f"This is a turn:{PADDING}", session)).status == "done"
                request = next(r for r in model.requests if not summarising(r))
                return (time.perf_counter() - began) * 1000, size(request)

            for _ in range(999):
                await turn("s")
            early, late = [], []
            for number in range(PAIRS):
                await bench.store.database.commit(
                    bench.store.sessions.create(str(number), "c", "test", ROOM)
                )
                early.append([await turn(str(number)) for _ in range(10)][-1])
                late.append(await turn("s"))
            await bench.stop()
    (young, young_size), (old, old_size) = (
        map(statistics.median, zip(*pairs, strict=True)) for pairs in (early, late)
    )
    return {
        f"turn 10, with {young_size:.0f} tokens (ms)": young,
        f"turn 1,000, with {old_size:.0f} tokens (ms)": old,
        "  ratio of the two": old / young,
    }
