"""What the pages with forms share."""

import re
from collections import defaultdict
from urllib.parse import parse_qsl, urlsplit

from aiohttp import web

from kt_engine.errors import KTError
from kt_engine.util.text import well_formed
from kt_gateway.config.schema import Settings
from kt_gateway.web.server.body import read_body

OUTCOME = web.RequestKey("outcome", str)
"""What the audit log says of a change, where its path does not tell it all."""

_LARGEST = 2**19


async def fields_of(request: web.Request) -> dict[str, str]:
    """One that was not sent is empty."""
    body = await read_body(request, _LARGEST)
    return defaultdict(str, parse_qsl(body.decode(errors="replace")))


def redirect(request: web.Request, to: str) -> web.Response:
    """Relative to Studio's root, so it works under a proxy's prefix and cannot leave the site."""
    root = "../" * (request.rel_url.raw_path.count("/") - 1) or "./"
    path = to if re.fullmatch(r"[!-~]{0,2000}", to) else ""
    return web.Response(status=303, headers={"Location": root + path})


def here(request: web.Request) -> str:
    """For coming back to, after a form."""
    return well_formed(request.raw_path[1:]) if request.method == "GET" else ""


def came_from(request: web.Request, settings: Settings) -> str:
    """Likewise, the page that a request was sent from."""
    path = re.sub(r"^\w+://[^/]*", "", well_formed(request.headers.get("Referer", "")))
    return path.removeprefix(urlsplit(settings.http.public_url or "").path).lstrip("/")


def sentence(error: KTError) -> str:
    text = well_formed(str(error)).removesuffix(".")
    return f"{text[:1].upper()}{text[1:]}."
