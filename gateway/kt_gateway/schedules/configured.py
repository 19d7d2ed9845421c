from collections.abc import Mapping

from kt_engine.creature.creature import Creature
from kt_gateway.config.destinations import Callback, Destination
from kt_gateway.config.load import Config


def check_schedules(config: Config, creatures: Mapping[str, Creature]) -> None:
    pass


def trigger_recipients(creatures: Mapping[str, Creature]) -> list[Destination | Callback]:
    return []
