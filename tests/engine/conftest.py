import pytest

from tests.engine.harness import Bench


@pytest.fixture
async def bench(tmp_path, model):
    bench = Bench(tmp_path, model)
    yield bench
    await bench.stop()
