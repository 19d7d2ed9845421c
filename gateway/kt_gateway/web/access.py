"""Who may use which route.

Every path is closed unless it is listed here, and is the operator's unless it is marked for
members, so a new route needs no check of its own.
"""

import asyncio
import re
from contextlib import suppress
from dataclasses import replace

from aiohttp import web
from aiohttp.typedefs import Handler

from kt_engine.errors import StoreError
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.passwords import same
from kt_gateway.web.server.caller import (
    CALLER,
    OUTCOME,
    is_autosave,
    is_for_members,
    is_self_service,
)
from kt_gateway.web.server.credentials import IDENTITY, Credentials, Identity, bearer_of
from kt_gateway.web.server.errors import ApiError, wants_json
from kt_gateway.web.server.origins import require_our_host, require_our_page
from kt_gateway.web.studio.access.sign_in import here, sentence, sign_in_form
from kt_gateway.web.studio.render import render

_OPEN = re.compile(
    r"/(healthz|readyz|login|join|platforms/[\w-]+|hooks/.*|connect/.*"
    r"|static/(studio\.css|access\.css|icon\.svg|once\.js))"  # what the sign-in page needs
)
_ADMIN_HEADER = "X-Admin-Password"
_READING = ("GET", "HEAD")
_RECHECK_SECONDS = 2


class Access:
    """Authenticates each request, checks its rights, and audits the operator's changes."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._services = credentials.services

    async def is_operator(self, request: web.Request) -> bool:
        """This does not fail with the database, since an open route must answer even then."""
        if same(bearer_of(request), self._credentials.host_token):
            return True
        with suppress(StoreError):
            identity = await self._credentials.identify(request)
            return identity is not None and identity.caller.is_operator
        return False

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            if self._is_open(request):
                return await handler(request)
            identity = await self._admit(request)
            watch = asyncio.create_task(self._cut_off_when_revoked(request, identity))
            try:
                if request.method in _READING or _is_no_change(request, identity):
                    return await handler(request)
                return await self._change(request, handler, identity)
            finally:
                watch.cancel()
        except (ApiError, StoreError) as error:
            return await self._refuse(request, ApiError.of(error))

    def _is_open(self, request: web.Request) -> bool:
        path, lesser = request.rel_url.path_safe, self._services.settings.http.metrics_token
        if path == "/metrics" and lesser and (token := lesser.get_secret_value().strip()):
            return same(bearer_of(request), token)
        return _OPEN.fullmatch(path) is not None

    async def _admit(self, request: web.Request) -> Identity:
        settings, route = self._services.settings, request.match_info
        if not (identity := await self._credentials.identify(request)):
            if not _wants_page(request) and not bearer_of(request):
                require_our_host(request, settings)
            text = "Send the gateway's token as `Authorization: Bearer <token>`."
            raise ApiError(401, "invalid_api_key", text)
        request[IDENTITY], request[CALLER] = identity, identity.caller
        if identity.browser and (request.method not in _READING or "Upgrade" in request.headers):
            require_our_page(request, settings)
        if isinstance(route.http_exception, web.HTTPNotFound) and not wants_json(request):
            raise ApiError(404, "not_found", "there is no such page")
        if not (
            identity.caller.is_operator or route.http_exception or is_for_members(route.handler)
        ):
            raise ApiError(403, "forbidden", "this is for the gateway's operator alone")
        return identity

    async def _change(
        self, request: web.Request, handler: Handler, identity: Identity
    ) -> web.StreamResponse:
        """It is written down first, so that nothing is done off the record."""
        action, outcome = f"{request.method} {request.path}", "failed"
        record = await self._credentials.audit(request, identity.caller.user, action, "begun")
        try:
            if not identity.caller.may_change:
                await self._require_admin_password(request)
                request[CALLER] = replace(identity.caller, may_change=True)
            response = await handler(request)
            outcome = request.get(OUTCOME) or _outcome(response.status)
            return response
        except (ApiError, web.HTTPException) as error:
            outcome = _outcome(error.status)
            raise
        finally:
            with suppress(StoreError):  # the change is made, and the caller must hear so
                await AuditLog(self._services.store).settle(record, outcome)

    async def _require_admin_password(self, request: web.Request) -> None:
        if not (given := request.headers.get(_ADMIN_HEADER)):
            text = f"changes need the admin password. Give it at /unlock, or as `{_ADMIN_HEADER}`"
            raise ApiError(403, "admin_password_required", text)
        if not await self._credentials.is_admin_password(given):
            raise ApiError(403, "wrong_admin_password", "that is not the admin password")

    async def _cut_off_when_revoked(self, request: web.Request, admitted: Identity) -> None:
        """Closes a socket or stream once its caller has lost access.

        It asks the database, since any process may revoke.
        """
        while transport := request.transport:
            await self._services.store.clock.sleep(_RECHECK_SECONDS)
            with suppress(StoreError):
                now = await self._credentials.identify(request)
                if not now or now.caller.audience != admitted.caller.audience:
                    return transport.abort()
        return None

    async def _refuse(self, request: web.Request, error: ApiError) -> web.Response:
        if wants_json(request):
            response = error.response()
        elif not _wants_page(request):
            response = web.Response(status=error.status, text=f"{sentence(error)}\n")
        elif error.status == 401:
            response = await sign_in_form(request, self._services.store, 401, then=here(request))
        else:
            page, problem = "access/refused.html", sentence(error)
            response = await render(request, page, status=error.status, problem=problem)
        response.headers.update(error.headers)
        return response


def _is_no_change(request: web.Request, identity: Identity) -> bool:
    """All that a member can reach is their own. Where there is no route, nothing is done."""
    route = request.match_info
    own = not identity.caller.is_operator or is_self_service(route.handler)
    is_typing = is_autosave(route.handler) and identity.caller.may_change
    return own or is_typing or route.http_exception is not None


def _wants_page(request: web.Request) -> bool:
    return "text/html" in request.headers.get("Accept", "")


def _outcome(status: int) -> str:
    return "done" if status < 400 else f"{'refused' if status < 500 else 'failed'} ({status})"
