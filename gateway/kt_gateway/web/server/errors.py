"""Errors as programs get them. They have OpenAI's shape, under /api as under /v1."""

import logging

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from kt_engine.errors import (
    ConfigError,
    ConflictError,
    InvalidRequestError,
    KTError,
    NotFoundError,
    SessionNotFoundError,
    StoreError,
)
from kt_engine.util.text import redact, well_formed

log = logging.getLogger(__name__)

_ALSO_JSON = ("/api", "/v1", "/mcp", "/metrics")
_KINDS = (
    (NotFoundError | SessionNotFoundError, 404, "not_found"),
    (InvalidRequestError | ConfigError, 400, "invalid_request"),
    (ConflictError, 409, "conflict"),
)


class Problem(BaseModel):
    message: str
    type: str
    code: str
    param: str | None


class ErrorBody(BaseModel):
    error: Problem


class ApiError(KTError):
    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        param: str | None = None,
        retry: bool = False,
        wait: int = 0,
    ) -> None:
        """`retry` says that the same request can be sent again at no risk of a second turn.
        `wait` is how many seconds to leave before that."""
        super().__init__(message)
        self.status, self.code, self.param, self.retry = status, code, param, retry
        self.wait = wait or (5 if status == 503 else 0)

    @classmethod
    def of(cls, error: KTError) -> "ApiError":
        if isinstance(error, ApiError):
            return error
        if isinstance(error, StoreError):
            log.error("%s", error)
            return cls(503, "store_unavailable", f"{error}. Try again when that is mended")
        found = ((status, code) for kind, status, code in _KINDS if isinstance(error, kind))
        return cls(*next(found, (500, "internal")), str(error))

    @property
    def body(self) -> ErrorBody:
        kind = "invalid_request_error" if self.status < 500 else "server_error"
        message, param = well_formed(redact(str(self))), self.param and well_formed(self.param)
        return ErrorBody(error=Problem(message=message, type=kind, code=self.code, param=param))

    @property
    def headers(self) -> dict[str, str]:
        # Unless told not to, OpenAI's clients repeat a request after any 409 or 5xx.
        headers = {"X-Should-Retry": str(self.retry).lower()}
        if self.wait:
            headers["Retry-After"] = str(self.wait)
        if self.status == 401:
            headers["WWW-Authenticate"] = "Bearer"
        return headers

    def response(self) -> web.Response:
        return web.json_response(
            text=self.body.model_dump_json(), status=self.status, headers=self.headers
        )


def wants_json(request: web.Request) -> bool:
    return request.path.startswith(("/api/", "/v1/")) or request.path in _ALSO_JSON


@web.middleware
async def json_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except KTError as error:
        if not wants_json(request):
            raise
        return ApiError.of(error).response()
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed) as error:
        if not wants_json(request):
            raise
        text = f"there is no {request.method} {request.path}. /api/openapi.json lists the routes"
        response = ApiError(error.status, "no_such_route", text).response()
        if allowed := error.headers.get("Allow"):
            response.headers["Allow"] = allowed
        return response
