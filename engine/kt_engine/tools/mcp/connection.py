"""One connection to a server, from its handshake to its end.

The SDK must be entered and left in one task, and cancels that task when its transport fails. So
`run` has the supervisor's task to itself, and callers only ever send requests.
"""

import asyncio
import json
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
import httpx2
import mcp_types as types
from mcp import Client, MCPError
from mcp.client import MCPMessage, SendNext, Transport
from mcp.client.oauth import AuthorizationRequiredError, OAuthError
from mcp.client.session import IncomingMessage
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import JsonValue

from kt_engine.tools.mcp.content import call_method
from kt_engine.tools.mcp.credentials import SignInNeededError
from kt_engine.tools.mcp.discovery import Discovery
from kt_engine.tools.mcp.listing import RemoteTool
from kt_engine.tools.mcp.requests import UNKNOWN, Request, elicit, raise_for_forms
from kt_engine.tools.mcp.results import tool_result
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.mcp.transports import over_http, over_stdio
from kt_engine.tools.tool import ArgumentError, ToolContext, ToolError, ToolResult, Wait
from kt_engine.util.text import redact

_FORMS_ONLY = types.ElicitationCapability(form=types.FormElicitationCapability())
_CLOSE_SECONDS = 2


class McpConnection:
    """Holds one connection to an MCP server, and sends calls over it."""

    _client: Client
    _on_list: Callable[[], None]

    def __init__(
        self, settings: ServerSettings, folder: Path, auth: httpx2.Auth | None = None
    ) -> None:
        self.is_open = False
        self.tools: Mapping[str, RemoteTool] = {}
        self._settings, self._folder, self._auth = settings, folder, auth
        self._discovery = Discovery(settings)
        self._scope = anyio.CancelScope()
        self._changed, self._finished = asyncio.Event(), asyncio.Event()
        self._requests: set[Request] = set()
        self._clues: deque[str] = deque(maxlen=3)
        self._tokens: deque[str] = deque(maxlen=3)
        """The latest access tokens that were sent, which a server might repeat."""
        self._cause: str | None = f"no answer within {settings.connect_timeout:g} s"
        self._refusal: AuthorizationRequiredError | None = None

    @property
    def busy(self) -> bool:
        return bool(self._requests)

    async def run(self, on_list: Callable[[], None]) -> str | None:
        """Returns the server's status at the end, or None if it was closed on purpose."""
        self._on_list = on_list
        self._scope.deadline = anyio.current_time() + self._settings.connect_timeout
        with self._scope:
            try:
                async with self._transport() as transport:
                    await self._serve(transport)
            except Exception as error:
                self._fail(error)
        return self._cause and self._hide_tokens(redact(self._status(self._cause)))

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Runs it for the length of a block. Raises `ToolError` if it does not open."""
        ready = asyncio.Event()
        running = asyncio.create_task(self.run(ready.set))
        running.add_done_callback(lambda _: ready.set())
        try:
            await ready.wait()
            if not self.is_open:
                text = f"MCP server {self._settings.name} is {await running}"
                raise _sign_in_needed(text, self._refusal) if self._refusal else ToolError(text)
            yield
        finally:
            self._finished.set()  # The server is told, so that it can drop the session.
            self._scope.deadline = anyio.current_time() + _CLOSE_SECONDS
            await asyncio.wait([running])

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
                self._fail(error)
        return self.is_open

    async def relist(self) -> None:
        try:
            async with asyncio.timeout(self._settings.connect_timeout):
                self.tools = await self._discovery.tools(self._client)
        except Exception as error:
            raise self._failure("did not list its tools", error) from error
        if self.is_open:
            self._on_list()

    async def call(
        self, tool: RemoteTool, args: Mapping[str, JsonValue], context: ToolContext
    ) -> ToolResult | Wait:
        self._requests.add(
            request := Request(self._settings, context, partial(self._send, tool, args))
        )
        try:
            result = await request.run()
        except (ToolError, ArgumentError):
            raise
        except TimeoutError:
            raise ToolError(f"Timed out after {self._settings.timeout:g} s. {UNKNOWN}") from None
        except SessionNotFoundError as error:
            self._fail(error)
            raise self._failure("did not run the call", error) from error
        except ConnectionClosedError as error:
            raise ToolError(f"MCP server {self._settings.name} was cut off. {UNKNOWN}") from error
        except AuthorizationRequiredError as error:
            raise self._failure("did not run the call", error) from None
        except Exception as error:
            raise self._failure("failed the call", error) from error
        finally:
            self._requests.remove(request)
        if isinstance(result, Wait):
            return result
        return await asyncio.to_thread(tool_result, result, context.media_dir)

    async def _send(
        self,
        tool: RemoteTool,
        args: Mapping[str, JsonValue],
        responses: types.InputResponses | None,
        state: str | None,
    ) -> types.CallToolResult:
        if tool.is_method:
            return await call_method(self._client, tool.name, args, responses, state)
        return await self._client.call_tool(
            tool.name, dict(args), input_responses=responses, request_state=state
        )

    def _transport(self) -> AbstractAsyncContextManager[Transport]:
        if self._settings.transport != "stdio":
            return over_http(self._settings, self._auth, self._note)
        return over_stdio(self._settings, self._folder, self._clues, lambda: self.close("it ended"))

    async def _note(self, response: httpx2.Response) -> None:
        token = response.request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self._auth and token and token not in self._tokens:
            self._tokens.append(token)
        if response.request.method == "POST" or response.status_code == 401:
            self._clues.clear()
            if response.is_error:
                self._clues.append(f"HTTP {response.status_code} {response.reason_phrase}")

    async def _serve(self, transport: Transport) -> None:
        self._client = Client(
            transport,
            message_handler=self._hear,
            middleware=[raise_for_forms, self._discovery.drop_malformed, self._without_tokens],
            elicitation_callback=self._elicit,
            elicitation_capabilities=_FORMS_ONLY,
            cache=None,
            validate_tool_results=False,  # by then the call has taken effect
        )
        async with self._client, anyio.create_task_group() as group:
            self.tools = await self._discovery.tools(self._client)
            self._scope.deadline = math.inf
            self.is_open = not self._scope.cancel_called
            self._on_list()
            if self._settings.auth != "per_person":  # Such a connection is for one call.
                group.start_soon(self._subscribe)
                group.start_soon(self._follow_changes)
            try:
                await self._finished.wait()
            finally:
                self.is_open = False

    async def _elicit(
        self, context: object, params: types.ElicitRequestParams
    ) -> types.ElicitResult:
        form = params.model_validate_json(self._hide_tokens(params.model_dump_json(by_alias=True)))
        return await elicit(self._requests, form)

    async def _without_tokens(self, message: MCPMessage[Any], send: SendNext) -> dict[str, Any]:
        result = await send(message)
        return dict(json.loads(self._hide_tokens(json.dumps(result)))) if self._tokens else result

    def _hide_tokens(self, text: str) -> str:
        """`redact` would have to remember every token that anyone has ever had."""
        for token in self._tokens:
            text = text.replace(token, "[redacted]")
        return text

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

    def _fail(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, AuthorizationRequiredError):
            self._refusal = error
        self.close(_explain(error))

    def _failure(self, what: str, error: Exception) -> ToolError:
        name = self._settings.name
        if isinstance(error, AuthorizationRequiredError):
            return _sign_in_needed(
                f"MCP server {name} {what}: it is {self._unsigned(error)}", error
            )
        cause = f"it is {self._unauthorized}" if self._unauthorized else _explain(error)
        return ToolError(self._hide_tokens(redact(f"MCP server {name} {what}: {cause}")))

    def _status(self, cause: str) -> str:
        if self._refusal:
            return self._unsigned(self._refusal)
        return self._unauthorized or f"down: {'; '.join([cause, *self._clues])}"

    def _unsigned(self, error: AuthorizationRequiredError) -> str:
        if self._settings.auth == "per_person":
            return "not signed in"
        command = f"kt-gateway connections connect {self._settings.name}"
        fix = f"sign in under Connections in Studio, or run `{command}`"
        if not (error.challenge and error.challenge.insufficient_scope):
            return f"not signed in. The operator must {fix}"
        scopes = ", ".join(error.challenge.scopes)
        return f"missing the scopes [{scopes}]. The operator must add them to `oauth`, and {fix}"

    @property
    def _unauthorized(self) -> str:
        """The status of a server that wants credentials which the config does not give it."""
        if self._auth or not any(clue.startswith("HTTP 401 ") for clue in self._clues):
            return ""
        return (
            "refusing access (HTTP 401 Unauthorized). The operator must give it `auth: per_person`"
            " or `auth: shared` to sign in with OAuth, or else a valid token in `headers`"
        )


def _sign_in_needed(text: str, error: AuthorizationRequiredError) -> SignInNeededError:
    return SignInNeededError(text, error.challenge.params if error.challenge else None)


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
        case OAuthError():
            return str(error)
    return redact(f"{type(error).__name__}: {error}")[:500]
