"""What the browser fetches over plain HTTP: the page's own files, and those that the bot sent."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from kt_adapters.messages import MessageId
from kt_adapters.web.transcript import Transcript

_STATIC = Path(__file__).with_name("static")

# Spelled out because Windows takes these from its registry, where `.js` is often plain text.
_TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
}


def routes(transcript: Transcript) -> Iterator[web.RouteDef]:
    yield web.get("/chat/files/{id}", partial(_download, transcript))
    for path in sorted(_STATIC.iterdir()):
        if path.suffix in _TYPES:
            url = "/" if path.name == "index.html" else f"/chat/static/{path.name}"
            yield web.get(url, partial(_static, path))


async def _static(path: Path, request: web.Request) -> web.StreamResponse:
    headers = {"Content-Type": _TYPES[path.suffix], "Cache-Control": "private, no-cache"}
    return web.FileResponse(path, headers=headers)


async def _download(transcript: Transcript, request: web.Request) -> web.StreamResponse:
    id = MessageId(request.match_info["id"])
    entry = await transcript.get(id) if id.isalnum() else None
    if not entry or not entry.file:
        raise web.HTTPNotFound(text="There is no such file in this chat.")
    # Never under its own type: a page that a model wrote must not run in our origin.
    name = quote(entry.file.name, safe="", errors="replace")
    return web.Response(
        body=await transcript.content(id),
        content_type="application/octet-stream",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
    )
