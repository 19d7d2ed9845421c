"""Open-Meteo's forecast API, as far as the current weather code."""

import asyncio

from aiohttp import web

from tests.emulators.server import Server


class OpenMeteo(Server):
    def __init__(self):
        super().__init__()
        self.code = 0
        self.queries = []
        self.fault = None
        """A response to give in place of the weather, or "hang"."""
        self.app.router.add_get("/v1/forecast", self._forecast)

    @property
    def settings(self):
        return {"latitude": 52.52437, "longitude": -13.41053, "base_url": f"{self.url}/v1"}

    async def _forecast(self, request):
        self.queries.append(query := dict(request.query))
        if self.fault == "hang":
            await asyncio.Event().wait()
        if self.fault is not None:
            return self.fault
        latitude, longitude = (float(query.get(key, "nan")) for key in ("latitude", "longitude"))
        if not (
            query.keys() <= {"latitude", "longitude", "current", "apikey"}
            and abs(latitude) <= 90
            and abs(longitude) <= 180
            and query.get("current") == "weather_code"
        ):
            self.violations.append(f"invalid request {request.query_string}")
            return web.json_response({"error": True, "reason": "Invalid parameter"}, status=400)
        return web.json_response(
            {
                "latitude": latitude,
                "longitude": longitude,
                "timezone": "GMT",
                "current_units": {"time": "iso8601", "weather_code": "wmo code"},
                "current": {"time": "2026-03-26T16:15", "weather_code": self.code},
            }
        )
