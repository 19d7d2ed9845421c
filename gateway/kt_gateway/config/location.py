"""`location:`."""

import re

from pydantic import Field

from kt_engine.config.fields import Secret, Section, Url


class WeatherLocation(Section):
    latitude: float = Field(ge=-90, le=90)
    """In degrees. South is negative."""
    longitude: float = Field(ge=-180, le=180)
    """In degrees. West is negative."""
    base_url: Url = "https://api.open-meteo.com/v1"
    """A server with Open-Meteo's API. This one is for non-commercial use."""
    api_key: Secret | None = None
    """The key of a paid plan."""


def from_a_pair(data: object) -> object:
    """Takes the two numbers as a map gives them, or as a list."""
    if isinstance(data, dict):
        return data
    pair = re.split(r"\s*,\s+|[,\s]", data.strip()) if isinstance(data, str) else data
    if not (isinstance(pair, list) and len(pair) == 2 and re.search(r"\d", str(pair[0]))):
        raise ValueError("write the latitude and longitude in degrees, such as 52.52, 13.41")
    return {"latitude": pair[0], "longitude": pair[1]}
