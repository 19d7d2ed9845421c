from aiohttp import web

from kt_gateway.config.load import Config
from kt_gateway.services import Services


def check_webhooks(config: Config) -> None:
    pass


def hook_routes(services: Services) -> list[web.RouteDef]:
    return []
