"""Studio's pages. What their buttons do is mostly the API's."""

from pathlib import Path

from aiohttp import web

from kt_gateway.core.services import Services
from kt_gateway.web.server.caller import for_members
from kt_gateway.web.studio.page import Page, handler_of
from kt_gateway.web.studio.pages import (
    admin,
    connections,
    creatures,
    members,
    overview,
    people,
    replays,
    review,
    sessions,
)

_FOR_ALL: dict[str, Page] = {
    "/": overview.show,
    "/sessions": sessions.show_all,
    "/sessions/{session}": sessions.show,
    "/sessions/{session}/image": sessions.image,
    "/sessions/{session}/export": sessions.download,
    "/creatures": creatures.show_all,
    "/creatures/{creature}": creatures.show,
    "/connections": connections.show,
    "/thumbs": review.thumbs,
}
_FOR_THE_OPERATOR: dict[str, Page] = {
    "/schedules": admin.show_schedules,
    "/schedules/{schedule}": admin.show_schedule,
    "/approvals": admin.show_approvals,
    "/people": people.show,
    "/members": members.show,
    "/review": review.show,
    "/replays": replays.show_all,
    "/replays/{replay}": replays.show,
}
_ACTIONS: dict[str, Page] = {
    "/pairings/{code}/approve": admin.pair,
    "/pairings/{code}/revoke": admin.revoke_pairing,
    "/members": members.invite,
    "/members/{name}/withdraw": members.withdraw,
    "/members/{name}/remove": members.remove,
    "/members/{name}/erase": members.erase,
    "/grants/{grant}/revoke": admin.revoke_grant,
    "/undelivered/retry": overview.retry_deliveries,
    "/undelivered/dismiss": overview.dismiss_deliveries,
    "/review/dismiss": review.dismiss,
    "/review/keep": review.keep,
    "/review/answers": review.answer,
    "/review/answers/{answer}/remove": review.remove_answer,
    "/replays": replays.plan,
    "/replays/{replay}/start": replays.start,
    "/replays/{replay}/stop": replays.stop,
    "/replays/{replay}/delete": replays.delete,
    "/replays/kept/drop": replays.unmark,
    "/creatures/{creature}/knowledge/sync": creatures.sync_knowledge,
}
_ACTIONS_FOR_ALL: dict[str, Page] = {
    "/connections/{server}/connect": connections.connect,
    "/connections/{server}/{owner}/disconnect": connections.disconnect,
}
_ASSET = r"/static/{name:[\w-]+\.(css|js|svg)}"
_FOLDER = Path(__file__).with_name("static")
# Not from `mimetypes`, which on some systems calls a script plain text.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def add_studio(app: web.Application, services: Services) -> None:
    app.router.add_get(_ASSET, _serve_asset)
    for path, page in _FOR_ALL.items():
        app.router.add_get(path, for_members(handler_of(page, services)))
    for path, page in _FOR_THE_OPERATOR.items():
        app.router.add_get(path, handler_of(page, services))
    for path, action in _ACTIONS.items():
        app.router.add_post(path, handler_of(action, services))
    for path, action in _ACTIONS_FOR_ALL.items():
        app.router.add_post(path, for_members(handler_of(action, services)))


@for_members
async def _serve_asset(request: web.Request) -> web.StreamResponse:
    file = _FOLDER / request.match_info["name"]
    headers = {"Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8", "Cache-Control": "no-cache"}
    return web.FileResponse(file, headers=headers)
