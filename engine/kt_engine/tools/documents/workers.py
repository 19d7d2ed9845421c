"""Runs parsers in child processes. A child serves one file after another, and ends when idle."""

import asyncio
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from pydantic import TypeAdapter

from kt_engine.tools.documents.records import NotADocumentError, TooLargeError, UnreadableError

T = TypeVar("T")

SECONDS = 45.0
_IDLE_SECONDS = 20
_MOST_CHILDREN = 4
_INHERITED = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "HOME", "LD_LIBRARY_PATH")
_ERRORS = {kind.__name__: kind for kind in (UnreadableError, NotADocumentError, TooLargeError)}

# Each thread waits on one child, so further files wait in this executor's queue.
_threads = ThreadPoolExecutor(_MOST_CHILDREN, "kt-documents")
_lock = threading.Lock()
_idle: dict["_Child", threading.Timer] = {}


class _Child:
    def __init__(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "kt_engine.tools.documents.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={name: os.environ[name] for name in _INHERITED if name in os.environ},
            start_new_session=True,
        )

    def ask(self, work: Callable[[], object], seconds: float) -> bytes:
        """Returns a line of JSON, or less than a line if the child died."""
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            pickle.dump((work, seconds), self.process.stdin)
            self.process.stdin.flush()
        return self.process.stdout.readline()

    def close(self) -> int:
        with suppress(BrokenPipeError), self.process:
            self.process.kill()
        return self.process.wait()


class _Job:
    """One request. `run` blocks a thread, and `cancel` may be called from another."""

    def __init__(self, work: Callable[[], object], seconds: float) -> None:
        self._work = work
        self._seconds = seconds
        self._child: _Child | None = None
        self._cancelled = False

    def run(self) -> bytes:
        try:
            child = _take_idle() or _Child()
        except OSError as error:
            raise UnreadableError(f"no process could be started to read it ({error})") from error
        with _lock:
            self._child = child
        line = b"" if self._cancelled else child.ask(self._work, self._seconds)
        with _lock:
            self._child = None
            if line.endswith(b"\n") and not self._cancelled:
                _idle[child] = timer = threading.Timer(_IDLE_SECONDS, _retire, [child])
                timer.daemon = True
                timer.start()
                return line
        if child.close() == -signal.SIGALRM:
            raise TooLargeError(f"it took longer than the limit of {self._seconds:g} s")
        raise TooLargeError("it is too large to read within the limit on memory, or damaged")

    def cancel(self) -> None:
        with _lock:
            self._cancelled = True
            if self._child:
                self._child.process.kill()


async def in_child(work: Callable[[], T], result: type[T], seconds: float | None = None) -> T:
    """Calls `work`, which must be picklable and return a dataclass. Raises `UnreadableError`."""
    job = _Job(work, seconds or SECONDS)

    def run() -> T:
        # The answer is JSON and no pickle, since the child has parsed a stranger's file.
        answer = json.loads(job.run())
        if "error" in answer:
            raise _ERRORS[answer["error"]](answer["message"])
        return TypeAdapter(result).validate_python(answer["value"])

    try:
        return await asyncio.get_running_loop().run_in_executor(_threads, run)
    finally:
        job.cancel()


def _take_idle() -> _Child | None:
    with _lock:
        while _idle:
            child, timer = _idle.popitem()
            timer.cancel()
            if child.process.poll() is None:
                return child
            child.close()
    return None


def _retire(child: _Child) -> None:
    with _lock:
        if _idle.get(child) is not threading.current_thread():
            return
        del _idle[child]
    child.close()
