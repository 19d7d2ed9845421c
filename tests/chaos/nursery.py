"""A parent that has imported the gateway's modules and done nothing else, to fork gateways from.

Importing every SDK takes seconds, which a thousand starts cannot afford. It reads a line, forks,
and prints the child's id. At the next line, or if its input ends, it kills and reaps the child and
prints how that ended.
"""

import gc
import importlib
import json
import os
import signal
import sys
import threading
import traceback

from tests.chaos.sabotage import SABOTAGE

MODULES = """
    kt_gateway.cli kt_gateway.app.gateway kt_gateway.app.logs kt_gateway.webhooks.hook
    kt_adapters.telegram.adapter kt_adapters.discord.adapter kt_adapters.slack.adapter
    kt_engine.models.openai.chat kt_engine.models.openai.responses
    kt_engine.models.anthropic.messages kt_engine.tools.files kt_engine.tools.memory.tools
    openai.resources.chat openai.resources.responses anthropic.resources
    apscheduler.schedulers.asyncio apscheduler.triggers.date apscheduler.executors.asyncio
    kt_gateway.webhooks.templates kt_adapters.markup.parse httpcore2 truststore
    openai._vendor.httpx_aiohttp.transport
    kt_engine.tools.mcp.connection kt_engine.tools.mcp.oauth kt_engine.loader.knowledge
"""


def serve(folder, log_name, cold, broken):
    os.chdir(folder)
    log = os.open(log_name, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ["KT_HOME"] = f"{folder}/data"
    if cold:
        os.execv(sys.executable, [sys.executable, "-m", "kt_gateway", "serve"])
    if broken:
        SABOTAGE[broken]()
    sys.modules["kt_gateway.cli"].app(["serve"], prog_name="kt-gateway")


def main():
    for module in [*MODULES.split(), *sys.argv[1:]]:
        importlib.import_module(module)
    assert threading.active_count() == 1, "a fork would lose the other threads"
    gc.freeze()
    while order := sys.stdin.readline():
        if not (child := os.fork()):
            try:
                serve(*json.loads(order))
            except BaseException:
                traceback.print_exc()
            os._exit(1)
        print(child, flush=True)
        sys.stdin.readline()
        os.kill(child, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    main()
