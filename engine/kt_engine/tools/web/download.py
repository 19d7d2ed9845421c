"""A GET that follows redirects, with each address checked on the way."""

from yarl import URL

from kt_engine.tools.tool import ToolError
from kt_engine.tools.web.transport import (
    AddressGuard,
    HttpReply,
    HttpRequest,
    Transport,
    get,
)

_HEADERS = {"Accept": "text/html, text/*;q=0.9, application/json;q=0.9, */*;q=0.1"}
_REDIRECTS = (301, 302, 303, 307, 308)


async def download(
    target: str, guard: AddressGuard, max_bytes: int, max_redirects: int, transport: Transport = get
) -> tuple[URL, HttpReply]:
    """The caller limits the time."""
    url = URL()
    for _ in range(max_redirects + 1):
        url, host = _follow(url, target)
        reply = await transport(HttpRequest(url, _HEADERS, max_bytes, await guard.addresses(host)))
        if reply.status not in _REDIRECTS or not reply.location:
            return url, reply
        target = reply.location
    raise ToolError(f"Gave up after {max_redirects} redirects.")


def _follow(base: URL, target: str) -> tuple[URL, str]:
    """The next address and its host, read by the same parser that the transport uses."""
    try:
        url = base.join(URL(target.strip()))
        if url.scheme in ("http", "https") and url.raw_host and url.port:
            return url, url.raw_host
    except ValueError:
        pass
    raise ToolError(f"Refused: {target[:200]!r} is not a full http:// or https:// address.")
