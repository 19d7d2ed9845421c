"""What the tests of the shell and its sandbox share."""

import asyncio
import os
import sys
import uuid
from functools import cache

import psutil
import pytest

from kt_engine.errors import ConfigError
from kt_engine.tools.setup import Containment, ToolSetup
from kt_engine.tools.shell import bash

HOST = """
import asyncio, pathlib, sys
from kt_engine.tools.setup import Containment, ToolSetup
from kt_engine.tools.shell import bash
from tests.engine.tools.calling import context_in

tool = bash(ToolSetup(containment=Containment(sys.argv[1])))
result = asyncio.run(tool.run({"command": input()}, context_in(pathlib.Path(sys.argv[2]))))
print(result.output)
"""


@cache
def _sandbox_fault():
    try:
        bash(ToolSetup(containment=Containment("required")))
    except ConfigError as error:
        return str(error)
    return None


def need_bubblewrap():
    if fault := _sandbox_fault():
        (pytest.fail if "CI" in os.environ else pytest.skip)(fault)


async def start_host(mode, workspace, command, **env):
    """A process of its own that makes one call."""
    host = await asyncio.create_subprocess_exec(
        *(sys.executable, "-c", HOST, mode, workspace),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={"PATH": os.environ["PATH"], **env},
    )
    host.stdin.write(f"{command}\n".encode())
    return host


class Sleepers:
    """Background processes that the test can tell from all others."""

    def __init__(self):
        self._name = f"sleeper-{uuid.uuid4().hex}"
        self.start = f"(exec -a {self._name} bash -c 'touch up; sleep 100; :') &"
        self.start += " until [ -e up ]; do sleep 0.01; done"

    def alive(self):
        processes = psutil.process_iter(["cmdline"])
        return [p for p in processes if (p.info["cmdline"] or [""])[0] == self._name]
