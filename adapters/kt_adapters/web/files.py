"""Files over plain HTTP: the page's own, and a chat's downloads and uploads."""

import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote, unquote

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError

from kt_adapters.messages import MessageId
from kt_adapters.util import printable
from kt_adapters.web import frames
from kt_adapters.web.chats import Admit, ChatHistory, SentFile, user_of
from kt_adapters.web.frames import MOST_BYTES, MOST_FILES, Rejected, Say, UploadedFile

_STATIC = Path(__file__).with_name("static")

# Spelled out because Windows takes these from its registry, where `.js` is often plain text.
_TYPES = {".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8"}
_FIELDS = ("id", "text", "thread")
_TOO_MUCH = f"A message can have {MOST_FILES} files, of {MOST_BYTES // 2**20} MB in all."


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
    """Serve the file that the bot sent or, given a number, one that the person attached."""
    visitor, id = await admit(request), MessageId(request.match_info["id"])
    number = int(request.match_info["number"]) if "number" in request.match_info else None
    entry, file = await transcript.get(id) if id.isalnum() else None, None
    if entry and user_of(entry.chat) == user_of(visitor.chat):
        file = entry.file if number is None else dict(enumerate(entry.attached)).get(number)
    if not file:
        raise web.HTTPNotFound(text="There is no such file in this chat.")
    # A file is never served as its own type: a model's page must not run in our origin.
    name = quote(file.name, safe="", errors="replace")
    return web.Response(
        body=await transcript.content(id, number),
        content_type="application/octet-stream",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{name}"},
    )


async def read_upload(request: web.Request) -> Say:
    """Read a message with files: a form with a `say` frame's fields, and then each `file`."""
    try:
        fields, files = await _parts(request)
    except (ValueError, KeyError, ConnectionError, HttpProcessingError, web.RequestPayloadError):
        text = "The upload is cut short, or is not multipart/form-data. Send it again."
        raise web.HTTPBadRequest(text=text) from None
    say = frames.parse({"type": "say", "text": "", **fields}, has_files=bool(files))
    if isinstance(say, Rejected):
        raise web.HTTPBadRequest(text=say.reason)
    assert isinstance(say, Say)
    return replace(say, files=tuple(files))


async def _parts(request: web.Request) -> tuple[dict[str, str], list[UploadedFile]]:
    if request.content_type != "multipart/form-data":
        raise ValueError(request.content_type)
    fields: dict[str, str] = {}
    files: list[UploadedFile] = []
    async for part in await request.multipart():
        if not isinstance(part, BodyPartReader):
            raise ValueError("a form within the form")
        if part.name == "file":
            room = MOST_BYTES - sum(file.about.size for file in files)
            content = await _content(part, room if len(files) < MOST_FILES else -1)
            files.append(UploadedFile(_about(part, len(content)), content))
        elif part.name in _FIELDS and part.name not in fields:
            text = (await _content(part, frames.LARGEST_FRAME)).decode(errors="replace")
            fields[part.name] = text.replace("\r\n", "\n")
        else:
            raise ValueError(part.name)
    return fields, files


async def _content(part: BodyPartReader, room: int) -> bytes:
    content = bytearray()
    while len(content) <= room and not part.at_eof():
        content += await part.read_chunk(2**16)
    if len(content) > room:
        raise web.HTTPRequestEntityTooLarge(MOST_BYTES, len(content), text=_TOO_MUCH)
    return bytes(content)


def _about(part: BodyPartReader, size: int) -> SentFile:
    """The page escapes a name in full, since browsers do so only in part."""
    name = printable(unquote(part.filename or ""), "")[-200:].strip() or "file"
    mime = part.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    if mime == "application/octet-stream" or not re.fullmatch(r"[a-z]+/[a-z0-9.+-]{1,100}", mime):
        mime = mimetypes.guess_type(f"/{name}")[0] or "application/octet-stream"
    return SentFile(name, size, mime)
