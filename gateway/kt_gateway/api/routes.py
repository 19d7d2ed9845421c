from aiohttp import web

from kt_gateway.http.access import Access
from kt_gateway.services import Services


def add_api(app: web.Application, access: Access, services: Services) -> None:
    pass
