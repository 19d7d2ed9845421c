"""Watches a sandboxed command for the limits that the kernel keeps only for single processes.

A control group would be exact, but few hosts let a service make one.
"""

import asyncio
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kt_engine.tools.quota import disk_usage
from kt_engine.tools.shell.options import ShellOptions
from kt_engine.util.threads import in_thread

_SHORTEST_PAUSE = 0.1
_PAUSES_PER_CHECK = 5  # A check that is slow, as in a huge workspace, is made less often.


async def watch(pid: int, options: ShellOptions, workspace: Path, most_bytes: int | None) -> str:
    """Returns, with the reason, once the process and those under it have passed a limit."""
    tree = _ProcessTree(pid)

    def processes() -> str:
        members = tree.members()
        if sum(member.cpu_seconds for member in members) > options.cpu_limit:
            return f"it used more than {options.cpu_limit} s of CPU time"
        limit = options.memory_mb * 2**20
        # The first sum is quick, but counts a page once for each process that has it.
        if sum(m.resident for m in members) > limit and sum(map(_memory, members)) > limit:
            return f"it used more than {options.memory_mb} MB of memory"
        return ""

    def disk() -> str:
        is_over = most_bytes is not None and disk_usage(workspace) > most_bytes
        return "it filled the workspace" if is_over else ""

    checks = [asyncio.create_task(_until(check)) for check in (processes, disk)]
    try:
        done, _ = await asyncio.wait(checks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        for check in checks:
            check.cancel()


async def _until(check: Callable[[], str]) -> str:
    def timed() -> tuple[str, float]:
        began = time.thread_time()
        return check(), time.thread_time() - began

    took = 0.0
    while True:
        await asyncio.sleep(max(_SHORTEST_PAUSE, _PAUSES_PER_CHECK * took))
        reason, took = await in_thread(timed)
        if reason:
            return reason


@dataclass(frozen=True, slots=True)
class _Process:
    pid: int
    parent: int
    cpu_seconds: float
    """Its own time, and that of its children that have ended."""
    resident: int


class _ProcessTree:
    """A process and its descendants. None can leave, since the sandbox's init adopts orphans."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._strangers: set[int] = set()

    def members(self) -> list[_Process]:
        pids = {int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()}
        self._strangers &= pids
        found = [p for pid in sorted(pids - self._strangers) if (p := _process(pid))]
        ours, strangers = {self._root}, self._strangers | {0}
        for family in (ours, strangers):
            while more := {p.pid for p in found if p.parent in family} - family - ours:
                family |= more
        self._strangers = strangers
        return [process for process in found if process.pid in ours]


def _process(pid: int) -> _Process | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return _Process(pid, int(fields[1]), seconds, int(fields[21]) * os.sysconf("SC_PAGE_SIZE"))


def _memory(process: _Process) -> int:
    """Its share of the private and the shared memory that it has, without files on the disk."""
    for name in ("smaps_rollup", "status"):  # A process can make the first unreadable.
        with suppress(OSError):
            text = Path(f"/proc/{process.pid}/{name}").read_bytes()
            if sizes := re.findall(rb"(?m)^(?:Pss_|Rss)(?:Anon|Shmem):\s+(\d+)", text):
                return 1024 * sum(map(int, sizes))
    return 0
