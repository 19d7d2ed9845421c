"""All that the gateway serves on its port: Studio, the API, webhooks, health and platforms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from aiohttp import web

from kt_adapters import TakesRequests
from kt_adapters.web import WebAdapter
from kt_engine.store.store import Store
from kt_gateway.chat.commands.registry import MENU
from kt_gateway.core.account import Account
from kt_gateway.core.services import Services
from kt_gateway.db.transcript import StoredChatHistory
from kt_gateway.review.editing.publishing import Publisher, Reloads
from kt_gateway.web.access import Access
from kt_gateway.web.api.routes import add_api
from kt_gateway.web.server.credentials import Credentials
from kt_gateway.web.server.errors import json_errors
from kt_gateway.web.studio.access.account import AccountPages
from kt_gateway.web.studio.access.chat import ChatPages
from kt_gateway.web.studio.access.connect import ConnectPages
from kt_gateway.web.studio.access.sign_in import SignInPages
from kt_gateway.web.studio.pages.editor import editor_routes
from kt_gateway.web.studio.routes import add_studio
from kt_gateway.web.studio.scene.routes import add_scene
from kt_gateway.webhooks.routes import hook_routes

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:;"
        " media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none';"
        " frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",  # under `no-referrer`, our own forms would send no Origin
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True, slots=True)
class Site:
    app: web.Application
    hooks: list[web.RouteDef]
    sign_in_path: str


def browser_chat(store: Store) -> WebAdapter:
    return WebAdapter(StoredChatHistory(store), MENU)


async def build_site(
    services: Services, browser: WebAdapter, not_ready: Callable[[], str | None], reloader: Reloads
) -> Site:
    credentials = Credentials(services)
    sign_in = SignInPages(credentials)
    pages = (
        sign_in,
        AccountPages(credentials),
        ConnectPages(credentials),
        ChatPages(credentials, browser),
    )
    routes = [route for page in pages for route in page.routes()]
    app = build_app(Access(credentials), services, not_ready, routes)
    app.add_routes(hooks := hook_routes(services))
    add_api(app, services)
    add_studio(app, services)
    app.add_routes(editor_routes(services, Publisher(services, reloader)))
    add_scene(app, services)
    return Site(app, hooks, sign_in.link)


def build_app(
    access: Access,
    services: Services,
    not_ready: Callable[[], str | None],
    routes: Sequence[web.RouteDef],
) -> web.Application:
    async def readyz(request: web.Request) -> web.Response:
        """One broken account does not make the rest unready. Its cause is not for strangers."""
        reason, detailed = not_ready(), await access.is_operator(request)
        links = {name: _link(account, detailed) for name, account in services.accounts.items()}
        body = {"status": reason or "ready", "platforms": links}
        return web.json_response(body, status=503 if reason else 200)

    async def platform(request: web.Request) -> web.StreamResponse:
        account = services.accounts.get(request.match_info["account"])
        if not account or not isinstance(account.adapter, TakesRequests):
            raise web.HTTPNotFound
        return await account.adapter.handle(request)

    app = web.Application(middlewares=[access.middleware, json_errors])
    app.on_response_prepare.append(add_security_headers)
    app.add_routes([web.get("/healthz", _healthz), web.get("/readyz", readyz)])
    app.add_routes([web.post("/platforms/{account}", platform), *routes])
    return app


def build_hooks_app(routes: Sequence[web.RouteDef]) -> web.Application:
    """Makes the app that serves only webhooks, for a listener that may face the internet."""
    app = web.Application()
    app.on_response_prepare.append(add_security_headers)
    app.add_routes([web.get("/healthz", _healthz), *routes])
    return app


async def _healthz(request: web.Request) -> web.Response:
    return web.json_response({"status": "ok"})


def _link(account: Account, detailed: bool) -> dict[str, str | None]:
    at = account.last_contact
    contact = datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds") if at else None
    link = {"state": account.health.state, "last_contact": contact}
    return link | {"detail": account.health.detail} if detailed else link


async def add_security_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Fits `on_response_prepare`, which also reaches streams: they begin inside their handler."""
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)
