"""A person's own account, and where the operator gives the admin password."""

from datetime import UTC, datetime
from functools import partial

from aiohttp import web

from kt_engine.errors import InvalidRequestError
from kt_gateway.core.services import Services
from kt_gateway.members import admin_password, passwords
from kt_gateway.members.roster import Member, Roster
from kt_gateway.members.sign_ins import UNLOCKED_MINUTES, SignIn, SignIns
from kt_gateway.web.server.attempts import Attempts
from kt_gateway.web.server.caller import CALLER, for_members, own_affairs
from kt_gateway.web.server.credentials import IDENTITY, Credentials
from kt_gateway.web.server.errors import ApiError
from kt_gateway.web.studio.access.forms import came_from, fields_of, redirect, sentence
from kt_gateway.web.studio.render import render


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
        return await self._page(request)

    @own_affairs
    async def _change_password(self, request: web.Request) -> web.Response:
        browser, fields = _browser(request), await fields_of(request)
        member = await self._member(browser)
        check = partial(passwords.matches, member.password_hash, fields["current"])
        try:
            if not await self._attempts.make(member.name, member.name, check):
                raise InvalidRequestError("that is not your current password")
            await self._roster.change_password(member.name, fields["new"], keeping=browser.id)
        except InvalidRequestError as error:
            return await self._page(request, problem=sentence(error))
        await self._credentials.audit(request, member.name, "change the password")
        note = "Your password is changed, and your other browsers are signed out."
        return await self._page(request, note=note)

    @own_affairs
    async def _add_token(self, request: web.Request) -> web.Response:
        member, fields = await self._member(_browser(request)), await fields_of(request)
        try:
            token = await self._sign_ins.add_token(member.name, fields["label"])
        except InvalidRequestError as error:
            return await self._page(request, problem=sentence(error))
        await self._credentials.audit(request, member.name, "make an API token")
        return await self._page(request, token=token)

    @own_affairs
    async def _revoke(self, request: web.Request) -> web.Response:
        user, id = _browser(request).user, request.match_info["id"]
        if await self._sign_ins.revoke(user, id):
            await self._credentials.audit(request, user, f"revoke {id}")
        return redirect(request, "account")

    @own_affairs
    async def _sign_out(self, request: web.Request) -> web.Response:
        browser, response = _browser(request), redirect(request, "login")
        await self._sign_ins.revoke(browser.user, browser.id)
        response.del_cookie(self._credentials.cookie_name)
        return response

    async def _ask_for_admin_password(self, request: web.Request) -> web.Response:
        then = came_from(request, self._services.settings)
        if request[CALLER].may_change:
            return redirect(request, then)
        return await render(request, "access/unlock.html", problem="", then=then)

    @own_affairs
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

    async def _page(
        self, request: web.Request, *, problem: str = "", note: str = "", token: str = ""
    ) -> web.Response:
        user = request[CALLER].user
        return await render(
            request,
            "access/account.html",
            status=400 if problem else 200,
            this=request[IDENTITY].browser,
            browsers=await self._sign_ins.of(user, "browser"),
            tokens=await self._sign_ins.of(user, "token"),
            has_admin_password=bool(await admin_password.stored(self._services.store.database)),
            unlocked_minutes=UNLOCKED_MINUTES,
            shortest=passwords.SHORTEST,
            when=partial(when, self._services),
            problem=problem,
            note=note,
            token=token,
        )


def when(services: Services, at: float) -> str:
    local = datetime.fromtimestamp(at, UTC).astimezone(services.settings.timezone)
    return f"{local:%d %b %Y, %H:%M}"


def _browser(request: web.Request) -> SignIn:
    """A token that has leaked must not be able to make another, or to take the account."""
    if not (browser := request[IDENTITY].browser):
        raise ApiError(403, "forbidden", "a token cannot do this. Sign in with a browser")
    return browser
