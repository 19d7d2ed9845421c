"""Records the emulators' HTTP exchanges, for `make test-specs`."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl

from aiohttp import web

VARIABLE = "KT_TEST_TRAFFIC"
"""Names the file to which exchanges are appended. Without it, nothing is recorded."""

_MALFORMED = web.RequestKey("malformed", bool)
_STREAMED = web.RequestKey("streamed", tuple)


@dataclass
class Exchange:
    emulators: list[str]
    """The name of the emulator's class, and then those of its bases."""
    test: str
    method: str
    path: str
    query: dict[str, str] = field(default_factory=dict)
    request_type: str = ""
    request: object = None
    """Parsed JSON, a form's fields, or text. A form's file is `{"filename": name}`."""
    status: int | None = None
    """None if the client left before there was an answer."""
    answer_type: str = ""
    answer: str = ""
    malformed: bool = False
    """Whether the emulator spoiled its answer on purpose."""

    def events(self):
        """The data of each event of a streamed answer, as text."""
        lines = self.answer.split("\n")
        return [line.removeprefix("data:").strip() for line in lines if line.startswith("data:")]


def mark_malformed(request):
    """Say that the answer to this request is an injected fault, which no spec describes."""
    request[_MALFORMED] = True


def read(path):
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return [Exchange(**json.loads(line)) for line in lines]


def record(server, path):
    """Append each exchange of a server that has not yet started to the file at `path`."""
    emulators = [kind.__name__ for kind in type(server).__mro__[:-1]]

    @web.middleware
    async def middleware(request, handler):
        test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        exchange = Exchange(emulators, test, request.method, request.path, dict(request.query))
        if request.body_exists:
            exchange.request_type, exchange.request = request.content_type, await _body(request)
        response = None
        try:
            response = await handler(request)
            return response
        except web.HTTPException as error:
            response = error
            raise
        finally:
            _add_answer(exchange, request, response)
            with Path(path).open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(exchange)) + "\n")

    server.app.middlewares.append(middleware)
    server.app.on_response_prepare.append(_copy_writes)


async def _body(request):
    """aiohttp keeps what it has read, so the handler can read it again."""
    if request.content_type == "multipart/form-data":
        return {
            name: value if isinstance(value, str) else {"filename": getattr(value, "filename", "")}
            for name, value in (await request.post()).items()
        }
    text = (await request.read()).decode(errors="replace")
    if request.content_type == "application/x-www-form-urlencoded":
        return dict(parse_qsl(text, keep_blank_values=True))
    try:
        return json.loads(text)
    except ValueError:
        return text


async def _copy_writes(request, response):
    write, written = response.write, []

    async def copying(data):
        written.append(bytes(data))
        await write(data)

    response.write = copying
    request[_STREAMED] = (response, written)


def _add_answer(exchange, request, response):
    if _STREAMED in request:
        response, written = request[_STREAMED]
        body = b"".join(written)
    else:
        body = getattr(response, "body", None)
    if response is not None:
        exchange.status, exchange.answer_type = response.status, response.content_type
        exchange.answer = body.decode(errors="replace") if isinstance(body, bytes) else ""
    exchange.malformed = request.get(_MALFORMED, False)
