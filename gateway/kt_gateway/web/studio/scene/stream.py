"""What an open page is sent: the packs and the scene, each whole, and again when it changes."""

import asyncio
from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from typing import Literal

from pydantic import BaseModel

from kt_gateway.core.services import Services
from kt_gateway.web.api.sse import Frame
from kt_gateway.web.studio.scene.characters import Character, characters
from kt_gateway.web.studio.scene.pack_loader import list_packs, read_wardrobe
from kt_gateway.web.studio.scene.watch import Watch
from kt_gateway.web.studio.scene.weather import Weather, read_weather

FRAME_SECONDS = 0.25
SURVEY_SECONDS = 2.0


class Scene(BaseModel):
    kind: Literal["scene"] = "scene"
    characters: list[Character]
    weather: Weather
    minute: int
    """Of the day, in the gateway's time zone."""


async def frames(
    services: Services, closing: asyncio.Event
) -> AsyncGenerator[Frame[BaseModel] | None, None]:
    clock, watch = services.store.clock, Watch(services.store, services.engine.host.name)
    listed, shown, survey_at = None, None, 0.0
    with services.engine.subscribed(watch.hear):
        await watch.catch_up()
        while not closing.is_set():
            if clock.now() >= survey_at:  # for all that no signal tells of
                survey_at = clock.now() + SURVEY_SECONDS
                weather = await read_weather(services)
                await watch.drop_vanished()
                if (listing := await asyncio.to_thread(list_packs, services.config)) != listed:
                    yield Frame(await asyncio.to_thread(read_wardrobe, listed := listing))
            doings = await watch.look()
            now = datetime.fromtimestamp(clock.now(), UTC).astimezone(services.settings.timezone)
            scene = Scene(
                characters=characters(services.engine.creatures.values(), doings),
                weather=weather,
                minute=now.hour * 60 + now.minute,
            )
            yield Frame(scene) if scene != shown else None
            shown = scene
            await clock.wait(closing, FRAME_SECONDS)
