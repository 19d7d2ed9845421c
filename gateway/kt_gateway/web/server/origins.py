"""Where a request comes from, and by what name it calls us."""

import re
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from aiohttp import web

from kt_engine.util.text import well_formed
from kt_gateway.config.schema import Settings
from kt_gateway.web.server.errors import ApiError

_LOCAL = (".localhost", ".local", ".internal", ".home.arpa")


def host_of(request: web.Request) -> str:
    return re.sub(r"\.?(:\d*)?$", "", well_formed(request.host).lower(), count=1).strip("[]")


def is_our_host(request: web.Request, settings: Settings) -> bool:
    """A page can have its own name lead here (DNS rebinding), but only a name in the public DNS."""
    host, http = host_of(request), settings.http
    given = {*settings.studio.hosts, http.host.lower(), urlsplit(http.public_url or "").hostname}
    return "." not in host or host.endswith(_LOCAL) or host in given or bool(_ip(host))


def require_our_host(request: web.Request, settings: Settings) -> None:
    if not is_our_host(request, settings):
        text = (
            f"this gateway does not know itself as `{host_of(request)[:100]}`."
            " Its operator can add that to `studio.hosts`, or set `http.public_url`"
        )
        raise ApiError(403, "unknown_host", text)


def require_our_page(request: web.Request, settings: Settings) -> None:
    """A browser also sends the cookie for other pages, such as those on another local port."""
    host, public = request.host.lower(), urlsplit((settings.http.public_url or "").lower())
    ours = {f"{request.scheme}://{host}", f"https://{host}"}  # a proxy may have ended the TLS
    if public.netloc:
        usual_port = ":443" if public.scheme == "https" else ":80"
        ours.add(f"{public.scheme}://{public.netloc.removesuffix(usual_port)}")
    if request.headers.get("Origin") not in ours:
        text = "this came from another origin. Behind a proxy, set `http.public_url`"
        raise ApiError(403, "forbidden", text)


def address_of(request: web.Request, settings: Settings) -> str:
    """A proxy is believed if the config implies one, and it is on this machine or its network."""
    address = _ip(request.remote or "")
    if address and address.is_private and settings.http.public_url:
        forwarded = ",".join(request.headers.getall("X-Forwarded-For", ()))
        address = _ip(forwarded.rpartition(",")[2]) or address
    if isinstance(address, IPv6Address) and address.is_global and not address.ipv4_mapped:
        return str(ip_network((int(address), 64), strict=False))  # one household has all of these
    return str(address or "")


def _ip(text: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(text.strip())
    except ValueError:
        return None
