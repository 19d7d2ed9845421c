"""All that the gateway serves on its port."""

from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from kt_adapters.web import WebAdapter
from kt_engine.store.store import Store
from kt_gateway.api.routes import add_api
from kt_gateway.chat.commands.registry import MENU
from kt_gateway.core.services import Services
from kt_gateway.db.transcript import StoredTranscript
from kt_gateway.http.access import Access
from kt_gateway.http.app import build_app
from kt_gateway.http.credentials import Credentials
from kt_gateway.http.pages.account import AccountPages
from kt_gateway.http.pages.chat import ChatPages
from kt_gateway.http.pages.members import MembersPage
from kt_gateway.http.pages.sign_in import SignInPages
from kt_gateway.studio.routes import add_studio
from kt_gateway.studio.scene.routes import add_scene
from kt_gateway.webhooks.routes import hook_routes


@dataclass(frozen=True, slots=True)
class Site:
    app: web.Application
    hooks: list[web.RouteDef]
    sign_in_path: str


def browser_chat(store: Store) -> WebAdapter:
    return WebAdapter(StoredTranscript(store.database), MENU)


async def build_site(
    services: Services, browser: WebAdapter, not_ready: Callable[[], str | None]
) -> Site:
    credentials = Credentials(services)
    sign_in = SignInPages(credentials)
    pages = (
        sign_in,
        AccountPages(credentials),
        MembersPage(services),
        ChatPages(credentials, browser),
    )
    routes = [route for page in pages for route in page.routes()]
    app = build_app(Access(credentials), services, not_ready, routes)
    app.add_routes(hooks := hook_routes(services))
    add_api(app, services)
    add_studio(app, services)
    add_scene(app, services)
    return Site(app, hooks, sign_in.link)
