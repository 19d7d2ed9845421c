"""For each number N on its input, installs a folder in a child that dies at its Nth change."""

import os
import signal
import sys
from importlib import import_module

from kt_engine.packages import Manifest
from kt_engine.packages.installer import install

CHANGES = ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.chmod", "shutil.copyfile")


def die_at(step):
    def count(event, arguments):
        nonlocal step
        if event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            step -= 1
            if step == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(count)


if __name__ == "__main__":
    import_module("filelock"), Manifest()  # once, and not in every child
    for line in sys.stdin:
        if not (child := os.fork()):
            die_at(int(line))
            install(sys.argv[1], lambda _: False)
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
