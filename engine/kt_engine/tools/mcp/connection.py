"""One connection to a server, from its handshake to its end.

The SDK must be entered and left in one task, and cancels that task when its transport fails. So
`run` has the supervisor's task to itself, and callers only ever send requests.
"""

import asyncio
import base64
import hashlib
import json
import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import assert_never

import anyio
import httpx2
import mcp_types as types
from mcp import Client, MCPError
from mcp.client import Transport
from mcp.client.session import IncomingMessage
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import JsonValue

from kt_engine.models.messages import Image
from kt_engine.tools.files.media import UnusableError, fit_image
from kt_engine.tools.mcp.discovery import Discovery
from kt_engine.tools.mcp.listing import RemoteTool
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.mcp.transports import over_http, over_stdio
from kt_engine.tools.tool import ToolError, ToolResult
from kt_engine.util.text import redact, well_formed

_UNKNOWN = "It may or may not have taken effect, and was not sent again."
_SUFFIXES = {"image/png": "png", "image/jpeg": "jpg", "image/gif": "gif", "image/webp": "webp"}


class McpConnection:
    """Holds one connection to an MCP server, and sends calls over it."""

    _client: Client
    _on_list: Callable[[Sequence[RemoteTool]], None]

    def __init__(self, settings: ServerSettings, folder: Path, env: Mapping[str, str]) -> None:
        self.is_open = False
        self.busy = 0
        """The number of calls under way."""
        self._settings, self._folder, self._env = settings, folder, env
        self._discovery = Discovery(settings)
        self._scope = anyio.CancelScope()
        self._changed = asyncio.Event()
        self._clues: deque[str] = deque(maxlen=3)
        self._cause: str | None = f"no answer within {settings.connect_timeout:g} s"

    async def run(self, on_list: Callable[[Sequence[RemoteTool]], None]) -> str | None:
        """Returns why it ended, or None if it was closed on purpose."""
        self._on_list = on_list
        self._scope.deadline = anyio.current_time() + self._settings.connect_timeout
        with self._scope:
            try:
                async with self._transport() as transport:
                    await self._serve(transport)
            except Exception as error:
                self.close(_explain(error))
        return self._cause and redact("; ".join([self._cause, *self._clues]))

    def close(self, cause: str | None = None) -> None:
        self.is_open = False
        if not self._scope.cancel_called:
            self._cause = cause
            self._scope.cancel()

    async def check(self) -> bool:
        """Whether it still works. A call that found out for itself could not be sent again."""
        if not self.is_open or self.busy:  # some servers answer one request at a time
            return self.is_open
        session, version = self._client.session, self._client.protocol_version
        modern = version in MODERN_PROTOCOL_VERSIONS
        try:
            async with asyncio.timeout(self._settings.connect_timeout):
                await (session.send_discover(version) if modern else session.send_ping())
        except Exception as error:
            answered = isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND
            if isinstance(error, SessionNotFoundError) or not (answered or self.busy):
                self.close(_explain(error))
        return self.is_open

    async def relist(self) -> None:
        try:
            async with asyncio.timeout(self._settings.connect_timeout):
                tools = await self._discovery.tools(self._client)
        except Exception as error:
            raise self._failure("did not list its tools", error) from error
        if self.is_open:
            self._on_list(tools)

    async def call(self, tool: str, args: Mapping[str, JsonValue], media_dir: Path) -> ToolResult:
        self.busy += 1
        try:
            async with asyncio.timeout(self._settings.timeout):
                result = await self._client.call_tool(tool, dict(args))
        except TimeoutError:
            raise ToolError(f"Timed out after {self._settings.timeout:g} s. {_UNKNOWN}") from None
        except SessionNotFoundError as error:
            self.close(_explain(error))
            raise self._failure("did not run the call", error) from error
        except ConnectionClosedError as error:
            raise ToolError(f"MCP server {self._settings.name} was cut off. {_UNKNOWN}") from error
        except Exception as error:
            raise self._failure("failed the call", error) from error
        finally:
            self.busy -= 1
        return await asyncio.to_thread(tool_result, result, media_dir)

    def _transport(self) -> AbstractAsyncContextManager[Transport]:
        if self._settings.transport != "stdio":
            return over_http(self._settings, self._clues)
        return over_stdio(
            self._settings, self._folder, self._env, self._clues, lambda: self.close("it ended")
        )

    async def _serve(self, transport: Transport) -> None:
        self._client = Client(
            transport,
            message_handler=self._hear,
            middleware=[self._discovery.drop_malformed],
            cache=None,
            validate_tool_results=False,  # by then the call has taken effect
        )
        async with self._client, anyio.create_task_group() as group:
            tools = await self._discovery.tools(self._client)
            self._scope.deadline = math.inf
            self.is_open = not self._scope.cancel_called
            self._on_list(tools)
            group.start_soon(self._subscribe)
            try:
                await self._follow_changes()
            finally:
                self.is_open = False

    async def _hear(self, message: IncomingMessage) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()

    async def _follow_changes(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            with suppress(ToolError):  # the old list stands
                await self.relist()
            await asyncio.sleep(0.2)  # a server may announce a change each time it is asked

    async def _subscribe(self) -> None:
        """From protocol 2026-07-28 on, changes are announced only to those who ask."""
        tools = self._client.server_capabilities.tools
        with suppress(ListenNotSupportedError):
            while tools and tools.list_changed:
                with suppress(MCPError, SubscriptionLost):
                    async with self._client.listen(tools_list_changed=True) as changes:
                        self._changed.set()  # for any that came before
                        async for _ in changes:
                            self._changed.set()
                await asyncio.sleep(10)

    def _failure(self, what: str, error: Exception) -> ToolError:
        return ToolError(redact(f"MCP server {self._settings.name} {what}: {_explain(error)}"))


def _explain(error: BaseException) -> str:
    match error:
        case BaseExceptionGroup():
            return _explain(error.exceptions[0])
        case ConnectionClosedError(__cause__=Exception() as cause):
            return _explain(cause)
        case ConnectionClosedError():
            return "it ended"
        case SessionNotFoundError():
            return "its session expired"
        case TimeoutError():
            return "it stopped answering"
        case httpx2.HTTPStatusError():  # whose text has the URL, which may be a secret
            return f"HTTP {error.response.status_code} {error.response.reason_phrase}"
        case MCPError():
            return error.message
    return redact(f"{type(error).__name__}: {error}")[:500]


def tool_result(result: types.CallToolResult, media_dir: Path) -> ToolResult:
    """Turns a server's answer into a tool's result. It writes images to disk, so it blocks."""
    parts = [_read_block(block, media_dir) for block in result.content]
    texts = [part for part in parts if isinstance(part, str)]
    images = tuple(part for part in parts if isinstance(part, Image))
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    text = well_formed("\n".join(texts))
    if result.is_error:
        return ToolResult(error=text or "The tool failed, and did not say why.", images=images)
    return ToolResult(text, images=images)


def _read_block(block: types.ContentBlock, media_dir: Path) -> str | Image:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _binary(block.data, block.mime_type, media_dir)
        case types.ResourceLink():
            return f"[{block.name}]({block.uri})"
        case types.EmbeddedResource(resource=resource):
            if isinstance(resource, types.TextResourceContents):
                return f"{resource.uri}:\n{resource.text}"
            return _binary(resource.blob, resource.mime_type or "binary data", media_dir)
        case _:
            assert_never(block)


def _binary(encoded: str, mime: str, media_dir: Path) -> str | Image:
    try:
        data = base64.b64decode(encoded)
    except ValueError:
        data = b""
    if not data or not mime.startswith("image/"):
        return f"[The result has {mime} that cannot be shown to you.]"
    path = media_dir / f"{hashlib.sha256(data).hexdigest()[:32]}.{_SUFFIXES.get(mime, 'image')}"
    media_dir.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    try:
        return fit_image(path)
    except UnusableError as error:
        path.unlink(missing_ok=True)
        return f"[The result has {mime} that cannot be shown to you: {error}.]"


def _repeats(structured: object, texts: list[str]) -> bool:
    """Most servers send the same thing in both forms, a bare value being wrapped in an object."""
    forms = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        forms += structured.values()
    values = [_parsed(text) for text in texts]
    readings = (texts, values)
    return bool(texts) and any(form in readings or [form] in readings for form in forms)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
