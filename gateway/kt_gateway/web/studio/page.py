"""What Studio's pages have in common.

A page is a function that takes the API's `ApiCall`, the path's parameters and perhaps a `query` or
a JSON `body`, and returns what to show.
"""

from collections.abc import Awaitable, Callable
from typing import get_type_hints

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import ConfigDict

from kt_engine.errors import KTError
from kt_engine.util.text import well_formed
from kt_gateway.core.services import Services
from kt_gateway.web.api.call import ApiCall, Feeds
from kt_gateway.web.api.route import parse
from kt_gateway.web.api.shapes import Paging
from kt_gateway.web.server.body import decoded, read_body
from kt_gateway.web.server.errors import ApiError
from kt_gateway.web.studio.render import render
from kt_gateway.web.studio.wording import Times

_LARGEST_BODY = 4 * 2**20


class PageContent:
    def __init__(self, template: str, /, **given: object) -> None:
        self.template, self.given = template, given


class Query(Paging):
    """Links pick up parameters of others' on their way, so unknown ones are passed over."""

    model_config = ConfigDict(extra="ignore")

    @property
    def paging(self) -> Paging:
        return Paging(cursor=self.cursor, limit=self.limit)


Page = Callable[..., Awaitable[PageContent | web.Response]]


def handler_of(page: Page, services: Services) -> Handler:
    query, body = map(get_type_hints(page).get, ("query", "body"))

    async def handle(request: web.Request) -> web.StreamResponse:
        call = ApiCall.of(request, services, Feeds(services.store))
        arguments: dict[str, object] = {k: well_formed(v) for k, v in request.match_info.items()}
        try:
            if query:
                given = {name: value for name, value in request.query.items() if value.strip()}
                arguments["query"] = parse(query, given)
            if body:
                arguments["body"] = parse(body, decoded(await read_body(request, _LARGEST_BODY)))
            shown = await page(call, **arguments)
        except KTError as error:
            return await _refusal(request, ApiError.of(error))
        if isinstance(shown, web.Response):
            return shown
        times = times_of(call)
        return await render(request, shown.template, status=200, times=times, **shown.given)

    return handle


def times_of(call: ApiCall) -> Times:
    return Times(call.services.store.clock.now(), call.services.settings.timezone)


async def _refusal(request: web.Request, error: ApiError) -> web.Response:
    if request.method == "POST":  # from a button's script
        return error.response()
    # The API's own hints name its routes, which are no help here.
    cause = str(error).partition(". /api/")[0].replace("`", "")
    status = error.status
    return await render(request, "problem.html", status=status, code=status, cause=cause)
