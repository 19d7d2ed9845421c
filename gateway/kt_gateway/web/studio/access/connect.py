"""The pages behind a link that connects an MCP server. The link is their only credential."""

import hashlib
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import urlsplit

from aiohttp import web

from kt_adapters.web import OPERATOR
from kt_engine.errors import KTError
from kt_gateway.config.schema import WEB
from kt_gateway.core.connections.connections import FLOW_SECONDS, SHARED, Link
from kt_gateway.web.server.credentials import Credentials
from kt_gateway.web.server.errors import ApiError
from kt_gateway.web.server.origins import require_our_host, require_our_page
from kt_gateway.web.studio.render import render

_Step = Callable[[web.Request], Awaitable[web.Response]]


class ConnectPages:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._services = credentials.services

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/connect/{code}", partial(self._answer, self._show)),
            web.post("/connect/{code}", partial(self._answer, self._begin)),
            web.get(
                "/connect/{issuer}/callback", partial(self._answer, self._finish), allow_head=False
            ),
        ]

    async def _answer(self, step: _Step, request: web.Request) -> web.Response:
        try:
            require_our_host(request, self._services.settings)
            return await step(request)
        except KTError as error:
            status = ApiError.of(error).status
            problem = str(error).replace("`", "")
            return await _page(
                request, "failed", status=status, problem=f"It is not connected: {problem}."
            )

    async def _show(self, request: web.Request) -> web.Response:
        """This changes nothing, since a chat service fetches a link in order to preview it."""
        return await _page(request, "offered", await self._link(request))

    async def _begin(self, request: web.Request) -> web.Response:
        if "Origin" in request.headers:  # What has none is no browser.
            require_our_page(request, self._services.settings)
        link = await self._link(request)
        flow = await self._services.connections.begin(request.match_info["code"])
        # A form of ours may not lead to another site, not even by a redirect.
        response = await _page(
            request, "begun", link, url=flow.url, host=urlsplit(flow.url).hostname
        )
        response.set_cookie(
            _cookie_name(flow.state),
            flow.cookie,
            max_age=FLOW_SECONDS,
            path=f"{urlsplit(link.site).path}/connect",
            httponly=True,
            samesite="Lax",
            secure=link.site.lower().startswith("https"),
        )
        return response

    async def _finish(self, request: web.Request) -> web.Response:
        if not (cookie := request.cookies.get(_cookie_name(request.query.get("state", "")))):
            text = "this is not the browser that opened the link. Use one browser for all of it"
            raise ApiError(403, "forbidden", text)
        link = await self._services.connections.finish(cookie, request.raw_path)
        return await _page(request, "done", link)

    async def _link(self, request: web.Request) -> Link:
        """A member can be known by their browser, so their link works in no other."""
        link = await self._services.connections.link(request.match_info["code"])
        if link.holder.account == WEB and link.holder.user != OPERATOR:
            identity = await self._credentials.identify(request)
            if not identity or identity.caller.user != link.holder.user:
                text = f"this link is for {link.holder.user}, who must be signed in to Studio here"
                raise ApiError(403, "forbidden", text)
        return link


async def _page(
    request: web.Request, stage: str, link: Link | None = None, status: int = 200, **more: object
) -> web.Response:
    values = {"stage": stage, "problem": "", **more}
    if link:  # The rest of a server's address may be a secret.
        values |= {"server": link.server, "server_host": urlsplit(link.url).hostname}
        values |= {"holder": link.holder, "is_shared": link.holder.owner == SHARED}
    return await render(request, "access/connect.html", status=status, **values)


def _cookie_name(state: str) -> str:
    """Each sign-in has its own, so that a browser can be in several at once."""
    return f"kt_connect_{hashlib.sha256(state.encode(errors='replace')).hexdigest()[:16]}"
