"""What the three model APIs share: the script, the records, the cache and the stream."""

import asyncio
import base64
import hashlib
import inspect
import io
import itertools
import json
import re
from collections import deque
from dataclasses import dataclass, field

from aiohttp import web
from PIL import Image
from pydantic_core import to_json

from tests.emulators.models.steps import Call, End, Failure, Finish, Frames, Text, Thought, says
from tests.emulators.server import Server
from tests.emulators.traffic import mark_malformed

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class Breach(Exception):
    """The request is one that the real service answers with a 400."""


def require(condition, message):
    if not condition:
        raise Breach(message)


def json_object(text):
    try:
        return isinstance(json.loads(text, parse_constant=int), dict)  # `int` refuses NaN
    except ValueError:
        return False


def digest(*values):
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()


@dataclass
class Request:
    """A request, in the same form for every API."""

    body: dict
    headers: dict
    system: str = ""
    tools: list[str] = field(default_factory=list)
    messages: list[tuple[str, str]] = field(default_factory=list)
    """(user | assistant | tool, text). An assistant message with only calls has no text."""
    calls: list[tuple[str, dict]] = field(default_factory=list)
    """The name and arguments of each call in the history."""
    reasoning: list[str] = field(default_factory=list)
    """The reasoning that was sent back."""
    pictures: list[tuple[str, str]] = field(default_factory=list)
    """The media type and base64 data of each image."""

    @property
    def images(self):
        return len(self.pictures)

    def add_image_url(self, url):
        match = re.fullmatch(r"data:([^;]+);base64,(.*)", url)
        require(match, "Invalid image URL.")
        self.pictures.append(match.groups())


@dataclass
class Tokens:
    prompt: int
    cached: int
    completion: int = 0


class ModelApi(Server):
    """A subclass gives `path`, `fields`, `settings`, `read`, `units`, `error` and `Writer`."""

    key = "sk-emulated-0123456789"

    def __init__(self, model="test-model"):
        super().__init__()
        self.model = model
        self.requests = []
        self.respond = lambda request: says("ok")
        """Answers when the script has run out. It may be async."""
        self.vision = True
        self.largest_request = None
        """In bytes. A larger one gets a 413."""
        self.apart = True
        """Whether a client in this process gets to read each event before the next is sent."""
        self.hangups = 0
        """How many answers the client hung up on."""
        self.active = 0
        """How many answers are under way."""
        self.peers = set()
        """The client's end of each connection that was used."""
        self.serial = itertools.count(1)
        self._script = deque()
        self._cache = set()
        self.app.router.add_post(self.path, self._handle)

    def config(self, **overrides):
        """An entry for `models:`."""
        return {"model": self.model, "api_key": self.key, **self.settings(), **overrides}

    def script(self, *steps):
        self._script.extend(steps)

    def bad_key(self, given):
        return Failure(401, f"Incorrect API key: {given}", "invalid_api_key")

    def error_headers(self, failure):
        return {} if failure.retry_after is None else {"Retry-After": str(failure.retry_after)}

    def is_cached(self, body, position):
        """Whether the prefix that ends with this one of the request's `units` enters the cache."""
        return True

    async def _handle(self, http):
        self.peers.add(http.transport.get_extra_info("peername"))
        given = http.headers.get("Authorization")
        if self.key and given != f"Bearer {self.key}":
            return self._refuse(self.bad_key(given))
        try:
            request = self._parse(await http.read(), http.headers)
        except (Breach, LookupError, TypeError, ValueError) as breach:
            self.violations.append(f"{type(breach).__name__}: {breach}")
            return self._refuse(Failure(400, str(breach)))
        self.requests.append(request)
        if self.largest_request and len(await http.read()) > self.largest_request:
            return self._refuse(Failure(413, "Request is too large", "request_too_large"))
        if not all(self.vision and _is_image(*picture) for picture in request.pictures):
            return self._refuse(Failure(400, "Could not process image", "image_parse_error"))
        self.active += 1
        try:
            step = self._script.popleft() if self._script else self.respond(request)
            return await self._answer(http, request, await _awaited(step))
        except (asyncio.CancelledError, ConnectionError):
            self.hangups += 1
            raise asyncio.CancelledError from None
        finally:
            self.active -= 1

    def _parse(self, raw, headers):
        body = json.loads(raw, parse_constant=int)
        to_json(body)  # fails on half of a surrogate pair
        require(not body.keys() - self.fields, f"Unknown parameter: {body.keys() - self.fields}")
        require(body["model"] and body["stream"] is True, "A model and stream=true are needed.")
        request = Request(body, headers.copy())
        self.read(request)
        require(request.messages, "At least one message is required.")
        require(all(map(NAME.fullmatch, request.tools)), f"Invalid tool name: {request.tools}")
        require(len(set(request.tools)) == len(request.tools), "Tool names must be unique.")
        return request

    def _refuse(self, failure):
        wait = self.error_headers(failure)
        return web.json_response(self.error(failure), status=failure.status, headers=wait)

    def _count(self, body):
        """A token is four characters, and the longest prefix seen before is cached."""
        tokens, prefix = Tokens(0, 0), body["model"]
        for position, unit in enumerate(self.units(body)):
            written = json.dumps(unit, sort_keys=True)
            prefix = hash((prefix, written))
            tokens.prompt += len(written) // 4
            if prefix in self._cache:
                tokens.cached = tokens.prompt
            if self.is_cached(body, position):
                self._cache.add(prefix)
        return tokens

    async def _answer(self, http, request, step):
        match step.parts:
            case [Failure() as failure, *_]:
                return self._refuse(failure)
            case [End.OVERFLOW, *_]:
                return self._refuse(self.overflow)
            case [End.CUT, *_]:
                mark_malformed(http)
                http.transport.close()
                return web.Response()
        if any(isinstance(part, Frames) for part in step.parts):
            mark_malformed(http)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(http)
        for event in self._events(self.Writer(self, request, self._count(request.body)), step):
            if isinstance(event, asyncio.Event):
                await event.wait()
            elif event is End.CUT:
                http.transport.close()
                return response
            else:
                await response.write(_frame(event))
                for _ in range(3 if self.apart else 0):
                    await asyncio.sleep(0)
        await response.write_eof()
        return response

    def _events(self, writer, step):
        yield from writer.start()
        for part in step.parts:
            if isinstance(part, Text | Thought | Call):
                writer.tokens.completion += sum(isinstance(chunk, str) for chunk in part.chunks)
                yield from getattr(writer, type(part).__name__.lower())(part)
            elif isinstance(part, Frames):
                yield from part.events
            elif isinstance(part, Failure):
                yield writer.failure(part)
                return
            elif isinstance(part, Finish) or part in (End.TRUNCATED, End.REFUSED):
                yield from writer.end(part)
                return
            elif part is End.EARLY:
                return
            else:
                yield part
        yield from writer.end(End.DONE)


def deltas(part, event):
    """An event for each of the part's chunks, with its pauses left in place."""
    return [event(chunk) if isinstance(chunk, str) else chunk for chunk in part.chunks]


def whole(part):
    text = "".join(chunk for chunk in part.chunks if isinstance(chunk, str))
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _frame(event):
    if isinstance(event, bytes):
        return event
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def _is_image(mime, data):
    try:
        with Image.open(io.BytesIO(base64.b64decode(data, validate=True))) as image:
            return (
                image.format in ("PNG", "JPEG", "GIF", "WEBP") and Image.MIME[image.format] == mime
            )
    except (OSError, ValueError):
        return False


async def _awaited(value):
    return await value if inspect.isawaitable(value) else value
