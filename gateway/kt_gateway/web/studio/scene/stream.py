"""What an open page is sent: the packs and the scene, each whole, and again when it changes."""

import asyncio
from collections.abc import AsyncGenerator, Container
from typing import Literal, get_args

from pydantic import BaseModel

from kt_engine.session.events import TurnFinished
from kt_engine.session.parties import SessionId
from kt_engine.store.store import Store
from kt_engine.util.background import in_background
from kt_engine.util.clock import local_time
from kt_gateway.core.health.problems import read_problems
from kt_gateway.core.services import Services
from kt_gateway.db.hosts import HOST
from kt_gateway.web.api.route import Frame
from kt_gateway.web.studio.scene.activity import ActivityTracker, Character, characters
from kt_gateway.web.studio.scene.open_meteo import LocalWeather, Sky, WeatherReport
from kt_gateway.web.studio.scene.pack_loader import list_packs, merge_packs

_Trouble = tuple[Sky, str]

_DAY = 86400
_RECENT_SECONDS = 600
_FAILURES_IN_A_STORM = 3
FRAME_SECONDS = 0.25
SURVEY_SECONDS = 2.0


class Weather(BaseModel):
    sky: Sky
    reasons: list[str]
    """The worst first."""

    def under(self, outside: WeatherReport | None) -> "Weather":
        """The real weather takes the sky, unless there is a storm."""
        if outside and outside.sky and self.sky != "storm":
            return Weather(sky=outside.sky, reasons=self.reasons)
        return self


async def read_weather(services: Services) -> Weather:
    host = services.engine.host.name
    troubles = [*await _problems(services), *await _deliveries(services)] if host == HOST else []
    troubles += await _failed_turns(services.store, host)
    troubles.sort(key=lambda trouble: -get_args(Sky).index(trouble[0]))
    return Weather(
        sky=troubles[0][0] if troubles else "clear",
        reasons=[*dict.fromkeys(t[1] for t in troubles)],
    )


async def _problems(services: Services) -> list[_Trouble]:
    trouble = services.node_trouble()
    return [
        ("storm" if problem.level == "fault" else "rain", problem.title.replace("`", ""))
        for problem in await read_problems(services.config, services.store, node_trouble=trouble)
        if problem.kind != "delivery"
    ]


async def _deliveries(services: Services) -> list[_Trouble]:
    """Counts only the last day's failures, or one blocked chat would make it rain for ever."""
    since = services.store.clock.now() - _DAY
    tried_for = services.settings.retry_delivery_hours * 3600
    count = await services.store.outbox.count_given_up(since, since - tried_for)
    replies = "1 reply was" if count == 1 else f"{count} replies were"
    return [("rain", f"{replies} not delivered")] if count else []


async def _failed_turns(store: Store, host: str) -> list[_Trouble]:
    ends = await store.log.last_ends(host, store.clock.now() - _RECENT_SECONDS)
    failed = sum(isinstance(end, TurnFinished) and end.status == "failed" for end in ends)
    if not failed:
        return []
    mostly = failed >= max(_FAILURES_IN_A_STORM, len(ends) / 2)
    turns = "the last turn" if len(ends) == 1 else f"{failed} of the last {len(ends)} turns"
    return [("storm" if mostly else "cloudy", f"{turns} failed")]


class Scene(BaseModel):
    kind: Literal["scene"] = "scene"
    characters: list[Character]
    weather: Weather
    outside: WeatherReport | None
    """The real weather, if the config has a `location`."""
    minute: int
    """The minute of the day, in the gateway's time zone."""


async def frames(
    services: Services,
    closing: asyncio.Event,
    local: LocalWeather,
    among: Container[SessionId] | None = None,
) -> AsyncGenerator[Frame[BaseModel] | None, None]:
    """Terminals share a host's name, so each says in `among` which open turns are its own."""
    clock, watch = services.store.clock, ActivityTracker(services.store, services.engine.host.name)
    listed, shown, survey_at = None, None, 0.0
    with services.engine.subscribed(watch.hear):
        await watch.catch_up(among)
        async with in_background(local.keep_fresh(services)):
            while not closing.is_set():
                if clock.now() >= survey_at:  # for all that no signal tells of
                    survey_at = clock.now() + SURVEY_SECONDS
                    weather = await read_weather(services)
                    await watch.drop_vanished()
                    if (listing := await asyncio.to_thread(list_packs, services.config)) != listed:
                        yield Frame(await asyncio.to_thread(merge_packs, listed := listing))
                scene = await _scene(services, watch, weather, local.report)
                yield Frame(scene) if scene != shown else None
                shown = scene
                await clock.wait(closing, FRAME_SECONDS)


async def _scene(
    services: Services, watch: ActivityTracker, weather: Weather, outside: WeatherReport | None
) -> Scene:
    activities = await watch.look()
    now = local_time(services.store.clock.now(), services.settings.timezone)
    return Scene(
        characters=characters(services.engine.creatures.values(), activities),
        weather=weather.under(outside),
        outside=outside,
        minute=now.hour * 60 + now.minute,
    )
