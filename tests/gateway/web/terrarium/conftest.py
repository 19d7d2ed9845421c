import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from tests.gateway.web.terrarium.menagerie import creatures, obedient


class View:
    """The stream, as an open page has it."""

    def __init__(self, response, clock):
        self.response, self._clock = response, clock
        self.text = ""
        self.scenes = []
        self.packs = None

    @property
    def scene(self):
        return self.scenes[-1]

    def __getitem__(self, id):
        return next(one for one in self.scene["characters"] if one["id"] == id)

    async def read(self):
        async for line in self.response.content:
            self.text += line.decode()
            if line.startswith(b"data: "):
                frame = json.loads(line[6:])
                if frame["kind"] == "scene":
                    self.scenes.append(frame)
                else:
                    self.packs = frame

    async def until(self, condition):
        await self._clock.skip_until(lambda: self.scenes and condition(), step=0.05)

    async def shows(self, id, words):
        await self.until(lambda: self[id]["words"] == words)

    async def forecasts(self, sky, *reasons):
        await self.until(lambda: self.scene["weather"] == {"sky": sky, "reasons": list(reasons)})


class Tank:
    def __init__(self, api):
        self.api, self.world = api, api.world
        self.world.model.respond = obedient(self.world.work)

    async def start(self, **sections):
        await self.api.start(
            creatures=creatures(self.world.folder, "worker", team="desk"), **sections
        )

    async def tell(self, text, creature="worker", wait=0):
        path = f"/api/creatures/{creature}/messages?wait={wait}"
        return await self.api.post(path, 202, text=text)

    @asynccontextmanager
    async def open(self):
        async with self.api.request("GET", "/terrarium/events", read_bufsize=2**20) as response:
            assert response.content_type == "text/event-stream"
            view = View(response, self.world.clock)
            reading = asyncio.create_task(view.read())
            try:
                await view.until(lambda: True)
                yield view
            finally:
                reading.cancel()


@pytest.fixture
def tank(api):
    return Tank(api)
