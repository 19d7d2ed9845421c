"""One configured server, and the task that keeps it connected."""

import asyncio
import logging
import os
import random
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import JsonValue

from kt_engine.config.hints import nearest
from kt_engine.tools.mcp.listing import RemoteTool
from kt_engine.tools.mcp.settings import ServerSettings
from kt_engine.tools.tool import ArgumentError, ToolError, ToolResult
from kt_engine.util.backoff import backoff
from kt_engine.util.clock import Clock

if TYPE_CHECKING:
    from kt_engine.tools.mcp.connection import McpConnection

log = logging.getLogger(__name__)

_START_SECONDS = 5
_LONGEST_DELAY = 60


class Server:
    """Keeps an MCP server connected, from the first `start` until each has had its `stop`."""

    def __init__(
        self,
        settings: ServerSettings,
        folder: Path,
        env: Mapping[str, str] | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.settings = settings
        self.name = settings.name
        self.status = "not started"
        self.tools: Mapping[str, RemoteTool] = {}
        """As last listed, less those filtered out. The same object until they change."""
        self._folder = folder
        self._env = os.environ if env is None else env
        self._clock = clock or Clock()
        self._users = 0
        self._switch = asyncio.Lock()
        self._tasks: list[asyncio.Task[None]] = []
        self._connection: McpConnection | None = None
        self._wanted = asyncio.Event()  # cuts the back-off short
        self._tried = asyncio.Event()  # set, and replaced, when an attempt succeeds or fails

    async def start(self) -> None:
        """Begin to connect, without waiting for it."""
        async with self._switch:
            self._users += 1
            if self._users == 1:
                self.status = "connecting"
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

    async def refresh(self) -> str:
        """List the tools anew, since not every server announces changes.

        Returns a warning if those from before must do, and raises `ToolError` if there are none.
        """
        try:
            await (await self.connect()).relist()
        except ToolError as error:
            if not self.tools:
                raise
            return f"{error}\nAs last listed:\n"
        return ""

    def disconnect(self) -> bool:
        """Rest until the next use. Refused while anyone's call is under way."""
        if self._connection and self.connected:
            if self._connection.busy:
                return False
            self._connection.close()
            self.status = "disconnected until its next use"
        return True

    @property
    def connected(self) -> bool:
        return self._connection is not None and self._connection.is_open

    def find(self, tool: str) -> RemoteTool:
        """By its exact name. A server may be laxer, which would let a call slip past a rule."""
        if tool not in self.tools:
            hint = nearest(tool, self.tools)[:1000]
            raise ArgumentError(f"MCP server {self.name} has no tool {tool!r}. {hint}".rstrip("."))
        return self.tools[tool]

    async def call(self, tool: str, args: Mapping[str, JsonValue], media_dir: Path) -> ToolResult:
        connection = await self.connect()
        return await connection.call(self.find(tool).name, args, media_dir)

    async def _release(self) -> None:
        async with self._switch:
            self._users -= 1
            if self._users == 0:
                if self._connection:
                    self._connection.close()
                self._wanted.set()
                await asyncio.wait(self._tasks)

    async def _supervise(self) -> None:
        try:
            # The SDK takes a second to import.
            module = await asyncio.to_thread(import_module, "kt_engine.tools.mcp.connection")
            failures = 0
            while self._users:
                began = self._clock.now()
                connection = module.McpConnection(self.settings, self._folder, self._env)
                cause = await self._hold(connection)
                if self._clock.now() - began > _LONGEST_DELAY:
                    failures = 0
                if self._users:
                    pause = backoff(failures, 1, _LONGEST_DELAY) * random.uniform(0.5, 1)
                    await self._clock.wait(self._wanted, pause if cause else None)
                failures += 1
        except Exception:
            log.exception("MCP server %s cannot be run", self.name)
        finally:
            self._settle("stopped")

    async def _hold(self, connection: "McpConnection") -> str | None:
        """Run a connection to its end. Returns the cause, unless we closed it on purpose."""
        joined = False

        def listed(tools: Sequence[RemoteTool]) -> None:
            nonlocal joined
            if (by_name := {tool.name: tool for tool in tools}) != self.tools:
                self.tools = by_name
            self.status = f"connected, {len(by_name)} tool{'' if len(by_name) == 1 else 's'}"
            if not joined:
                joined = True
                log.info("MCP server %s is %s", self.name, self.status)
                self._settle(self.status)

        self._connection = connection
        cause = await connection.run(listed)
        if cause:
            status = f"down: {cause}"
            level = logging.DEBUG if status == self.status else logging.WARNING
            log.log(level, "MCP server %s is %s", self.name, status)
            self.status = status
            if not joined:  # otherwise whoever waits is waiting for the next attempt
                self._settle(status)
        return cause

    def _settle(self, status: str) -> None:
        self.status = status
        self._wanted.clear()
        self._tried.set()
        self._tried = asyncio.Event()
