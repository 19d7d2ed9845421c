"""A route, declared once. Its handler's signature says what it takes and gives.

After the `ApiCall`, a handler's parameters are the path's, and pydantic models named `query`,
`headers` and `body`. It returns a model, a `Reply` or a `Stream`. Its docstring is the summary.
"""

import inspect
import re
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from importlib.metadata import version
from typing import Any, Generic, TypeVar, get_args, get_origin, get_type_hints

from aiohttp import web
from pydantic import BaseModel, ValidationError
from pydantic.json_schema import JsonSchemaMode, models_json_schema

from kt_engine.config.faults import reason_of
from kt_engine.config.hints import nearest
from kt_engine.errors import KTError
from kt_engine.util.clock import Clock
from kt_engine.util.text import header_text, well_formed
from kt_engine.util.threads import computed
from kt_gateway.config.descriptions import Described
from kt_gateway.core.request_body import LARGE_BODY
from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.server.body import decoded, read_body
from kt_gateway.web.server.errors import ApiError, ErrorBody

T = TypeVar("T", bound=BaseModel)

_HEARTBEAT_SECONDS = 15
_HEADERS = {"Content-Type": "text/event-stream; charset=utf-8", "X-Accel-Buffering": "no"}
LARGEST_BODY = 32 * 2**20
Json = dict[str, Any]
_Schemas = Mapping[tuple[Any, JsonSchemaMode], Json]

_JSON = "application/json"


@dataclass(frozen=True, slots=True)
class Frame(Generic[T]):
    data: T
    id: int | None = None


@dataclass(frozen=True, slots=True)
class Stream(Generic[T]):
    frames: AsyncGenerator[Frame[T] | None, None]
    """It yields None now and then, while there is nothing to send."""
    headers: Mapping[str, str] = field(default_factory=dict)
    last_word: str | None = None
    """Sent when the frames have ended well."""


async def send_stream(request: web.Request, stream: Stream[T], clock: Clock) -> web.StreamResponse:
    response = web.StreamResponse(headers={**_HEADERS, **stream.headers})
    with suppress(ConnectionError):
        async with aclosing(_encoded(stream, clock)) as pieces:
            async for piece in pieces:  # It is begun first, so that its clean-up always runs.
                if request.transport is None:
                    break
                await response.prepare(request)
                if piece:
                    await response.write(piece.encode())
    return response


async def _encoded(stream: Stream[T], clock: Clock) -> AsyncGenerator[str, None]:
    beat_at = 0.0
    try:
        async with aclosing(stream.frames) as frames:
            async for frame in frames:
                if frame is None and clock.now() < beat_at:
                    yield ""
                    continue
                beat_at = clock.now() + _HEARTBEAT_SECONDS
                yield _event(frame.data.model_dump_json(), frame.id) if frame else ":\n\n"
    except KTError as error:
        yield _event(ApiError.of(error).body.model_dump_json())
    else:
        if stream.last_word:
            yield _event(stream.last_word)


def _event(data: str, id: int | None = None) -> str:
    # JSON leaves these as they are, and some clients end a line at them.
    for separator in "\x85\u2028\u2029":
        data = data.replace(separator, f"\\u{ord(separator):04x}")
    return ("" if id is None else f"id: {id}\n") + f"data: {data}\n\n"


@dataclass(frozen=True, slots=True)
class Reply(Generic[T]):
    body: T
    headers: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ApiRoute:
    method: str
    path: str
    handler: Callable[..., Awaitable[BaseModel | Reply[Any] | Stream[Any]]]
    status: int = 200
    for_all: bool = False
    """Whether its handler keeps to what the caller may see. If not, it is the operator's alone."""
    self_service: bool = False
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
        if isinstance(result, Stream):
            return await send_stream(request, result, call.services.store.clock)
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
        given = {name: header_text(request.headers.get(name, "")) for name in names}
        return parse(model, {name: value for name, value in given.items() if value})
    raw = await read_body(request, LARGEST_BODY)
    return await computed(lambda: parse(model, decoded(raw)), is_large=len(raw) > LARGE_BODY)


def describe(routes: Sequence[ApiRoute]) -> Json:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(ErrorBody, "serialization")]
    for route in routes:
        models += [(model, "serialization") for model in _answers(route).values()]
        models += [(model, "validation") for part, model in route.takes.items() if part == "body"]
    schemas, definitions = models_json_schema(
        models, ref_template="#/components/schemas/{model}", schema_generator=Described
    )
    paths: Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "kt-gateway", "version": version("kt-gateway")},
        "servers": [{"url": ".."}],  # so that it also works under a proxy's path prefix
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": definitions["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(route: ApiRoute, schemas: _Schemas) -> Json:
    summary, _, more = (inspect.getdoc(route.handler) or "").partition("\n\n")
    content = {
        media: {"schema": schemas[model, "serialization"]}
        for media, model in _answers(route).items()
    }
    error = {_JSON: {"schema": schemas[ErrorBody, "serialization"]}}
    operation: Json = {
        "operationId": route.handler.__name__,
        "summary": summary,
        "description": more,
        "parameters": [
            *(_in_path(name) for name in re.findall(r"\{(\w+)\}", route.path)),
            *_parameters(route.takes.get("query"), "query"),
            *_parameters(route.takes.get("headers"), "header"),
        ],
        "responses": {
            str(route.status): {"description": "Success", "content": content},
            "default": {"description": "An error, with its cause and fix", "content": error},
        },
    }
    if body := route.takes.get("body"):
        taken = {_JSON: {"schema": schemas[body, "validation"]}}
        operation["requestBody"] = {"required": True, "content": taken}
    return operation


def _answers(route: ApiRoute) -> dict[str, type[BaseModel]]:
    """Maps each media type of the response to its model. A stream's is that of an event's data."""
    returned = get_type_hints(route.handler)["return"]
    is_one = get_origin(returned) in (None, Reply, Stream)
    return {
        "text/event-stream" if get_origin(kind) is Stream else _JSON: (*get_args(kind), kind)[0]
        for kind in ([returned] if is_one else get_args(returned))
    }


def _in_path(name: str) -> Json:
    return {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}


def _parameters(model: type[BaseModel] | None, where: str) -> list[Json]:
    whole = model.model_json_schema(schema_generator=Described) if model else {}
    return [
        {"name": name, "in": where, "required": name in whole.get("required", ()), "schema": schema}
        for name, schema in whole.get("properties", {}).items()
    ]
