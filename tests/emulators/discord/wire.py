"""What all REST calls go through: authentication, rate limits, faults and Discord's headers."""

import json
import math
from dataclasses import dataclass, field
from email.utils import formatdate

from aiohttp import web

from tests.emulators.discord.rules import ApiError, Malformed, RateLimits, form_error, rate_limited
from tests.emulators.discord.world import Channel
from tests.emulators.platform import File, Hold
from tests.emulators.traffic import mark_malformed


@dataclass
class Request:
    path: dict
    query: dict
    body: dict | list | None = None
    files: list = field(default_factory=list)
    channel: Channel | None = None


class Wire:
    def __init__(self, platform):
        self._platform = platform
        self._limits = RateLimits()

    def route(self, method, path, kind, handler):
        async def serve(http):
            try:
                return await self._serve(http, kind, handler)
            except ApiError as error:
                if isinstance(error, Malformed):
                    self._platform.violations.append(f"{method} {path}: {error.body}")
                return self._respond(error.body, error.status)

        self._platform.app.router.add_route(method, f"/api/v10{path}", serve)

    async def _serve(self, http, kind, handler):
        platform = self._platform
        request = await _read(http)
        if not http.headers.get("User-Agent", "").startswith("DiscordBot ("):
            raise Malformed(403, 40333, "internal network error")
        if kind != "callback" and http.headers.get("Authorization") != f"Bot {platform.token}":
            raise ApiError(401, 0, "401: Unauthorized")

        request.channel = platform.world.channels.get(request.path.get("channel"))
        place = request.channel and request.channel.place
        kind = "upload" if request.files else kind
        fault = platform.next_fault(kind, place)
        _fail_before(fault)
        if platform.rate_limits:
            self._limits.spend(kind, place, platform.now())
        if "channel" in request.path and not request.channel:
            raise ApiError(404, 10003, "Unknown Channel")
        if request.channel and not platform.world.sees(request.channel):
            raise ApiError(403, 50001, "Missing Access")

        result = handler(request)

        if isinstance(fault, Hold):
            fault.reached.set()
            await fault.release.wait()
        elif fault == "cut":
            http.transport.abort()
        elif fault == "502":
            mark_malformed(http)
            return web.Response(status=502, text="<h1>Bad gateway</h1>", content_type="text/html")
        return self._respond(result, 201 if kind == "thread" else 200)

    def _respond(self, body, status=200):
        headers = {"Date": formatdate(self._platform.now(), usegmt=True), "Via": "1.1 google"}
        if body is None:
            return web.Response(status=204, headers=headers)
        if status == 429:
            headers["Retry-After"] = str(math.ceil(body["retry_after"]))
        headers["Content-Type"] = "application/json"  # with no charset, which the SDK relies on
        return web.Response(status=status, body=json.dumps(body).encode(), headers=headers)


def _fail_before(fault):
    if isinstance(fault, int | float):
        raise rate_limited(fault)
    if fault == "refuse":
        raise ApiError(403, 50013, "Missing Permissions")
    if fault == "markup":
        raise form_error("content", "Invalid content.", ApiError)


async def _read(http):
    request = Request(dict(http.match_info), dict(http.query))
    if http.content_type == "multipart/form-data":
        form = await http.post()
        request.body = json.loads(form["payload_json"])
        while part := form.get(f"files[{len(request.files)}]"):
            request.files.append(File(part.filename, part.content_type, part.file.read()))
    elif http.content_type == "application/json":
        request.body = await http.json()
    elif http.can_read_body:
        raise Malformed(400, 50035, "Invalid Content-Type")
    return request
