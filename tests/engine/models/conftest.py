from contextlib import AsyncExitStack

import pytest
from PIL import Image as Pillow

from kt_engine.models.catalog import Models
from kt_engine.models.messages import Image
from kt_engine.models.settings import ModelSettings
from tests.emulators.models import AnthropicApi, ChatApi, ResponsesApi
from tests.engine.models.asking import InstantClock


@pytest.fixture
async def serve():
    """Start an emulator, which must have seen no breach by the end of the test."""
    servers = []
    async with AsyncExitStack() as stack:

        async def start(server):
            servers.append(await stack.enter_async_context(server))
            return server

        yield start
    assert [breach for server in servers for breach in server.violations] == []


@pytest.fixture(params=[ChatApi, ResponsesApi, AnthropicApi])
async def api(request, serve):
    return await serve(request.param())


@pytest.fixture
async def chat(serve):
    return await serve(ChatApi())


@pytest.fixture
def clock():
    return InstantClock()


@pytest.fixture
async def models(clock):
    catalog = Models({}, clock)
    yield catalog
    await catalog.close()


@pytest.fixture
def connect(models):
    """The model that an emulator's config gives, with any settings changed."""

    def connect(api, name="default", **settings):
        models.add(name, ModelSettings.model_validate(api.config(**settings)))
        return models.get(name)

    return connect


@pytest.fixture
def photo(tmp_path):
    Pillow.new("RGB", (2, 2), "red").save(tmp_path / "photo.png")
    return Image(str(tmp_path / "photo.png"), "image/png")
