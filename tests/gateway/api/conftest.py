import aiohttp
import pytest

from tests.gateway.api.client import Api


@pytest.fixture
async def api(world):
    async with aiohttp.ClientSession() as http, (api := Api(world, http)).openai:
        yield api
