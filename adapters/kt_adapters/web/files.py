"""What the browser fetches over plain HTTP: the page's own files, and those of a chat."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import quote

from aiohttp import web

from kt_adapters.messages import MessageId
from kt_adapters.web.chats import Admit, user_of
from kt_adapters.web.transcript import ChatHistory

_STATIC = Path(__file__).with_name("static")

# Spelled out because Windows takes these from its registry, where `.js` is often plain text.
_TYPES = {".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8"}


def routes(transcript: ChatHistory, admit: Admit) -> Iterator[web.RouteDef]:
    download = partial(_download, transcript, admit)
    yield web.get("/chat/files/{id}", download)
    yield web.get("/chat/files/{id}/{number:[0-9]}", download)
    for path in sorted(_STATIC.iterdir()):
        if path.suffix in _TYPES:
            yield web.get(f"/chat-static/{path.name}", partial(_static, path))


async def _static(path: Path, request: web.Request) -> web.StreamResponse:
    headers = {"Content-Type": _TYPES[path.suffix], "Cache-Control": "private, no-cache"}
    return web.FileResponse(path, headers=headers)


async def _download(
    transcript: ChatHistory, admit: Admit, request: web.Request
) -> web.StreamResponse:
    """The file that the bot sent, or by its number one that the person did."""
    visitor, id = await admit(request), MessageId(request.match_info["id"])
    number = int(request.match_info["number"]) if "number" in request.match_info else None
    entry, file = await transcript.get(id) if id.isalnum() else None, None
    if entry and user_of(entry.chat) == user_of(visitor.chat):
        file = entry.file if number is None else dict(enumerate(entry.attached)).get(number)
    if not file:
        raise web.HTTPNotFound(text="There is no such file in this chat.")
    # Never under its own type: a page that a model wrote must not run in our origin.
    name = quote(file.name, safe="", errors="replace")
    return web.Response(
        body=await transcript.content(id, number),
        content_type="application/octet-stream",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
    )
