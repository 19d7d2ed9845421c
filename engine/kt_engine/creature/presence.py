"""How much of a room a creature takes in, and whether it acts unasked. Hosts carry these out."""

from enum import IntEnum
from typing import Annotated

from pydantic import BeforeValidator, NonNegativeFloat, PlainValidator, PositiveInt, TypeAdapter

from kt_engine.config.fields import Section
from kt_engine.config.hints import nearest


class Awareness(IntEnum):
    ADDRESSED = 0
    EVENTS = 1
    CONVERSATION = 2
    ROOM = 3


class Ambient(Section):
    enabled: bool = True
    """`false` on a route turns off a creature's own setting."""
    quiet_seconds: NonNegativeFloat = 45
    """How long the place must have been quiet."""
    cooldown_minutes: NonNegativeFloat = 10
    """The least time between a creature's unasked turns in one place."""
    daily_cap: PositiveInt = 20
    """Its unasked turns in 24 hours, over all of an account's places."""


def _level(value: object) -> Awareness:
    names = [level.name.lower() for level in Awareness]
    for level, name in zip(Awareness, names, strict=True):
        if str(value).lower() in (name, str(level.value)):
            return level
    raise ValueError(f"there is no such level. {nearest(str(value), names)}")


def _switch(value: object) -> object:
    is_switch = isinstance(value, str | bool)
    return {"enabled": TypeAdapter(bool).validate_python(value)} if is_switch else value


AwarenessLevel = Annotated[Awareness, PlainValidator(_level)]
AmbientSetting = Annotated[Ambient, BeforeValidator(_switch)]
