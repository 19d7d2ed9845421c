import pytest

from tests.emulators.mcp_oauth import Tracker
from tests.gateway.cli.conftest import kt  # noqa: F401


@pytest.fixture
async def tracker(request, world):
    """A test can be parametrised with its options."""
    async with Tracker(**getattr(request, "param", {})) as tracker:
        yield tracker
        await world.stop()
