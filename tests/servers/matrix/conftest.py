from secrets import token_hex

import pytest

from tests.servers.matrix.platform import Matrix
from tests.servers.matrix.synapse import Synapse


@pytest.fixture(scope="session")
def synapse():
    with Synapse.running() as Matrix.synapse:
        yield


@pytest.fixture
async def chat(synapse):
    Matrix.suffix = token_hex(3)
    async with Matrix() as platform:
        yield platform
    assert platform.violations == []
