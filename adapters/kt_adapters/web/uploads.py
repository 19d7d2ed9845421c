"""A message with files. It comes as a form, with a `say` frame's fields and then each `file`."""

import mimetypes
import re
from dataclasses import replace
from urllib.parse import unquote

from aiohttp import BodyPartReader, web
from aiohttp.http_exceptions import HttpProcessingError

from kt_adapters.file_names import printable
from kt_adapters.web import frames
from kt_adapters.web.frames import MOST_BYTES, MOST_FILES, Dropped, Rejected, Say
from kt_adapters.web.transcript import SentFile

_FIELDS = ("id", "text", "thread")
_TOO_MUCH = f"A message can have {MOST_FILES} files, of {MOST_BYTES // 2**20} MB in all."


async def read(request: web.Request) -> Say:
    try:
        fields, files = await _parts(request)
    except (ValueError, KeyError, ConnectionError, HttpProcessingError, web.RequestPayloadError):
        text = "The upload is cut short, or is not multipart/form-data. Send it again."
        raise web.HTTPBadRequest(text=text) from None
    say = frames.understand({"type": "say", "text": "", **fields}, has_files=bool(files))
    if isinstance(say, Rejected):
        raise web.HTTPBadRequest(text=say.reason)
    assert isinstance(say, Say)
    return replace(say, files=tuple(files))


async def _parts(request: web.Request) -> tuple[dict[str, str], list[Dropped]]:
    if request.content_type != "multipart/form-data":
        raise ValueError(request.content_type)
    fields: dict[str, str] = {}
    files: list[Dropped] = []
    async for part in await request.multipart():
        if not isinstance(part, BodyPartReader):
            raise ValueError("a form within the form")
        if part.name == "file":
            room = MOST_BYTES - sum(file.about.size for file in files)
            content = await _content(part, room if len(files) < MOST_FILES else -1)
            files.append(Dropped(_about(part, len(content)), content))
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
