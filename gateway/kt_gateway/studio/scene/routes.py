from aiohttp import web

from kt_gateway.services import Services


def add_scene(app: web.Application, services: Services) -> None:
    pass
