"""The pages for accounts: a person's own, the admin password, and the list of members."""

from datetime import UTC, datetime, tzinfo
from functools import partial

from aiohttp import web

from kt_engine.errors import ConflictError, InvalidRequestError, NotFoundError
from kt_gateway.core.services import Services
from kt_gateway.members import admin_password, passwords
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.roster import INVITATION_DAYS, Member, Roster, name_of
from kt_gateway.members.sign_ins import UNLOCKED_MINUTES, SignIn, SignIns
from kt_gateway.web.server.caller import CALLER, for_members, self_service
from kt_gateway.web.server.credentials import IDENTITY, Attempts, Credentials
from kt_gateway.web.server.errors import ApiError
from kt_gateway.web.studio.access.sign_in import OUTCOME, came_from, fields_of, redirect, sentence
from kt_gateway.web.studio.render import render

_RECORDS = 50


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

    @self_service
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

    @self_service
    async def _add_token(self, request: web.Request) -> web.Response:
        member, fields = await self._member(_browser(request)), await fields_of(request)
        try:
            token = await self._sign_ins.add_token(member.name, fields["label"])
        except InvalidRequestError as error:
            return await self._page(request, problem=sentence(error))
        await self._credentials.audit(request, member.name, "make an API token")
        return await self._page(request, token=token)

    @self_service
    async def _revoke(self, request: web.Request) -> web.Response:
        user, id = _browser(request).user, request.match_info["id"]
        if await self._sign_ins.revoke(user, id):
            await self._credentials.audit(request, user, f"revoke {id}")
        return redirect(request, "account")

    @self_service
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
            when=partial(_when, self._services.settings.timezone),
            problem=problem,
            note=note,
            token=token,
        )


def _when(zone: tzinfo | None, at: float) -> str:
    local = datetime.fromtimestamp(at, UTC).astimezone(zone)
    return f"{local:%d %b %Y, %H:%M}"


def _browser(request: web.Request) -> SignIn:
    """A token that has leaked must not be able to make another, or to take the account."""
    if not (browser := request[IDENTITY].browser):
        raise ApiError(403, "forbidden", "a token cannot do this. Sign in with a browser")
    return browser


class MembersPage:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._roster = Roster(services.store)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/members", self._page),
            web.post("/members", self._invite),
            web.post("/members/{name}/remove", self._remove),
        ]

    async def _invite(self, request: web.Request) -> web.Response:
        fields = await fields_of(request)
        try:
            path = await self._roster.invite(fields["name"], again=bool(fields["again"]))
        except (InvalidRequestError, ConflictError) as error:
            return await self._page(request, problem=sentence(error))
        name, public_url = name_of(fields["name"]), self._services.settings.http.public_url
        request[OUTCOME] = f"invited {name}"
        site = public_url or request.headers.get("Origin") or f"{request.scheme}://{request.host}"
        return await self._page(request, invited=name, link=site.rstrip("/") + path)

    async def _remove(self, request: web.Request) -> web.Response:
        try:
            await self._roster.remove(request.match_info["name"])
        except NotFoundError as error:
            return await self._page(request, problem=sentence(error))
        return redirect(request, "members")

    async def _page(
        self, request: web.Request, *, problem: str = "", invited: str = "", link: str = ""
    ) -> web.Response:
        services = self._services
        return await render(
            request,
            "access/members.html",
            status=400 if problem else 200,
            members=await self._roster.members(),
            invitations=await self._roster.invitations(),
            creatures_of=services.router.in_browser,
            records=await AuditLog(services.store).latest(_RECORDS),
            days=INVITATION_DAYS,
            when=partial(_when, services.settings.timezone),
            problem=problem,
            invited=invited,
            link=link,
        )
