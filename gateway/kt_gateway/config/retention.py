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
    """Sessions that have been idle so long, with their forks and sub-agents."""
    runs: Lifetime = 90 * _DAY
    """One-off runs, with their sessions and their lines in the history."""
    media: Lifetime = None
    """Files in `media/` of that age. The model is no longer shown such a picture."""
    workspaces: Lifetime = None
    """Files in `workspaces/` that have not changed for so long."""
    undelivered: Lifetime = 90 * _DAY
    """Failed and expired replies in the outbox."""
