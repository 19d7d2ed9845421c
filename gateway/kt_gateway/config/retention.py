"""`retention:`."""

from typing import Annotated

from pydantic import BeforeValidator

from kt_engine.config.fields import Section, seconds_in

_DAY = 86400
_SHORTEST = 3600


def _lifetime(value: object) -> float | None:
    if str(value).strip().lower() in ("forever", "off"):
        return None
    try:
        seconds = seconds_in(value)
    except ValueError:
        seconds = 0
    if seconds < _SHORTEST or str(value).strip().isdecimal():  # a bare 30 was meant as days
        raise ValueError("write `forever`, or a time of an hour or more with its unit, such as 30d")
    return seconds


Lifetime = Annotated[float | None, BeforeValidator(_lifetime)]
"""In seconds since a thing was last used. None is for ever."""


class Retention(Section):
    sessions: Lifetime = None
    runs: Lifetime = 90 * _DAY
    media: Lifetime = None
    workspaces: Lifetime = None
    undelivered: Lifetime = 90 * _DAY
