"""Studio's styles, scripts and icons, from `static/`."""

from pathlib import Path

from aiohttp import web

from kt_gateway.web.server.caller import for_members

PATH = r"/static/{name:[\w-]+\.(css|js|svg)}"

_FOLDER = Path(__file__).with_name("static")
# Not from `mimetypes`, which on some systems calls a script plain text.
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@for_members
async def serve(request: web.Request) -> web.StreamResponse:
    file = _FOLDER / request.match_info["name"]
    headers = {"Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8", "Cache-Control": "no-cache"}
    return web.FileResponse(file, headers=headers)
