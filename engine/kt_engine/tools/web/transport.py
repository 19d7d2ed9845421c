"""One GET, of bounded size. It follows no redirect, keeps no cookie and uses no proxy."""

import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from kt_engine.tools.tool import ToolError
from kt_engine.tools.web.addresses import Address
from kt_engine.util.streams import read_bounded


@dataclass(frozen=True, slots=True)
class HttpRequest:
    url: URL
    headers: Mapping[str, str]
    max_bytes: int
    """Counted after decompression."""
    addresses: Sequence[Address] | None = None
    """Where to connect, in place of a look-up."""


@dataclass(frozen=True, slots=True)
class HttpReply:
    status: int
    body: bytes = b""
    media_type: str | None = None
    charset: str | None = None
    location: str | None = None
    cut: bool = False
    """Whether there was more than `max_bytes`."""


Transport = Callable[[HttpRequest], Awaitable[HttpReply]]


async def get(request: HttpRequest) -> HttpReply:
    """The caller limits the time."""
    resolver = None if request.addresses is None else _Pinned(request.addresses)
    try:
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=resolver),
                headers={"User-Agent": "Mozilla/5.0 (compatible; kt-gateway)"},
                timeout=aiohttp.ClientTimeout(),
            ) as session,
            session.get(request.url, headers=request.headers, allow_redirects=False) as response,
        ):
            body = await read_bounded(response.content.iter_any(), request.max_bytes)
            return HttpReply(
                response.status,
                body[: request.max_bytes],
                response.content_type if "Content-Type" in response.headers else None,
                response.charset,
                response.headers.get("Location"),
                cut=len(body) > request.max_bytes,
            )
    except (aiohttp.ClientError, ValueError) as error:
        raise ToolError(f"The request to {request.url.host} failed: {error}") from error


class _Pinned(AbstractResolver):
    """The name still goes into the Host header and the certificate check."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=str(address),
                port=port,
                family=socket.AF_INET if address.version == 4 else socket.AF_INET6,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        """It holds nothing."""
