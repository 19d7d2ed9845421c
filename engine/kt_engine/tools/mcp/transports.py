"""The ways to reach a server. Each notes clues, since the SDK's errors do not say what is wrong."""

import asyncio
import logging
import os
import shutil
import sys
import sysconfig
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path

import anyio
import httpx2
from mcp.client import Transport
from mcp.client.sse import sse_client
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from pydantic import ValidationError
from yarl import URL

from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.util.proxies import proxy_for
from kt_engine.util.text import redact
from kt_engine.util.tls import certificates

log = logging.getLogger(__name__)

_KEEPER = Path(__file__).with_name("keeper.py")
_INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
_LARGEST_EVENT = 32 * 2**20  # the SDK's 1 MB is less than a screenshot
_reading: ContextVar[str] = ContextVar("reading")
"""The name of the stdio server whose output this task reads."""


def _report_noise(record: logging.LogRecord) -> bool:
    """A filter for the SDK's log, which has a traceback for each line that is no message."""
    error = record.exc_info[1] if record.exc_info else None
    if not (isinstance(error, ValidationError) and (name := _reading.get(""))):
        return True
    if line := redact(str(error.errors()[0]["input"])).strip():
        log.warning("MCP server %s wrote a line that is no MCP message: %.200r", name, line)
    return False


def _drop_late_message_errors(record: logging.LogRecord) -> bool:
    """A filter for the SDK's log, which has a traceback for an answer to a stopped call."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, anyio.ClosedResourceError | anyio.BrokenResourceError)


logging.getLogger(stdio_client.__module__).addFilter(_report_noise)
logging.getLogger(streamable_http_client.__module__).addFilter(_drop_late_message_errors)


@asynccontextmanager
async def over_stdio(
    settings: ServerSettings,
    folder: Path,
    clues: deque[str],
    on_exit: Callable[[], None],
) -> AsyncIterator[Transport]:
    parameters = StdioServerParameters(
        command=sys.executable,
        args=["-I", "-S", str(_KEEPER), _program(settings.command), *settings.args],
        env={name: os.environ[name] for name in _INHERITED if name in os.environ}
        | {name: value.get_secret_value() for name, value in settings.env.items()},
        cwd=folder,
    )
    _reading.set(settings.name)
    stderr = asyncio.StreamReader()
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as source, os.fdopen(write_end, "w") as sink:
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(stderr), source
        )
        relaying = asyncio.create_task(_relay(settings.name, stderr, clues))
        try:
            async with stdio_client(parameters, sink) as streams:
                sink.close()  # now the pipe ends when the server's processes do
                relaying.add_done_callback(lambda _: on_exit())
                yield nullcontext(streams)
        finally:
            sink.close()
            with closing(pipe), anyio.CancelScope(shield=True):
                await asyncio.wait([relaying], timeout=1)  # its last words are the cause


def _program(command: str) -> str:
    """One that pip installed beside us is found even if our environment was not activated."""
    if os.sep in command or shutil.which(command):
        return command
    return shutil.which(command, path=sysconfig.get_path("scripts")) or command


async def _relay(name: str, stderr: asyncio.StreamReader, clues: deque[str]) -> None:
    while not stderr.at_eof():
        with suppress(ValueError):  # a line of over 64 kB is dropped
            if line := redact((await stderr.readline()).decode(errors="replace")).strip():
                log.info("MCP server %s: %s", name, line[:2000])
                clues.append(line[:200])


class ProxiedTransport(httpx2.AsyncBaseTransport):
    """Applies the rule for proxies. All of its requests must be for one host."""

    def __init__(self) -> None:
        self._inner: httpx2.AsyncHTTPTransport | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if not self._inner:
            proxy = proxy_for(URL(str(request.url)))
            via = str(proxy) if proxy else None
            self._inner = httpx2.AsyncHTTPTransport(verify=certificates(), proxy=via)
        return await self._inner.handle_async_request(request)

    async def aclose(self) -> None:
        if self._inner:
            await self._inner.aclose()


@asynccontextmanager
async def over_http(
    settings: ServerSettings,
    auth: httpx2.Auth | None,
    on_response: Callable[[httpx2.Response], Awaitable[None]],
) -> AsyncIterator[Transport]:
    url = settings.url or ""
    http = httpx2.AsyncClient(
        auth=auth,
        headers={name: value.get_secret_value() for name, value in settings.headers.items()},
        timeout=httpx2.Timeout(settings.connect_timeout, read=None),
        event_hooks={"response": [on_response]},
        transport=ProxiedTransport(),
    )
    if settings.transport != "streamable_http":  # SSE opens and closes the client itself
        yield sse_client(
            url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=_LARGEST_EVENT
        )
        return
    async with http:
        yield streamable_http_client(
            url,
            http_client=http,
            max_sse_event_size=_LARGEST_EVENT,
            keep_open_on_network_error=True,  # so that one broken request fails alone
        )
