"""The pages for a person's own account, and for the admin password."""

from datetime import tzinfo
from functools import partial
from typing import TypeVar

from aiohttp import web

from kt_engine.errors import InvalidRequestError
from kt_engine.util.clock import local_time
from kt_engine.util.text import well_formed
from kt_gateway.members import admin_password, passwords
from kt_gateway.members.roster import Member, Roster
from kt_gateway.members.sign_ins import UNLOCKED_MINUTES, SignIn, SignIns
from kt_gateway.web.api.route import parse
from kt_gateway.web.api.shapes import Given
from kt_gateway.web.server.body import decoded, read_body
from kt_gateway.web.server.caller import CALLER, for_members, self_service
from kt_gateway.web.server.credentials import COOKIE_PATH, IDENTITY, Attempts, Credentials
from kt_gateway.web.server.errors import ApiError
from kt_gateway.web.studio.access.sign_in import fields_of, redirect
from kt_gateway.web.studio.render import render

T = TypeVar("T", bound=Given)

_LARGEST_BODY = 2**16


class NewPassword(Given):
    current: str
    new: str


class NewToken(Given):
    label: str


class AccountPages:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._services = services = credentials.services
        self._roster, self._sign_ins = Roster(services.store), SignIns(services.store)
        self._attempts = Attempts(services.store.clock)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/account", self._show),
            web.post("/account/password", self._change_password),
            web.post("/account/tokens", self._add_token),
            web.post("/account/sign-ins/{id:[0-9a-f]+}/revoke", self._revoke),
            web.post("/logout", self._sign_out),
            web.get("/unlock", self._ask_for_admin_password),
            web.post("/unlock", self._unlock),
        ]

    @for_members
    async def _show(self, request: web.Request) -> web.Response:
        user = request[CALLER].user
        return await render(
            request,
            "access/account.html",
            this=request[IDENTITY].browser,
            browsers=await self._sign_ins.of(user, "browser"),
            tokens=await self._sign_ins.of(user, "token"),
            has_admin_password=bool(await admin_password.stored(self._services.store.database)),
            unlocked_minutes=UNLOCKED_MINUTES,
            shortest=passwords.SHORTEST,
            when=partial(_when, self._services.settings.timezone),
        )

    @self_service
    async def _change_password(self, request: web.Request) -> web.Response:
        member = await self._member(browser := _browser(request))
        given = await _body(request, NewPassword)
        check = partial(passwords.matches, member.password_hash, given.current)
        try:
            if not await self._attempts.make(member.name, member.name, check):
                raise InvalidRequestError("that is not your current password")
            await self._roster.change_password(member.name, given.new, keeping=browser.id)
        except InvalidRequestError as error:
            return ApiError.of(error).response()
        await self._credentials.audit(request, member.name, "change the password")
        notice = "Your password is changed, and your other browsers are signed out."
        return web.json_response({"notice": notice})

    @self_service
    async def _add_token(self, request: web.Request) -> web.Response:
        member, given = await self._member(_browser(request)), await _body(request, NewToken)
        try:
            token = await self._sign_ins.add_token(member.name, given.label)
        except InvalidRequestError as error:
            return ApiError.of(error).response()
        await self._credentials.audit(request, member.name, "make an API token")
        notice = "Copy this token now. It will not be shown again."
        return web.json_response({"token": token, "notice": notice})

    @self_service
    async def _revoke(self, request: web.Request) -> web.Response:
        user, id = _browser(request).user, request.match_info["id"]
        if not await self._sign_ins.revoke(user, id):
            raise ApiError(404, "not_found", "it has ended already")
        await self._credentials.audit(request, user, f"revoke {id}")
        return web.json_response({"revoked": id})

    @self_service
    async def _sign_out(self, request: web.Request) -> web.Response:
        browser, response = _browser(request), redirect(request, "login")
        await self._sign_ins.revoke(browser.user, browser.id)
        response.del_cookie(self._credentials.cookie_name, path=COOKIE_PATH)
        return response

    async def _ask_for_admin_password(self, request: web.Request) -> web.Response:
        then = well_formed(request.query.get("then", ""))
        if request[CALLER].may_change:
            return redirect(request, then)
        return await render(request, "access/unlock.html", problem="", then=then)

    @self_service
    async def _unlock(self, request: web.Request) -> web.Response:
        if not request[CALLER].is_operator:
            raise ApiError(403, "forbidden", "this is for the gateway's operator alone")
        browser, fields = _browser(request), await fields_of(request)
        audit = partial(self._credentials.audit, request, browser.user, "give the admin password")
        if not await self._credentials.is_admin_password(fields["password"]):
            await audit("refused")
            problem, then = "That is not the admin password.", fields["then"]
            return await render(
                request, "access/unlock.html", status=403, problem=problem, then=then
            )
        await audit()
        await self._sign_ins.unlock(browser.id)
        return redirect(request, fields["then"])

    async def _member(self, browser: SignIn) -> Member:
        if not (member := await self._roster.member(browser.user)):
            raise ApiError(403, "forbidden", "this is for members. The operator has `http.token`")
        return member


async def _body(request: web.Request, model: type[T]) -> T:
    return parse(model, decoded(await read_body(request, _LARGEST_BODY)))


def _when(zone: tzinfo | None, at: float) -> str:
    return f"{local_time(at, zone):%d %b %Y, %H:%M}"


def _browser(request: web.Request) -> SignIn:
    """A token that has leaked must not be able to make another, or to take the account."""
    if not (browser := request[IDENTITY].browser):
        raise ApiError(403, "forbidden", "a token cannot do this. Sign in with a browser")
    return browser
