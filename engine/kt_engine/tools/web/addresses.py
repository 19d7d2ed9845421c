"""Which addresses a fetch may connect to."""

import asyncio
import re
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from kt_engine.tools.tool import ToolError

Address = IPv4Address | IPv6Address
Allowed = str | IPv4Network | IPv6Network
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


def parse_allowed(entry: str) -> Allowed:
    try:
        return ip_network(entry)
    except ValueError:
        if re.fullmatch(r"([\w-]+\.)*[\w-]*[a-z][\w-]*\.?", entry, re.ASCII | re.IGNORECASE):
            return entry.lower().removesuffix(".")
        raise ValueError("write a host name, an address, or a network like 10.1.0.0/16") from None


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
