"""The page of members, invitations and the audit log."""

from aiohttp import web

from kt_gateway.maintenance.deletion import Eraser
from kt_gateway.maintenance.erasing import begin_erasing_member
from kt_gateway.members.audit import AuditLog
from kt_gateway.members.roster import INVITATION_DAYS, Roster, name_of
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.shapes import Given
from kt_gateway.web.studio.page import PageContent

_RECORDS = 50


class Invitee(Given):
    name: str
    again: str = ""
    """The value of a checkbox, which is blank unless it is ticked."""


async def show(call: ApiCall) -> PageContent:
    services, roster = call.services, Roster(call.services.store)
    removed = await roster.removed()
    return PageContent(
        "access/members.html",
        members=await roster.members(),
        invitations=await roster.invitations(),
        removed={each.name: await services.people.users_of(each.person) for each in removed},
        creatures_of=services.router.in_browser,
        records=await AuditLog(services.store).latest(_RECORDS),
    )


async def invite(call: ApiCall, body: Invitee) -> web.Response:
    """With no `public_url` the link is relative, since only the browser knows a proxy's prefix."""
    path = await Roster(call.services.store).invite(body.name, again=bool(body.again))
    name, site = name_of(body.name), call.services.settings.http.public_url or "."
    call.audit(f"invited {name}")
    notice = (
        f"Send this link to {name}. It works once, within {INVITATION_DAYS} days,"
        " and will not be shown again."
    )
    return web.json_response({"link": site.rstrip("/") + path, "notice": notice})


async def withdraw(call: ApiCall, name: str) -> web.Response:
    await Roster(call.services.store).withdraw(name)
    return web.json_response({"notice": f"The link for {name} no longer works."})


async def remove(call: ApiCall, name: str) -> web.Response:
    await Roster(call.services.store).remove(name)
    return web.json_response({"notice": f"{name} can no longer sign in."})


async def erase(call: ApiCall, name: str) -> web.Response:
    services, store = call.services, call.services.store
    erasure = await begin_erasing_member(name, store, services.config)
    await Eraser.serving(services).clear(erasure)
    return web.json_response({"notice": f"The sessions, notes and files of {name} are erased."})
