"""One configured server, and the task that keeps it connected."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from kt_engine.tools.mcp.credentials import Credentials
from kt_engine.tools.mcp.listing import RemoteTool, describe, find_tool
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.tool import Action, ToolContext, ToolError, ToolResult, ToolReturn
from kt_engine.util.backoff import backoff
from kt_engine.util.clock import Clock

if TYPE_CHECKING:
    from httpx2 import Auth

    from kt_engine.tools.mcp.connection import McpConnection

log = logging.getLogger(__name__)

_START_SECONDS = 5
_LONGEST_DELAY = 60


class Server:
    """Keeps an MCP server connected, from the first `start` until each has had its `stop`.

    With `auth: per_person` it keeps nothing. Each call has a connection of its own, so no list,
    session or result can pass from one person to another.
    """

    def __init__(self, settings: ServerSettings, folder: Path, clock: Clock | None = None) -> None:
        self.settings = settings
        self.name = settings.name
        self.status = "not started"
        self.tools: Mapping[str, RemoteTool] = {}
        """The allowed tools, as last listed. It stays the same object until they change."""
        self._folder = folder
        self._clock = clock or Clock()
        self.is_personal = settings.auth == "per_person"
        self._credentials: Credentials | None = None
        self._users = 0
        self._switch = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []
        self._connection: McpConnection | None = None
        self._wanted = asyncio.Event()  # cuts the back-off short
        self._tried = asyncio.Event()  # set, and replaced, when an attempt succeeds or fails

    async def start(self, credentials: Credentials | None = None) -> None:
        """Begin to connect, without waiting for it."""
        async with self._switch:
            self._users += 1
            if self._users == 1:
                self.status, self._credentials = "connecting", credentials
                grace = self._clock.wait(self._tried, _START_SECONDS)
                self._tasks = [asyncio.create_task(grace), asyncio.create_task(self._supervise())]

    async def started(self) -> None:
        """Wait for the first attempt. Its few seconds are counted once, however many wait."""
        await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)

    async def stop(self) -> None:
        await asyncio.shield(self._release())

    async def connect(self) -> "McpConnection":
        """A connection that has just shown itself to work. Raises `ToolError`."""
        if self._connection and await self._connection.check():
            return self._connection
        if self._users and not self.connected and not self._tasks[-1].done():
            self._wanted.set()
            await self._tried.wait()
        if not (self._connection and self.connected):
            raise ToolError(f"MCP server {self.name} is {self.status}")
        return self._connection

    async def use(
        self, context: ToolContext, work: Callable[["McpConnection"], Awaitable[ToolReturn]]
    ) -> ToolReturn:
        """Does the work on a connection that has the credentials which this turn may use."""
        if not (self.is_personal and self._credentials):
            return await work(await self.connect())

        await self.started()

        async def use(auth: "Auth") -> ToolReturn:
            async with (connection := self._new_connection(auth)).opened():
                return await work(connection)

        return await self._credentials.as_asker(self.settings, context, use)

    async def describe(self, pattern: str, context: ToolContext) -> ToolReturn:
        """Lists the tools anew, since not every server announces changes."""

        async def work(connection: "McpConnection") -> ToolResult:
            if not self.is_personal:
                await connection.relist()
            return ToolResult(describe(self.name, connection.tools, pattern))

        try:
            return await self.use(context, work)
        except ToolError as error:
            if not self.tools:
                raise
            listed = describe(self.name, self.tools, pattern)
            return ToolResult(f"{error}\nAs last listed:\n{listed}")

    def disconnect(self) -> bool:
        """Disconnects until the next use. Returns False, and stays, if a call is under way."""
        if self._connection and self.connected:
            if self._connection.busy:
                return False
            self._connection.close()
            self.status = "disconnected until its next use"
        return True

    @property
    def connected(self) -> bool:
        return self._connection is not None and self._connection.is_open

    def action(self, tool: str) -> Action:
        """A name that cannot be checked yet is checked by `call`, once there is a connection."""
        read_only = None if self.is_personal else False
        if self.connected or tool in self.tools or not self.settings.allows(tool):
            read_only = find_tool(self.name, self.tools, tool).read_only
        return Action(f"{self.name}.{tool}", read_only, self.settings.auth is not None)

    async def call(
        self, tool: str, args: Mapping[str, JsonValue], context: ToolContext
    ) -> ToolReturn:
        async def work(connection: "McpConnection") -> ToolReturn:
            found = find_tool(self.name, connection.tools, tool)
            if context.engine.read_only and not found.read_only:
                why = "only tools that change nothing may run here"
                raise ToolError(f"{self.name}.{tool} was not run: {why}.")
            return await connection.call(found, args, context)

        return await self.use(context, work)

    async def _release(self) -> None:
        async with self._switch:
            self._users -= 1
            if self._users == 0:
                if self._connection:
                    self._connection.close()
                self._wanted.set()
                await asyncio.wait(self._tasks)

    def _new_connection(self, auth: "Auth | None") -> "McpConnection":
        from kt_engine.tools.mcp.connection import McpConnection

        return McpConnection(self.settings, self._folder, auth)

    async def _supervise(self) -> None:
        status = "stopped"
        try:
            # The SDK takes a second to import.
            await asyncio.to_thread(import_module, "kt_engine.tools.mcp.connection")
            if not self.settings.auth:
                await self._keep_connected(None)
            elif not self._credentials:
                status = "unavailable, since only the gateway and `kt run` can use its `auth`"
            elif self.is_personal:
                status = "ready, and signs each person in as themselves when it is first used"
            else:
                await self._keep_connected(self._credentials.shared(self.settings))
        except Exception:
            log.exception("MCP server %s cannot be run", self.name)
        finally:
            self._settle(status)

    async def _keep_connected(self, auth: "Auth | None") -> None:
        failures = 0
        while self._users:
            began = self._clock.now()
            failed = await self._hold(self._new_connection(auth))
            if self._clock.now() - began > _LONGEST_DELAY:
                failures = 0
            if self._users:
                pause = backoff(failures, 1, _LONGEST_DELAY) * random.uniform(0.5, 1)
                await self._clock.wait(self._wanted, pause if failed else None)
            failures += 1

    async def _hold(self, connection: "McpConnection") -> bool:
        """Run a connection to its end. Returns False if we closed it on purpose."""
        joined = False

        def listed() -> None:
            nonlocal joined
            if connection.tools != self.tools:
                self.tools = connection.tools
            count = sum(not tool.is_method for tool in self.tools.values())
            self.status = f"connected, {count} tool{'' if count == 1 else 's'}"
            if not joined:
                joined = True
                log.info("MCP server %s is %s", self.name, self.status)
                self._settle(self.status)

        self._connection = connection
        if status := await connection.run(listed):
            level = logging.DEBUG if status == self.status else logging.WARNING
            log.log(level, "MCP server %s is %s", self.name, status)
            self.status = status
            if not joined:  # otherwise whoever waits is waiting for the next attempt
                self._settle(status)
        return status is not None

    def _settle(self, status: str) -> None:
        self.status = status
        self._wanted.clear()
        self._tried.set()
        self._tried = asyncio.Event()
