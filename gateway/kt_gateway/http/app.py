"""The HTTP side: health, and platforms' own requests."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from aiohttp import web

from kt_adapters import TakesRequests
from kt_gateway.core.account import Account
from kt_gateway.core.services import Services
from kt_gateway.http.access import Access
from kt_gateway.http.errors import json_errors
from kt_gateway.http.headers import add_security_headers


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
    """For the listener that can face the internet alone."""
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
