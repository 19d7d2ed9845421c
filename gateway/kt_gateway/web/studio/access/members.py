"""The operator's page of members, invitations and the audit log."""

from functools import partial

from aiohttp import web

from kt_engine.errors import ConflictError, InvalidRequestError, NotFoundError
from kt_gateway.core.services import Services
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.roster import INVITATION_DAYS, Roster, name_of
from kt_gateway.web.studio.access.account import when
from kt_gateway.web.studio.access.forms import OUTCOME, fields_of, redirect, sentence
from kt_gateway.web.studio.render import render

_RECORDS = 50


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
            when=partial(when, services),
            problem=problem,
            invited=invited,
            link=link,
        )
