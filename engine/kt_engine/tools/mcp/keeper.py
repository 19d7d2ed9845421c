"""A script that runs a server's command and leaves no process of it behind.

It cleans up when the server exits, on SIGTERM, and when nobody reads its stderr any more, which
is how it learns that the engine was killed. It must lead a process group of its own, and it
imports only the standard library.
"""

import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

_GRACE_SECONDS = 1
_PR_SET_CHILD_SUBREAPER = 36


def main(command: list[str]) -> None:
    if sys.platform == "linux":  # orphans become our children, even those that left the group
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGALRM, lambda *_: _sweep())
    signal.signal(signal.SIGTERM, lambda *_: _terminate())
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    os.close(0)
    os.close(1)
    threading.Thread(target=_watch_engine, daemon=True).start()
    while (ended := os.wait())[0] != server.pid:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    ending = f"exited with status {code}" if code >= 0 else f"killed by signal {-code}"
    with suppress(OSError):
        os.write(2, f"{ending}\n".encode())
    _sweep()


def _watch_engine() -> None:
    engine, stderr = os.getppid(), select.poll()
    stderr.register(2, 0)  # only errors and hang-ups, which not every system reports
    while not stderr.poll(2000) and os.getppid() == engine:
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _terminate() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.alarm(_GRACE_SECONDS)
    os.killpg(os.getpid(), signal.SIGTERM)


def _sweep() -> None:
    deadline = time.monotonic() + _GRACE_SECONDS
    while (children := _children()) and time.monotonic() < deadline:
        for child in children:  # its own children are ours in the next round
            with suppress(OSError):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
    os.killpg(os.getpid(), signal.SIGKILL)


def _children() -> list[int]:
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((process / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.append(int(process.name))
    return found


if __name__ == "__main__":
    main(sys.argv[1:])
