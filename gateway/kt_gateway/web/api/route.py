"""A route, declared once. Its handler's signature says what it takes and gives.

After the `ApiCall`, a handler's parameters are the path's, and pydantic models named `query`,
`headers` and `body`. It returns a model, a `Reply` or a `Stream`. Its docstring is the summary.
"""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar, get_type_hints

from aiohttp import web
from pydantic import BaseModel, ValidationError

from kt_engine.config.faults import reason_of
from kt_engine.config.hints import nearest
from kt_engine.util.text import well_formed
from kt_engine.util.threads import computed
from kt_gateway.web.api import sse
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.api.json_body import decoded
from kt_gateway.web.server.body import read_body
from kt_gateway.web.server.errors import ApiError

T = TypeVar("T", bound=BaseModel)

LARGEST_BODY = 32 * 2**20
_LARGE_BODY = 2**15  # checking more than this could hold up every chat


@dataclass(frozen=True, slots=True)
class Reply(Generic[T]):
    body: T
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ApiRoute:
    method: str
    path: str
    handler: Callable[..., Awaitable[BaseModel | Reply[Any] | sse.Stream[Any]]]
    status: int = 200
    for_all: bool = False
    """Whether its handler keeps to what the caller may see. If not, it is the operator's alone."""
    own_affair: bool = False
    """Whether it can touch only the caller's own sessions, and so needs no admin password."""

    @cached_property
    def takes(self) -> dict[str, type[BaseModel]]:
        hints = get_type_hints(self.handler)
        return {part: hints[part] for part in ("query", "headers", "body") if part in hints}

    async def answer(self, request: web.Request, call: ApiCall) -> web.StreamResponse:
        arguments: dict[str, object] = {k: well_formed(v) for k, v in request.match_info.items()}
        for part, model in self.takes.items():
            arguments[part] = await _given(request, part, model)
        result = await self.handler(call, **arguments)
        if isinstance(result, sse.Stream):
            return await sse.send(request, result, call.services.store.clock)
        reply = result if isinstance(result, Reply) else Reply(result)
        text = reply.body.model_dump_json()
        return web.json_response(text=text, status=self.status, headers=reply.headers)


def parse(model: type[T], given: object) -> T:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        # A misspelt key also leaves the right one missing, and says more.
        problems = error.errors(include_url=False, include_context=False, include_input=False)
        first = min(problems, key=lambda found: found["type"] != "extra_forbidden")
    param, problem = ".".join(map(str, first["loc"])), reason_of(first)
    if first["type"] == "extra_forbidden":
        problem = f"there is no such key. {nearest(param[:100], model.model_fields)}"
    elif first["type"] == "model_type":
        problem = "it must be a JSON object"
    where = f"`{param[:100]}`" if param else "the request"
    raise ApiError(400, "invalid_request", f"{where}: {problem}", param=param[:100] or None)


async def _given(request: web.Request, part: str, model: type[T]) -> T:
    if part == "query":
        return parse(model, {name: value for name, value in request.query.items() if value})
    if part == "headers":
        names = [info.alias or name for name, info in model.model_fields.items()]
        return parse(model, {name: value for name in names if (value := request.headers.get(name))})
    raw = await read_body(request, LARGEST_BODY)
    return await computed(lambda: parse(model, decoded(raw)), is_large=len(raw) > _LARGE_BODY)
