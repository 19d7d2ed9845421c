from aiohttp import web

from kt_gateway.services import Services
from kt_gateway.studio import assets


def add_studio(app: web.Application, services: Services) -> None:
    app.router.add_get(assets.PATH, assets.serve)
