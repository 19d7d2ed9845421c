"""Any node takes HTTP. What only an account's holder can answer is passed on to it."""

import asyncio
import logging

import aiohttp
from aiohttp import web
from yarl import URL

from kt_gateway.config.schema import WEB

log = logging.getLogger(__name__)

FORWARDED = "Kt-Forwarded"

_HOP_BY_HOP = ("connection", "content-length", "keep-alive", "transfer-encoding", "upgrade")
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=3, sock_read=30)

_Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse[bool]


def account_of(request: web.Request) -> str | None:
    """The account whose adapter must be listening in order to answer this."""
    if request.path in ("/chat/socket", "/chat/files"):
        return WEB
    return request.match_info.get("account") if request.path.startswith("/platforms/") else None


def unavailable() -> web.Response:
    text = "The node that holds this account cannot be reached just now. Try again.\n"
    return web.Response(status=503, text=text, headers={"Retry-After": "5"})


async def forward(request: web.Request, node_url: str) -> web.StreamResponse:
    """With its own Host, Origin and credentials, so that the holder judges it as we would."""
    url = URL(node_url.rstrip("/") + request.raw_path, encoded=True)
    headers = [
        (name, value)
        for name, value in request.headers.items()
        if name.lower() not in (*_HOP_BY_HOP, "content-encoding", "expect")
        and not name.lower().startswith("sec-websocket-")
    ]
    headers.append((FORWARDED, "1"))
    try:
        async with aiohttp.ClientSession(timeout=_TIMEOUT, auto_decompress=False) as http:
            if request.headers.get("Upgrade", "").lower() == "websocket":
                async with http.ws_connect(url, headers=headers, heartbeat=10) as theirs:
                    return await _join(request, theirs)
            body = request.content if request.can_read_body else None
            async with http.request(
                request.method, url, headers=headers, data=body, allow_redirects=False
            ) as answer:
                kept = [(n, v) for n, v in answer.headers.items() if n.lower() not in _HOP_BY_HOP]
                return web.Response(status=answer.status, headers=kept, body=await answer.read())
    except (aiohttp.ClientError, TimeoutError) as error:
        log.warning(
            "Cannot pass a request on to %s (%r). Check its `cluster.node_url`",
            node_url,
            type(error),
        )
        return unavailable()


async def _join(request: web.Request, theirs: _Socket) -> web.StreamResponse:
    await (ours := web.WebSocketResponse(heartbeat=20)).prepare(request)
    await asyncio.gather(_pump(ours, theirs), _pump(theirs, ours))
    return ours


async def _pump(source: _Socket, sink: _Socket) -> None:
    try:
        async for message in source:
            if message.type is aiohttp.WSMsgType.TEXT:
                await sink.send_str(message.data)
            elif message.type is aiohttp.WSMsgType.BINARY:
                await sink.send_bytes(message.data)
    except ConnectionError:
        pass
    finally:
        await sink.close()
