"""One GET of bounded size, and the addresses it may go to. No redirect or cookie."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address, ip_network

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from kt_engine.tools.tool import ToolError
from kt_engine.tools.web.settings import Allowed
from kt_engine.util.proxies import proxy_for
from kt_engine.util.streams import read_bounded

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[Sequence[Address]]]

_NAT64 = IPv6Network("64:ff9b::/96")
_IPV6_INTERNET = IPv6Network("2000::/3")
# Not public, though some or all versions of `ipaddress` say so.
_ALSO_PRIVATE = (
    ip_network("192.0.0.0/24"),  # protocol assignments
    ip_network("168.63.129.16"),  # Azure's host agent
    ip_network("2002::/16"),  # 6to4, which wraps any IPv4 address
)


async def system_resolver(host: str) -> list[Address]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [ip_address(endpoint[0]) for *_, endpoint in found]


@dataclass(frozen=True, slots=True)
class AddressGuard:
    allowed: Sequence[Allowed]
    resolve: Resolver

    async def addresses(self, host: str) -> Sequence[Address]:
        """Connect to these and no others: a second look-up could give another answer."""
        addresses = await self._look_up(host)
        if host.removesuffix(".") in self.allowed or all(map(self._permits, addresses)):
            return addresses
        raise ToolError(
            f"Refused: {host} is not a public address. The operator can list it in `allow_private`."
        )

    async def _look_up(self, host: str) -> Sequence[Address]:
        try:
            return [ip_address(host)]
        except ValueError:
            pass
        try:
            return await self.resolve(host)
        except (OSError, UnicodeError) as error:
            raise ToolError(f"The host {host} was not found.") from error

    def _permits(self, address: Address) -> bool:
        address = _unwrapped(address)
        networks = (entry for entry in self.allowed if not isinstance(entry, str))
        return _is_public(address) or any(address in network for network in networks)


def _unwrapped(address: Address) -> Address:
    """An IPv6 address that stands for an IPv4 one is judged as that."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        return IPv4Address(address.packed[-4:])
    return address


def _is_public(address: Address) -> bool:
    return (
        address.is_global
        and not address.is_multicast
        and (address.version == 4 or address in _IPV6_INTERNET)
        and not any(address in network for network in _ALSO_PRIVATE)
    )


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
    url, headers, name = request.url, request.headers, None
    try:
        if (proxy := proxy_for(url)) and request.addresses:
            # A proxy would look the name up again, so it is given the address that was checked.
            address = min(request.addresses, key=lambda each: each.version)
            headers = {**headers, "Host": url.host_port_subcomponent or ""}
            url, name, resolver = url.with_host(str(address)), url.raw_host, None
        async with (
            aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=resolver),
                headers={"User-Agent": "Mozilla/5.0 (compatible; kt-gateway)"},
                timeout=aiohttp.ClientTimeout(),
            ) as session,
            session.get(
                url, headers=headers, allow_redirects=False, proxy=proxy, server_hostname=name
            ) as response,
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
