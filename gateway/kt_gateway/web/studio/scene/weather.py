"""The gateway's health, as weather."""

from collections.abc import Iterator
from typing import Literal, get_args

from pydantic import BaseModel

from kt_engine.session.events import TurnFinished
from kt_gateway.core.services import Services
from kt_gateway.db.hosts import HOST

Sky = Literal["clear", "cloudy", "rain", "storm"]
_Trouble = tuple[Sky, str]

_DAY = 86400
_RECENT_SECONDS = 600
_FAILURES_IN_A_STORM = 3
_LINKS: dict[str, _Trouble] = {
    "connecting": ("cloudy", "{} is connecting"),
    "retrying": ("rain", "{} has lost its link"),
    "stopped": ("storm", "{} has stopped"),
}


class Weather(BaseModel):
    sky: Sky
    reasons: list[str]
    """The worst first."""


async def read_weather(services: Services) -> Weather:
    troubles = [*_links(services), *await _deliveries(services), *await _turns(services)]
    troubles.sort(key=lambda trouble: -get_args(Sky).index(trouble[0]))
    return Weather(sky=troubles[0][0] if troubles else "clear", reasons=[t[1] for t in troubles])


def _links(services: Services) -> Iterator[_Trouble]:
    for name, account in services.accounts.items():
        if trouble := _LINKS.get(account.health.state):
            yield trouble[0], trouble[1].format(name)


async def _deliveries(services: Services) -> list[_Trouble]:
    """Only the last day's, or one person who blocked the bot would make it rain for ever."""
    since = services.store.clock.now() - _DAY
    tried_for = services.settings.retry_delivery_hours * 3600
    count = await services.store.outbox.count_given_up(since, since - tried_for)
    replies = "1 reply was" if count == 1 else f"{count} replies were"
    return [("rain", f"{replies} not delivered")] if count else []


async def _turns(services: Services) -> list[_Trouble]:
    since = services.store.clock.now() - _RECENT_SECONDS
    ends = await services.store.log.last_ends(HOST, since)
    failed = sum(isinstance(end, TurnFinished) and end.status == "failed" for end in ends)
    if not failed:
        return []
    mostly = failed >= max(_FAILURES_IN_A_STORM, len(ends) / 2)
    turns = "the last turn" if len(ends) == 1 else f"{failed} of the last {len(ends)} turns"
    return [("storm" if mostly else "cloudy", f"{turns} failed")]
