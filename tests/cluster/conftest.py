"""Tests on a real PostgreSQL and a real Temporal. Only `make test-cluster` collects them."""

from pathlib import Path
from secrets import token_hex

import pytest

from tests.cluster.servers import TemporalServer


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.is_relative_to(Path(__file__).parent):
            item.add_marker("cluster")


@pytest.fixture(scope="session")
def temporal_server():
    with TemporalServer.running() as server:
        yield server


@pytest.fixture
async def temporal(temporal_server):
    """Running, however the last test left it."""
    await temporal_server.start()
    return temporal_server


@pytest.fixture
async def postgres(postgres_server):
    """Running, however the last test left it."""
    await postgres_server.start()
    return postgres_server


@pytest.fixture
async def database_url(postgres):
    """A database of the test's own, with the tables and no rows."""
    yield (url := await postgres.new_database())
    await postgres.drop_database(url)


@pytest.fixture
def cluster(database_url, temporal):
    """A value for `cluster:`."""
    return {"database": database_url, "temporal": temporal.address, "task_queue": token_hex(4)}
