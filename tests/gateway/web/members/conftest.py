import pytest

from tests.visitors import visiting


@pytest.fixture
async def site(world):
    async with visiting(world) as site:
        yield site
