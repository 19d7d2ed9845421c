"""`bash` and `python`: the tools that run the model's code."""

import asyncio
import errno
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from kt_engine.tools.files.factory import scope_of
from kt_engine.tools.files.versions import own_changes
from kt_engine.tools.function import FunctionTool, tool
from kt_engine.tools.quota import disk_usage
from kt_engine.tools.setup import ToolSetup
from kt_engine.tools.shell.options import PythonOptions, ShellOptions
from kt_engine.tools.shell.process import Finished, ShellCommand, execute
from kt_engine.tools.shell.sandbox import Sandbox, find_sandbox
from kt_engine.tools.shell.watch import watch
from kt_engine.tools.tool import Tool, ToolContext, ToolError, ToolResult

Seconds = Annotated[float, Field(gt=0, description="Seconds")]


def bash(setup: ToolSetup) -> Tool:
    shell = _Shell(setup, ShellOptions)

    @tool(description="Run a shell command in the workspace.")
    async def bash(
        context: ToolContext,
        command: str,
        timeout: Seconds = shell.options.timeout,
        type: Literal["bash", "sh", "zsh"] = "bash",
    ) -> ToolResult:
        return await shell.run([type, "-c", command], timeout, context)

    return shell.declare(bash, "Each call is a new shell: `cd` and variables do not carry over.")


def python(setup: ToolSetup) -> Tool:
    shell = _Shell(setup, PythonOptions)

    @tool(description="Run Python code in the workspace, and return what it prints.")
    async def python(
        context: ToolContext, code: str, timeout: Seconds = shell.options.timeout
    ) -> ToolResult:
        return await shell.run([sys.executable, "-u", "-c", code], timeout, context)

    return shell.declare(python, "Each call is a new interpreter: variables do not carry over.")


class _Shell:
    def __init__(self, setup: ToolSetup, options: type[ShellOptions]) -> None:
        self.options = options.model_validate(dict(setup.options))
        self._setup = setup
        self._sandbox = find_sandbox(setup, self.options)
        self._must_ask = self._sandbox is None and setup.containment.sandbox != "off"

    def declare(self, function: FunctionTool, note: str) -> Tool:
        # The engine's limits are a little wider than ours, which keep what was printed.
        return replace(
            function,
            manual=f"{note} {self._manual()}",
            always_asks=self._must_ask,
            may_background=True,
            timeout=self.options.timeout + 30,
            max_output=self.options.max_output + 500,
        )

    async def run(self, argv: Sequence[str], timeout: float, context: ToolContext) -> ToolResult:
        if any("\0" in word for word in argv):
            raise ToolError("Code cannot contain a NUL character. Write it as an escape.")
        timeout = min(timeout, self.options.timeout)
        try:
            async with own_changes(context, scope_of(self._setup, context), argv[-1]):
                if self._sandbox:
                    return await self._run_in(self._sandbox, argv, timeout, context.working_dir)
                command = ShellCommand(argv, self.options.environment(), context.working_dir)
                return _result(await execute(command, timeout, self.options.max_output))
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise ToolError("That is too long. Write it to a file, and run that.") from error
            raise ToolError(f"It could not be started: {error.strerror}.") from error

    async def _run_in(
        self, sandbox: Sandbox, argv: Sequence[str], timeout: float, workspace: Path
    ) -> ToolResult:
        options, limit = self.options, self._setup.containment.workspace_limit(workspace)
        used = await asyncio.to_thread(disk_usage, workspace) if limit else 0
        was_full = limit is not None and used > limit
        command = await asyncio.to_thread(sandbox.wrap, argv, workspace, is_full=was_full)
        most_bytes = used if was_full else limit
        watcher = partial(watch, options=options, workspace=workspace, most_bytes=most_bytes)
        finished = await execute(command, timeout, options.max_output, watcher)
        if limit and await asyncio.to_thread(disk_usage, workspace) > limit:
            return _result(
                finished,
                f"The workspace is over its limit of {limit >> 20} MB, or has a folder that cannot"
                " be read. Commands can write to no file until you delete some or mend that.",
            )
        if was_full and finished.status:
            return _result(finished, "It could write to no file, but now the workspace has room.")
        if finished.status == 128 + signal.SIGXFSZ:
            return _result(finished, f"A file cannot be larger than {options.file_mb} MB.")
        return _result(finished)

    def _manual(self) -> str:
        options = self.options
        text = (
            f"There is no input. Output and errors come back together; past {options.max_output}"
            f" bytes the middle is left out. `timeout` is at most {options.timeout:g} s. Whatever"
            " is still running when the call ends is killed, so use `background` for long work."
        )
        if not self._sandbox:
            return text
        folders = "".join(
            f" {folder.path} is {'writable' if folder.write else 'read-only'}."
            for folder in self._sandbox.folders
        )
        return (
            f"{text} It runs in a sandbox, {'with' if options.network else 'without'} network and"
            f" with {options.memory_mb} MB of memory and {options.cpu_limit} s of CPU time. A file"
            f" can have {options.file_mb} MB. Files in the workspace last; /tmp"
            f" holds {options.tmp_mb} MB, for one call. The system is read-only.{folders}"
        )


def _result(finished: Finished, note: str = "") -> ToolResult:
    if finished.status == 0:
        return ToolResult(f"{finished.output}\n[{note}]" if note else finished.output)
    ending = f"Killed: {finished.reason}" if finished.reason else f"Exit status {finished.status}"
    return ToolResult(finished.output, f"{ending}. {note}".strip())
