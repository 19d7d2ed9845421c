"""/mcp. It keeps no state, so each request gets a server of its own, made for its caller."""

import asyncio
from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any

from aiohttp import web
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import DEFAULT_MAX_REQUEST_BODY_SIZE

from kt_gateway.web.api.call import ApiCall
from kt_gateway.web.mcp.run_client import RunClient
from kt_gateway.web.mcp.tools import build_server
from kt_gateway.web.server.body import check_marks, read_body
from kt_gateway.web.server.errors import ApiError

_Message = MutableMapping[str, Any]


async def answer(request: web.Request, call: ApiCall) -> web.StreamResponse:
    server = build_server(RunClient(call.services, call.caller))
    manager = StreamableHTTPSessionManager(server, stateless=True)
    check_marks(body := await read_body(request, DEFAULT_MAX_REQUEST_BODY_SIZE))
    bridge = _Bridge(request, body)

    async def serve() -> None:
        async with manager.run():
            await manager.handle_request(bridge.scope, bridge.receive, bridge.send)

    await call.while_it_lasts(serve())
    if bridge.response is None:
        raise ApiError(503, "stopping", "the gateway is stopping. Ask again when it is back")
    return bridge.response


class _Bridge:
    """One of aiohttp's requests, as an ASGI application sees it."""

    def __init__(self, request: web.Request, body: bytes) -> None:
        self.response: web.StreamResponse | None = None
        self.scope = {
            "type": "http",
            "asgi": {"version": "3.0"},
            "method": request.method,
            "scheme": request.scheme,
            "path": request.path,
            "query_string": request.rel_url.raw_query_string.encode(errors="replace"),
            "headers": [(name.lower(), value) for name, value in request.raw_headers],
        }
        self._request = request
        self._incoming = asyncio.Queue[_Message]()  # no disconnect comes: the work is cancelled
        self._incoming.put_nowait({"type": "http.request", "body": body, "more_body": False})

    async def receive(self) -> _Message:
        return await self._incoming.get()

    async def send(self, message: _Message) -> None:
        with suppress(ConnectionError):
            if message["type"] == "http.response.start":
                headers = [(name.decode(), value.decode()) for name, value in message["headers"]]
                self.response = web.StreamResponse(status=message["status"], headers=headers)
                await self.response.prepare(self._request)
            elif self.response is not None and (body := message.get("body")):
                await self.response.write(body)
