"""The terrarium's page and its stream."""

import asyncio

from aiohttp import web

from kt_gateway.core.services import Services
from kt_gateway.web.api.route import Stream, send_stream
from kt_gateway.web.studio.render import render


def add_scene(app: web.Application, services: Services) -> None:
    closing, local = asyncio.Event(), None

    async def events(request: web.Request) -> web.StreamResponse:
        # These are not imported until someone looks.
        from kt_gateway.web.studio.scene.open_meteo import LocalWeather
        from kt_gateway.web.studio.scene.stream import frames

        nonlocal local
        local = local or LocalWeather()
        stream = Stream(frames(services, closing, local))
        return await send_stream(request, stream, services.store.clock)

    async def end_streams(app: web.Application) -> None:
        closing.set()

    app.router.add_get("/terrarium", _page)
    app.router.add_get("/terrarium/events", events, allow_head=False)
    app.on_shutdown.append(end_streams)


async def _page(request: web.Request) -> web.Response:
    return await render(request, "terrarium.html")
