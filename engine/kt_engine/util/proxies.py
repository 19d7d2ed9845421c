"""The one rule for which connections go through a proxy."""

import os
from ipaddress import ip_address, ip_network
from typing import TYPE_CHECKING

from yarl import URL

from kt_engine.errors import ConfigError

if TYPE_CHECKING:
    from aiohttp import ClientHandlerType, ClientRequest, ClientResponse

_ALWAYS_DIRECT = ("localhost", "127.0.0.0/8", "::1")


def proxy_for(url: URL) -> URL | None:
    """Raises `ConfigError` only if this URL needs a proxy that cannot be used."""
    name = "HTTPS_PROXY" if url.scheme in ("https", "wss") else "HTTP_PROXY"
    if not _variable(name):
        name = "ALL_PROXY"
    if not (given := _variable(name)):
        return None
    exempt = (*_ALWAYS_DIRECT, *_variable("NO_PROXY").lower().replace(",", " ").split())
    if any(_matches(entry, url) for entry in exempt):
        return None
    try:
        proxy = URL(given if "://" in given else f"http://{given}")
    except ValueError:
        proxy = URL()
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise ConfigError(  # The value is left out, since it may hold a password.
            f"{name} is not an HTTP proxy, and SOCKS is not supported. Set it to one such as"
            f" http://proxy:3128, or add {url.host} to NO_PROXY"
        )
    return proxy


async def through_proxy(request: "ClientRequest", send: "ClientHandlerType") -> "ClientResponse":
    """The middleware that applies the rule to an aiohttp session, redirects included."""
    from aiohttp import ClientConnectionError

    try:
        request.update_proxy(proxy_for(request.url), None, None)
    except ConfigError as error:
        raise ClientConnectionError(str(error)) from None
    return await send(request)


def _variable(name: str) -> str:
    return (os.environ.get(name.lower()) or os.environ.get(name, "")).strip()


def _matches(entry: str, url: URL) -> bool:
    """An entry is `*`, an address, a range, or a domain with all under it. It may have a port."""
    host, entry = (url.host or "").rstrip("."), entry.removesuffix(f":{url.port}").strip("[]")
    try:
        return ip_address(host) in ip_network(entry, strict=False)
    except ValueError:
        return entry == "*" or f".{host}".endswith(f".{entry.strip('*.')}")
