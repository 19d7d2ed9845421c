"""The real weather at the config's `location`, from Open-Meteo."""

import asyncio
from typing import Literal

import aiohttp
from pydantic import BaseModel, ValidationError

from kt_engine.util.proxies import through_proxy
from kt_gateway.config.location import WeatherLocation
from kt_gateway.core.services import Services

Sky = Literal["clear", "cloudy", "rain", "storm"]

_FRESH_SECONDS = 900
_RETRY_SECONDS = 60
_CHECK_SECONDS = 2
_TIMEOUT = aiohttp.ClientTimeout(total=10)


class WeatherReport(BaseModel):
    words: str
    sky: Sky | None = None
    """None if the weather is not known. The words then say why."""
    falls: Literal["rain", "snow"] = "rain"


# By WMO code. A thunderstorm is drawn as rain, so that a storm always means trouble.
_REPORTS = {
    (0, 1): WeatherReport(words="Clear", sky="clear"),
    (2, 3): WeatherReport(words="Cloudy", sky="cloudy"),
    (45, 48): WeatherReport(words="Fog", sky="cloudy"),
    (51, 53, 55, 56, 57): WeatherReport(words="Drizzle", sky="rain"),
    (61, 63, 65, 66, 67, 80, 81, 82): WeatherReport(words="Rain", sky="rain"),
    (71, 73, 75, 77, 85, 86): WeatherReport(words="Snow", sky="rain", falls="snow"),
    (95, 96, 99): WeatherReport(words="Thunder", sky="rain"),
}


class _Current(BaseModel):
    weather_code: int | None


class _Answer(BaseModel):
    current: _Current


class LocalWeather:
    """Holds the latest report, so that all who watch share one request."""

    def __init__(self) -> None:
        self._asking = asyncio.Lock()
        self._location: WeatherLocation | None = None
        self._due = 0.0
        self.report: WeatherReport | None = None

    async def keep_fresh(self, services: Services) -> None:
        """Each open stream runs this in the background, so a slow answer holds up no scene."""
        clock = services.store.clock
        while True:
            async with self._asking:
                location = services.settings.location
                if location != self._location or clock.now() >= self._due + _FRESH_SECONDS:
                    self.report, self._due = None, 0  # The old report is not shown meanwhile.
                if clock.now() >= self._due:
                    self.report = report = await _ask(location) if location else None
                    wait = _FRESH_SECONDS if report and report.sky else _RETRY_SECONDS
                    self._location, self._due = location, clock.now() + wait
            await clock.sleep(_CHECK_SECONDS)


async def _ask(location: WeatherLocation) -> WeatherReport:
    query = {
        "latitude": f"{location.latitude:.2f}",  # This is exact to about a kilometre.
        "longitude": f"{location.longitude:.2f}",
        "current": "weather_code",
    }
    if location.api_key:
        query["apikey"] = location.api_key.get_secret_value()
    try:
        async with (
            aiohttp.ClientSession(timeout=_TIMEOUT, middlewares=[through_proxy]) as http,
            http.get(f"{location.base_url.rstrip('/')}/forecast", params=query) as response,
        ):
            if not response.ok:
                return _unknown(f"answered {response.status}")
            code = _Answer.model_validate_json(await response.read()).current.weather_code
    except ValidationError:
        return _unknown("gave an answer that cannot be read")
    except (aiohttp.ClientError, TimeoutError, ValueError):
        return _unknown("cannot be reached")
    known = (report for codes, report in _REPORTS.items() if code in codes)
    return next(known, _unknown("has no report for this place"))


def _unknown(cause: str) -> WeatherReport:
    return WeatherReport(words=f"The weather outside is unknown: Open-Meteo {cause}")
