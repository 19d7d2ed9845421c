"""What an open page is sent: the packs and the scene, each whole, and again when it changes."""

import asyncio
from collections.abc import AsyncGenerator
from datetime import UTC, datetime
from typing import Literal, get_args

from pydantic import BaseModel

from kt_engine.session.events import TurnFinished
from kt_engine.store.store import Store
from kt_gateway.core.health.problems import read_problems
from kt_gateway.core.services import Services
from kt_gateway.db.hosts import HOST
from kt_gateway.web.api.route import Frame
from kt_gateway.web.studio.scene.activity import Character, Watch, characters
from kt_gateway.web.studio.scene.pack_loader import list_packs, merge_packs

Sky = Literal["clear", "cloudy", "rain", "storm"]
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


async def read_weather(services: Services) -> Weather:
    troubles = [
        *await _problems(services),
        *await _deliveries(services),
        *await _failed_turns(services.store),
    ]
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


async def _failed_turns(store: Store) -> list[_Trouble]:
    ends = await store.log.last_ends(HOST, store.clock.now() - _RECENT_SECONDS)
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
    minute: int
    """The minute of the day, in the gateway's time zone."""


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
                    yield Frame(await asyncio.to_thread(merge_packs, listed := listing))
            activities = await watch.look()
            now = datetime.fromtimestamp(clock.now(), UTC).astimezone(services.settings.timezone)
            scene = Scene(
                characters=characters(services.engine.creatures.values(), activities),
                weather=weather,
                minute=now.hour * 60 + now.minute,
            )
            yield Frame(scene) if scene != shown else None
            shown = scene
            await clock.wait(closing, FRAME_SECONDS)
