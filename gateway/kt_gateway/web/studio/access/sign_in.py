"""The ways to sign in (link, token, password and invitation), and what all forms share."""

import logging
import re
import secrets
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from urllib.parse import parse_qsl

from aiohttp import web

from kt_adapters import UserId
from kt_adapters.web import OPERATOR
from kt_engine.errors import InvalidRequestError, KTError, NotFoundError
from kt_engine.store.database import GuardError, Statement
from kt_engine.store.store import Store
from kt_engine.util.text import well_formed
from kt_gateway.members import passwords
from kt_gateway.members.roster import Roster, name_of
from kt_gateway.web.server.body import read_body
from kt_gateway.web.server.credentials import Attempts, Credentials
from kt_gateway.web.server.errors import ApiError
from kt_gateway.web.server.origins import address_of, require_our_host, require_our_page
from kt_gateway.web.studio.render import render

log = logging.getLogger(__name__)

_LINK_SECONDS = 3600
_LARGEST = 2**19


class SignInPages:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._services = services = credentials.services
        self._roster = Roster(services.store)
        self._attempts = Attempts(services.store.clock)
        self._link_code = secrets.token_hex(16)
        self._link_expires_at = services.store.clock.now() + _LINK_SECONDS

    @property
    def link(self) -> str:
        """It works for an hour. It is printed, and logs get shared, so it holds no token."""
        return f"/login?code={self._link_code}"

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/login", self._follow_link),
            web.post("/login", self._submit),
            web.get("/join", self._show_invitation),
            web.post("/join", self._accept_invitation),
        ]

    async def _follow_link(self, request: web.Request) -> web.Response:
        code, services = request.query.get("code"), self._services
        identity = await self._credentials.identify(request)
        if identity and identity.browser and (identity.caller.is_operator or code is None):
            return redirect(request, "chat")
        if code is None:
            return await sign_in_form(
                request, services.store, 200, then=request.query.get("then", "")
            )
        in_time = services.store.clock.now() < self._link_expires_at
        if in_time and passwords.same(code, self._link_code):
            return await self._admit(request, OPERATOR)
        self._attempts.missed(address_of(request, services.settings))
        problem = "That link has expired. It lasts for an hour, or until the gateway restarts."
        return await sign_in_form(request, services.store, 401, problem=problem)

    async def _submit(self, request: web.Request) -> web.Response:
        self._refuse_other_pages(request)
        fields = await fields_of(request)
        try:
            if fields["name"]:
                return await self._admit_member(request, fields)
            return await self._admit(
                request, self._operator(request, fields["token"]), fields["then"]
            )
        except ApiError as error:
            response = await sign_in_form(
                request, self._services.store, error.status, fields["then"], sentence(error)
            )
            response.headers.update(error.headers)
            return response

    def _operator(self, request: web.Request, token: str) -> UserId:
        if passwords.same(token.strip(), self._credentials.host_token):
            return OPERATOR
        self._attempts.missed(address := address_of(request, self._services.settings))
        log.warning("A wrong token was given at the sign-in page, from %s", address)
        raise ApiError(401, "invalid_api_key", "that is not this gateway’s token")

    async def _admit_member(self, request: web.Request, fields: Mapping[str, str]) -> web.Response:
        settings, name = self._services.settings, name_of(fields["name"])
        require_our_host(request, settings)
        member, address = await self._roster.member(name), address_of(request, settings)
        check = partial(
            passwords.matches, member.password_hash if member else None, fields["password"]
        )
        if await self._attempts.make(address, name, check) and member:
            with suppress(GuardError):
                return await self._admit(request, name, fields["then"], member.has_same_password())
        log.warning("A wrong name or password was given at the sign-in page, from %s", address)
        raise ApiError(401, "wrong_password", "the name or the password is wrong")

    async def _show_invitation(self, request: web.Request) -> web.Response:
        return await self._invitation(request, request.query.get("code", ""))

    async def _accept_invitation(self, request: web.Request) -> web.Response:
        self._refuse_other_pages(request)
        require_our_host(request, self._services.settings)
        fields = await fields_of(request)
        try:
            name = await self._roster.accept(fields["code"], fields["password"])
        except (InvalidRequestError, NotFoundError) as error:
            return await self._invitation(request, fields["code"], sentence(error))
        await self._credentials.audit(request, name, "accept the invitation")
        return await self._admit(request, name)

    async def _invitation(self, request: web.Request, code: str, problem: str = "") -> web.Response:
        settings = self._services.settings
        require_our_host(request, settings)
        if not (name := await self._roster.invited(code)):
            self._attempts.missed(address_of(request, settings))
        return await render(
            request,
            "access/join.html",
            status=(400 if problem else 200) if name else 404,
            name=name,
            code=code,
            problem=problem,
            shortest=passwords.SHORTEST,
        )

    async def _admit(
        self, request: web.Request, user: UserId, then: str = "", *guards: Statement
    ) -> web.Response:
        response = redirect(request, then or "chat")
        await self._credentials.sign_in(request, response, user, *guards)
        return response

    def _refuse_other_pages(self, request: web.Request) -> None:
        """They could sign a browser in as someone else. What has no Origin is no browser."""
        if "Origin" in request.headers:
            require_our_page(request, self._services.settings)


async def sign_in_form(
    request: web.Request, store: Store, status: int, then: str = "", problem: str = ""
) -> web.Response:
    """`then` is the page to go on to."""
    values = {"then": then, "problem": problem, "has_members": bool(await Roster(store).members())}
    return await render(request, "access/sign_in.html", status=status, **values)


async def fields_of(request: web.Request) -> dict[str, str]:
    """Reads a form's fields. One that was not sent is empty."""
    body = await read_body(request, _LARGEST)
    return defaultdict(str, parse_qsl(body.decode(errors="replace")))


def redirect(request: web.Request, to: str) -> web.Response:
    """Relative to Studio's root, so it works under a proxy's prefix and cannot leave the site."""
    root = "../" * (request.rel_url.raw_path.count("/") - 1) or "./"
    path = to if re.fullmatch(r"[!-~]{0,2000}", to) else ""
    return web.Response(status=303, headers={"Location": root + path})


def here(request: web.Request) -> str:
    """Returns this request's page, to come back to after a form."""
    return well_formed(request.raw_path[1:]) if request.method == "GET" else ""


def sentence(error: KTError) -> str:
    text = well_formed(str(error)).removesuffix(".")
    return f"{text[:1].upper()}{text[1:]}."
