"""Runs one command so that neither it nor its output can outgrow the call."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path

# The command's parent. Its stdin is a pipe that only we hold and never write to, so it ends when
# we die, however we die, and the watcher then kills the process group. The kernel's parent-death
# signal would reach one process only, only on Linux, and fire when the spawning *thread* ends.
_GUARD = """
exec 3<&0 </dev/null
{ read -r _ <&3; kill -s KILL 0; } >/dev/null 2>&1 &
"$@" 3<&-
status=$?
{ kill $!; wait; } 2>/dev/null
exit $status
"""
_LARGEST_PIPE = 2**20  # so one read takes all that a pipe holds

Watch = Callable[[int], Coroutine[None, None, str]]
"""Is given a command's process id, and returns when there is a reason to kill it."""


@dataclass(frozen=True, slots=True)
class ShellCommand:
    argv: Sequence[str]
    env: Mapping[str, str]
    cwd: Path


@dataclass(frozen=True, slots=True)
class Finished:
    output: str
    status: int | None
    """None if we killed it. As in a shell, 128 + n means killed by signal n."""
    reason: str = ""
    """Why we killed it."""


async def execute(
    command: ShellCommand, timeout: float, max_output: int, watch: Watch | None = None
) -> Finished:
    """Returns when the command does, and kills whatever it leaves in its process group."""
    loop = asyncio.get_running_loop()
    with ExitStack() as stack:
        # Our own pipes, since asyncio would wait for everyone who holds one of its to let go.
        lifeline, _ = _pipe(stack)
        source, sink = _pipe(stack)
        os.set_blocking(source.fileno(), False)
        output = _HeadAndTail(max_output)

        def read() -> None:
            output.add(source.read(_LARGEST_PIPE) or b"")

        process = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _GUARD, "sh", *command.argv),
            stdin=lifeline,
            stdout=sink,
            stderr=sink,
            env=command.env,
            cwd=command.cwd,
            start_new_session=True,
        )
        loop.add_reader(source, read)
        ended = asyncio.create_task(process.wait())
        watcher = asyncio.create_task(watch(process.pid)) if watch else None
        tasks = [ended, watcher] if watcher else [ended]
        try:
            await asyncio.wait(tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            status, reason = None, ""
            if (code := process.returncode) is not None:
                status = code if code >= 0 else 128 - code
            elif watcher and watcher.done():
                reason = watcher.result()
            else:
                reason = f"it ran for more than {timeout:g} s"
        finally:
            for task in tasks:
                task.cancel()
            loop.remove_reader(source)
            with suppress(ProcessLookupError, PermissionError):  # macOS: only zombies are left
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
        read()
        return Finished(output.text(), status, reason)


def _pipe(stack: ExitStack) -> tuple[FileIO, FileIO]:
    source, sink = os.pipe()
    return stack.enter_context(FileIO(source)), stack.enter_context(FileIO(sink, "w"))


class _HeadAndTail:
    """The two ends of a stream, in bounded memory."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self._dropped = 0

    def add(self, data: bytes) -> None:
        self._kept += data
        if (excess := len(self._kept) - self._limit) > 0:
            middle = self._limit // 2
            del self._kept[middle : middle + excess]
            self._dropped += excess

    def text(self) -> str:
        middle = self._limit // 2
        gap = f"\n[{self._dropped} bytes left out. To see them, send the output to a file.]\n"
        data = self._kept[:middle] + (gap.encode() if self._dropped else b"") + self._kept[middle:]
        return data.decode(errors="replace")
